package primitives

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/docker/redact"
	"github.com/capdock/capdock/internal/inner"
)

// Resolve returns a container's ID, name, state and TTY flag, and nothing else. It is for Docker's clients, which ask for
// those before most calls. Any verb but create will do, if the token allows it on that container. It is recorded, and
// spends nothing.
//
// Here alone, container may be a short ID of 12 digits or more. A name goes first. A short ID that is not that of a
// container which the token may see is denied, whether or not there is one.
func (c *Client) Resolve(ctx context.Context, container string) (Container, error) {
	ctx, held, leave, err := c.enter(ctx)
	if err != nil {
		return Container{}, err
	}
	defer leave()
	d := &draft{fleet: c.fleet}
	if code, err := d.prepare(c.node, call{verb: capability.Inspect, container: container}); err != nil {
		return Container{}, inner.Of(c.fleet.enforcer).Unmatched(ctx, held.token, d.request, code, err)
	}
	var calls []enforce.Request
	for _, verb := range slices.DeleteFunc(capability.Verbs(), func(v capability.Verb) bool { return v == capability.Create }) {
		for _, entry := range c.fleet.catalog.Entries(verb) {
			request := newRequest(c.node, verb, entry.Name)
			request.Container, request.Effect = d.request.Container, cmp.Or(verb.Effect(), entry.Effect)
			calls = append(calls, request)
		}
	}
	found, err := c.gate.Sight(ctx, held.token, calls)
	if err != nil {
		return Container{}, d.notRun(&Result{Outcome: Failed}, err)
	}
	return Container{ID: found.ID, Name: found.Name, State: State(found.State), TTY: found.TTY}, nil
}

// mayInspect reports whether an inspect could be allowed, going by the token and the reference alone. It asks the
// daemon nothing and records nothing.
func (c *Client) mayInspect(ctx context.Context, container string) bool {
	ctx, held, leave, err := c.enter(ctx)
	if err != nil {
		return false
	}
	defer leave()
	d := &draft{fleet: c.fleet}
	_, err = d.prepare(c.node, call{verb: capability.Inspect, container: container})
	return err == nil && inner.Of(c.fleet.enforcer).MayAllow(ctx, held.token, d.request)
}

// OrResolve makes Inspect answer as [Client.Resolve] does, if the token does not allow an inspect of the container.
func OrResolve() Option {
	return Option{name: "or-resolve", kind: inspecting, set: func(o *options) { o.orResolve = true }}
}

// ShowEnv makes Inspect fill in [Container.Env] with those of these variables that are set. It never shows one that holds
// a profile's secret. Any token that may inspect can pass it, so do not let an untrusted caller choose the names.
func ShowEnv(names ...string) Option {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	return Option{name: "show-env", kind: inspecting, value: strings.Join(names, ","), set: func(o *options) { o.showEnv = names }}
}

func (t *target) shownEnv() (shown map[string]string) {
	if len(t.showEnv) == 0 {
		return nil
	}
	secrets, shown := redact.NewSet(t.containerSecrets()), map[string]string{}
	for _, name := range t.showEnv {
		if value := t.container.Variable(name); value != "" && !secrets.Holds([]byte(value)) {
			shown[name] = value
		}
	}
	return shown
}
