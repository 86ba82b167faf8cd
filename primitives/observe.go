package primitives

import (
	"cmp"
	"context"
	"io"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
)

// Inspect describes the container, or returns [ErrNotFound].
func (c *Client) Inspect(ctx context.Context, container string, opts ...Option) (found Container, err error) {
	inspect := call{verb: capability.Inspect, container: container, given: opts}
	err = c.guard(ctx, inspect, func(_ context.Context, t *target) (Outcome, error) {
		found = t.result.Container
		return Done, nil
	})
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
		all, err := t.engine.List(ctx, t.labels)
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
				found = append(found, describe(&all[i]))
			}
		}
		visible = found
		return Done, nil
	})
	return visible, err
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
