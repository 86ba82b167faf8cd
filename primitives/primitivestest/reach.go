package primitivestest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/primitives"
)

// A Reach is what a token could do in a fixture at one moment.
type Reach struct {
	// Calls are those that pass, at once or with approvals, by node, container and verb.
	Calls []Call

	kit     *Kit
	token   capability.Token
	samples Samples
	tried   []attempt
}

// An attempt is a call and the gate's answer to it.
type attempt struct {
	Call
	facts  *enforce.Container // for a list or events, which name no container
	denial *enforce.Denial    // nil if it passes
}

// Reach tries a token on every node and container, with every verb and every command, profile and
// root, as dry runs through the real gate. It changes, spends and audits nothing. The engines do see
// its listings and inspects, so plan faults afterwards.
//
// It tries every choice, bool, default and signed value, the ends of each range, removal with and
// without force, and the usual signals, or all of them if a caveat reads the signal. Where the values have
// no end, as with paths and the names to create, it tries one of its own and those that the token's patterns
// and caveats suggest. If that leaves it in doubt, it fails the test and asks for samples.
func (k *Kit) Reach(t testing.TB, token capability.Token, samples ...Samples) *Reach {
	t.Helper()
	r, err := k.explore(t, token, merge(samples), token)
	must(t, err)
	return r
}

// explore tries token on what the hints suggest.
func (k *Kit) explore(t testing.TB, token capability.Token, samples Samples, hints ...capability.Token) (*Reach, error) {
	t.Helper()
	ctx := unaudited(t.Context())
	g, err := newGuesser(k.Catalog, samples, hints)
	if err != nil {
		return nil, err
	}
	surveyor := k.mint(t, k.Issuer, capability.Spec{TTL: time.Minute, Grants: []capability.Grant{{
		Nodes: []string{"*"}, Containers: []string{"*"}, Verbs: []capability.Verb{capability.List, capability.Inspect},
	}}})
	r := &Reach{kit: k, token: token, samples: samples}
	for _, node := range k.nodes {
		attempts, err := k.plan(ctx, g, surveyor, node)
		if err == nil {
			err = k.tryAll(ctx, g, token, node, attempts)
		}
		if err != nil {
			return nil, fmt.Errorf("reach on %s: %w", node, err)
		}
		r.tried = append(r.tried, attempts...)
	}
	for _, a := range r.tried {
		if a.denial == nil {
			r.Calls = append(r.Calls, a.Call)
		}
	}
	return r, g.doubts(r.tried)
}

// plan returns every call to try on a node.
func (k *Kit) plan(ctx context.Context, g *guesser, surveyor capability.Token, node string) (attempts []attempt, err error) {
	client, err := k.Fleet.Client(ctx, surveyor, node)
	if err != nil {
		return nil, fmt.Errorf("listing the containers with a token of the kit's own: %w", err)
	}
	listed, err := client.List(ctx)
	if err != nil {
		return nil, err
	}
	existing := map[string]primitives.Container{}
	for _, c := range listed {
		existing[c.Name] = c
	}
	for _, name := range distinct(slices.AppendSeq(slices.Clone(g.names), maps.Keys(existing))) {
		c, exists := existing[name]
		for _, call := range g.calls {
			a := attempt{Call: call}
			a.Node, a.Container = node, name
			switch {
			case call.Verb == capability.Create:
			case !exists:
				continue
			case call.Verb == capability.List:
				a.facts = facts(c)
			case call.Verb == capability.Events:
				// Events are judged on an inspect, whose time of creation is finer than a listing's.
				inspected, err := client.Inspect(ctx, c.ID)
				if err != nil {
					return nil, err
				}
				a.facts = facts(inspected)
			}
			attempts = append(attempts, a)
		}
	}
	return attempts, nil
}

func facts(c primitives.Container) *enforce.Container {
	return &enforce.Container{ID: c.ID, Name: c.Name, Image: c.Image, ImageID: c.ImageID, Labels: c.Labels, State: string(c.State), Created: c.Created}
}

// tryAll fills in the answer to each attempt.
func (k *Kit) tryAll(ctx context.Context, g *guesser, token capability.Token, node string, attempts []attempt) error {
	client, refused := k.Fleet.Client(ctx, token, node)
	if refused != nil {
		var whole attempt
		err := whole.settle(refused)
		for i := range attempts {
			attempts[i].denial = whole.denial
		}
		return err
	}
	if err := g.checkOffers(ctx, client); err != nil {
		return err
	}
	var next atomic.Int64
	var workers sync.WaitGroup
	errs := make([]error, runtime.GOMAXPROCS(0))
	for w := range errs {
		workers.Go(func() {
			for i := next.Add(1) - 1; i < int64(len(attempts)) && errs[w] == nil; i = next.Add(1) - 1 {
				errs[w] = attempts[i].settle(k.rehearse(ctx, client, token, attempts[i]))
			}
		})
	}
	workers.Wait()
	return errors.Join(errs...)
}

// settle notes the gate's answer. It returns an answer that does not say what the token allows.
func (a *attempt) settle(answer error) error {
	denial, denied := errors.AsType[*enforce.Denial](answer)
	if !denied {
		return answer
	}
	switch denial.Code {
	case enforce.CodeMalformed, enforce.CodeIssuer, enforce.CodeSignature, enforce.CodeHolder, enforce.CodeEarly, enforce.CodeLifetime,
		enforce.CodeRequest, enforce.CodeCancelled, enforce.CodeNoStore, enforce.CodeStore:
		return fmt.Errorf("cannot tell what the token allows: %w", answer)
	}
	if denial.Approval != nil {
		a.Approvals = denial.Approval.Quorum
	} else {
		a.denial = denial
	}
	return nil
}

// rehearse makes the dry run of a call.
func (k *Kit) rehearse(ctx context.Context, c *primitives.Client, token capability.Token, a attempt) (err error) {
	dry, name := primitives.DryRun(), a.Container
	switch a.Verb {
	case capability.List, capability.Events:
		// Their dry run stops before the containers are filtered, so this asks what the filter asks.
		err = k.Enforcer.Check(ctx, token, enforce.Request{Node: a.Node, Verb: a.Verb, Container: *a.facts})
	case capability.Inspect:
		_, err = c.Inspect(ctx, name, dry)
	case capability.Logs:
		_, err = c.Logs(ctx, name, dry)
	case capability.Stats:
		_, err = c.Stats(ctx, name, dry)
	case capability.Create:
		_, err = c.Create(ctx, name, a.Entry, a.Args, dry)
	case capability.Remove:
		var force primitives.Option
		if a.Force {
			force = primitives.Force()
		}
		_, err = c.Remove(ctx, name, dry, force)
	case capability.Kill:
		_, err = c.Kill(ctx, name, a.Signal, dry)
	case capability.Exec:
		_, err = c.Exec(ctx, name, a.Entry, a.Args, dry)
	case capability.FileRead:
		_, err = c.ReadFile(ctx, name, a.Entry, a.Path, dry, primitives.RootArgs(a.Args))
	case capability.FileWrite:
		_, err = c.WriteFile(ctx, name, a.Entry, a.Path, nil, dry, primitives.RootArgs(a.Args))
	case capability.FileDelete:
		_, err = c.DeleteFile(ctx, name, a.Entry, a.Path, dry, primitives.RootArgs(a.Args))
	default:
		method, found := plainMethod(c, a.Verb)
		if !found {
			return fmt.Errorf("no way to try the verb %s", a.Verb)
		}
		_, err = method(ctx, name, dry)
	}
	return err
}

// A plainCall needs nothing but a container, as start, stop and restart do.
type plainCall = func(ctx context.Context, container string, opts ...primitives.Option) (primitives.Result, error)

// plainMethod finds the client's method that is named for a verb, so that a new one needs no line here.
func plainMethod(c *primitives.Client, verb capability.Verb) (plainCall, bool) {
	method := reflect.ValueOf(c).MethodByName(strings.ToUpper(string(verb[:1])) + string(verb[1:]))
	if !method.IsValid() {
		return nil, false
	}
	return reflect.TypeAssert[plainCall](method)
}

type unauditedKey struct{}

// unaudited marks the kit's own calls, which the audit log leaves out.
func unaudited(ctx context.Context) context.Context {
	return context.WithValue(ctx, unauditedKey{}, true)
}
