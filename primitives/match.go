package primitives

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/verbs"
)

// maxNearMisses is how many entries a denial compares the request with.
const maxNearMisses = 3

// A CommandLine is a command as Docker's clients spell it. What is empty is left to the catalog.
type CommandLine struct {
	Argv      []string
	User, Dir string
	Env       []string // NAME=value
}

// A Selection is an entry of the catalog, with all that is needed to call it.
type Selection struct {
	Name string
	Args Args

	// Secrets passes the values that were given for secrets from: caller.
	Secrets Option

	// TakesInput says that the command declares stdin_data.
	TakesInput bool

	// OKExit holds the exit codes that the command counts as good.
	OKExit []int

	// Container holds the ID, name and state of the container that was checked.
	Container Container
}

// MatchCommand is for a translator, such as package gateway. It finds the one command that the token may use and that
// renders line for some arguments. Nothing of line is run: pass the selection to [Client.Exec].
//
// It then makes that call's checks as [DryRun] does, but records a denial. If only an approval is missing, the selection
// comes with the denial.
func (c *Client) MatchCommand(ctx context.Context, container string, line CommandLine, opts ...Option) (Selection, error) {
	const remedy = "declare it under commands:, and name it in the token's grant"
	s, err := c.choose(ctx, capability.Exec, container, remedy, func(e *bound.Entry) (bound.Match, error) { return e.MatchLine(bound.Line(line)) })
	if err == nil {
		_, err = c.Exec(ctx, container, s.Name, s.Args, append(slices.Clip(opts), s.Secrets, rehearsal(&s.Container))...)
	}
	return s, err
}

// rehearsal is [DryRun], but a denial is recorded, and checked is told which container passed.
func rehearsal(checked *Container) Option {
	return Option{name: "dry run", kind: anyMethod, set: func(o *options) { o.dryRun, o.rehearsed = true, checked }}
}

// choose returns the one entry of the verb that fits, among those that the token may use. The others play no part in
// the answer, so it tells nothing of them.
func (c *Client) choose(ctx context.Context, verb capability.Verb, container, remedy string, match func(*bound.Entry) (bound.Match, error)) (Selection, error) {
	ctx, held, leave, err := c.enter(ctx)
	if err != nil {
		return Selection{}, err
	}
	defer leave()
	enforcer, kind := inner.Of(c.fleet.enforcer), verbs.Of(verb).Entry
	var chosen Selection
	var fits, misses []string
	for _, entry := range c.fleet.catalog.Entries(verb) {
		found, differs := match(&entry)
		if errors.Is(differs, bound.ErrUnrelated) {
			continue
		}
		if !c.mayUse(ctx, held.token, verb, &entry) {
			continue // a fault of the token or the store shows in the refusal below
		}
		if differs == nil || errors.Is(differs, bound.ErrAmbiguous) {
			fits = append(fits, entry.Name)
		}
		if differs != nil {
			misses = append(misses, fmt.Sprintf("%s %v", entry.Name, differs))
			continue
		}
		chosen = Selection{
			Name: entry.Name, Args: found.Args, Secrets: secretsOption(found.Secrets),
			TakesInput: entry.StdinData, OKExit: slices.Clone(entry.OKExit),
		}
	}
	if len(fits) == 1 && chosen.Name != "" {
		return chosen, nil
	}
	var cause error
	switch {
	case len(fits) > 1:
		cause = fmt.Errorf("the request fits both %s and %s; grant only one of them, or make them differ", fits[0], fits[1])
	case len(misses) > 0:
		cause = fmt.Errorf("no %s that the token may use fits the request: %s. To allow it, %s",
			kind, strings.Join(misses[:min(len(misses), maxNearMisses)], "; "), remedy)
	default:
		cause = fmt.Errorf("no %s that the token may use fits the request. To allow it, %s", kind, remedy)
	}
	request := newRequest(c.node, verb, "")
	request.Container.Name = container
	return Selection{}, enforcer.Unmatched(ctx, held.token, request, enforce.Code(kind), cause)
}

// mayUse reports whether the token allows the entry on some container.
func (c *Client) mayUse(ctx context.Context, token capability.Token, verb capability.Verb, entry *bound.Entry) bool {
	request := newRequest(c.node, verb, entry.Name)
	request.Effect = cmp.Or(verb.Effect(), entry.Effect)
	_, err := inner.Of(c.fleet.enforcer).Offers(ctx, token, request)
	return err == nil
}

func secretsOption(values map[string]string) Option {
	if len(values) == 0 {
		return Option{}
	}
	return Option{name: "secret", kind: secretive, set: func(o *options) {
		for name, value := range values {
			Secret(name, []byte(value)).set(o)
		}
	}}
}
