package primitives

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/docker/engine"
)

// Inspect describes the container, or returns [ErrNotFound]. See [ShowEnv] and [OrResolve].
func (c *Client) Inspect(ctx context.Context, container string, opts ...Option) (found Container, err error) {
	o, err := readOptions(opts, inspecting)
	orResolve := err == nil && o.orResolve && !o.dryRun
	if orResolve && !c.mayInspect(ctx, container) {
		return c.Resolve(ctx, container)
	}
	inspect := call{verb: capability.Inspect, container: container, given: opts, accepts: inspecting}
	err = c.guard(ctx, inspect, func(_ context.Context, t *target) (Outcome, error) {
		found = t.result.Container
		found.Env = t.shownEnv()
		return Done, nil
	})
	if denial, ok := errors.AsType[*enforce.Denial](err); ok && orResolve && !denial.Retryable {
		return c.Resolve(ctx, container)
	}
	return found, err
}

// A Finding is one way in which a container can reach its host.
type Finding struct {
	Hazard      capability.Hazard `json:"hazard"`
	What        string            `json:"what"`        // what the container can reach
	Why         string            `json:"why"`         // why that matters
	Alternative string            `json:"alternative"` // the narrower way
}

// Hazards reports the ways in which the container can reach its host. Its verb is inspect.
func (c *Client) Hazards(ctx context.Context, container string, opts ...Option) (findings []Finding, err error) {
	inspect := call{verb: capability.Inspect, container: container, given: opts}
	err = c.guard(ctx, inspect, func(ctx context.Context, t *target) (Outcome, error) {
		found, err := t.engine.Hazards(ctx, t.container)
		for _, f := range found {
			findings = append(findings, Finding(f))
		}
		return Done, err
	})
	return findings, err
}

// List returns the containers that the token may list, stopped ones included, the newest first.
func (c *Client) List(ctx context.Context, opts ...Option) (visible []Container, err error) {
	list := call{verb: capability.List, given: opts, accepts: selecting}
	err = c.guard(ctx, list, func(ctx context.Context, t *target) (Outcome, error) {
		all, err := t.listed(ctx)
		if err != nil {
			return Failed, err
		}
		found, images := make([]Container, 0, len(all)), t.images.Remembering()
		for i := range all {
			if ctx.Err() != nil {
				return Failed, context.Cause(ctx)
			}
			facts, err := images.Facts(ctx, t.engine, &all[i])
			if err != nil {
				return Failed, err
			}
			if t.permit.Allows(facts) {
				c := describe(&all[i])
				c.Labels, c.Addresses = maps.Clone(c.Labels), maps.Clone(c.Addresses) // other callers may have the same listing
				found = append(found, c)
			}
		}
		visible = found
		return Done, nil
	})
	return visible, err
}

func (t *target) listed(ctx context.Context) ([]engine.Container, error) {
	if len(t.labels) == 0 {
		return t.engine.ListAll(ctx)
	}
	return t.engine.List(ctx, t.labels)
}

// live returns the reason why a stream must end, or nil. For a permit that is cancelled, that is the
// cause, which may be an expiry or a revocation.
func live(permit *enforce.Permit) error {
	if err := permit.Live(); err != nil {
		return cmp.Or(context.Cause(permit.Context()), err)
	}
	return nil
}

// whileLive writes only while the token is known to be good.
type whileLive struct {
	permit *enforce.Permit
	to     io.Writer
}

func (w whileLive) Write(p []byte) (int, error) {
	if err := live(w.permit); err != nil {
		return 0, err
	}
	return w.to.Write(p)
}

func (t *target) running() error {
	if State(t.container.State) != Running {
		return notRunning(State(t.container.State))
	}
	return nil
}
