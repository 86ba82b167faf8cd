package primitives

import (
	"context"
	"errors"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/docker/engine"
)

// Pause freezes all of the container's processes, or reports [Unchanged] if it is paused. One that has
// stopped gives [ErrNotRunning].
func (c *Client) Pause(ctx context.Context, container string, opts ...Option) (res Result, err error) {
	pause := call{verb: capability.Pause, container: container, given: opts, accepts: changing, into: &res}
	err = c.guard(ctx, pause, func(ctx context.Context, t *target) (Outcome, error) {
		outcome, err := t.turn(ctx, Running, Paused, t.engine.Pause)
		if outcome == Done {
			_, _ = t.look(ctx, atOnce) // it was paused, whether or not it can then be seen
		}
		return outcome, err
	})
	return res, err
}

// Unpause lets a paused container go on, or reports [Unchanged] if it is running. One that has stopped gives
// [ErrNotRunning]. Its verb is pause, and it waits as [Client.Start] does.
func (c *Client) Unpause(ctx context.Context, container string, opts ...Option) (res Result, err error) {
	unpause := call{verb: capability.Pause, container: container, given: withDetail(opts, "unpause", "true"), accepts: changing | starting, into: &res}
	err = c.guard(ctx, unpause, func(ctx context.Context, t *target) (Outcome, error) {
		turned, err := t.turn(ctx, Paused, Running, t.engine.Unpause)
		if err != nil {
			return turned, err
		}
		outcome, err := t.awaitReady(ctx, turned)
		if turned == Done {
			err = tookEffect.mark(err)
		}
		return outcome, err
	})
	return res, err
}

// turn takes the container from one state to the other. Engines refuse a container that is in any state
// but the first, each in its own words, so a refusal is explained by the state that follows it.
func (t *target) turn(ctx context.Context, from, to State, send func(context.Context, *engine.Container) error) (Outcome, error) {
	switch state := State(t.container.State); state {
	case to:
		return Unchanged, nil
	case from:
	default:
		return Failed, notRunning(state)
	}
	err := send(ctx, t.container)
	if err == nil {
		return Done, nil
	}
	refusal, ok := engine.RefusedForState(err)
	if !ok {
		return "", err
	}
	switch now, unseen := t.look(ctx, atOnce); {
	case errors.Is(unseen, ErrNotFound):
		return Failed, ErrNotFound
	case now == nil:
		return "", err
	case State(now.State) == to:
		return Unchanged, nil
	case State(now.State) == from:
		return Failed, refusal
	default:
		return Failed, refused.mark(notRunning(State(now.State)))
	}
}
