package primitives

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/docker/engine"
	"github.com/capdock/capdock/internal/inner"
)

// Stop stops the container, or reports [Unchanged] if it is not running or does not exist.
func (c *Client) Stop(ctx context.Context, container string, opts ...Option) (res Result, err error) {
	stop := call{verb: capability.Stop, container: container, given: opts, accepts: changing | stopping, into: &res}
	err = c.guard(ctx, stop, func(ctx context.Context, t *target) (Outcome, error) {
		changed, err := t.engine.Stop(ctx, t.container, t.grace)
		switch {
		case errors.Is(err, ErrNotFound):
			res.Container = res.Container.in(Gone)
			return Unchanged, nil
		case err != nil:
			return "", err
		case t.container.RemovesItself() && changed:
			res.Container = res.Container.in(Removing)
		case changed || res.Container.State == Running:
			res.Container = res.Container.in(Exited)
		}
		return doneIf(changed), nil
	})
	return res, err
}

// Remove removes the container, or reports [Unchanged] if it does not exist. A running one needs [Force].
func (c *Client) Remove(ctx context.Context, container string, opts ...Option) (res Result, err error) {
	remove := call{verb: capability.Remove, container: container, given: opts, accepts: changing | removing, into: &res}
	err = c.guard(ctx, remove, func(ctx context.Context, t *target) (Outcome, error) {
		var changed bool
		var err error
		if State(t.container.State) != Gone {
			changed, err = t.engine.Remove(ctx, t.container, t.force, t.volumes)
		}
		if errors.Is(err, engine.ErrHomeLeft) {
			err = final.mark(err)
		}
		if err != nil {
			return "", err
		}
		res.Container = res.Container.in(Gone)
		if !t.volumes {
			return doneIf(changed), nil
		}
		removed, err := t.removeVolumes(ctx)
		if err != nil {
			return "", tookEffect.mark(fmt.Errorf("the container is removed, but not all of its volumes: %w", err))
		}
		return doneIf(changed || removed), nil
	})
	return res, err
}

// removeVolumes removes the volumes that the container owned, and reports whether there were any.
func (t *target) removeVolumes(ctx context.Context) (changed bool, err error) {
	if t.container.ID == "" { // only its name is left
		return t.engine.RemoveVolumesOf(ctx, t.container.Name)
	}
	return t.engine.RemoveOwnedVolumes(ctx, strings.Split(t.container.Labels[volumesLabel], ","), t.container.Name)
}

// Start starts the container, or reports [Unchanged] if it is running. The result holds the state
// that it then saw, which is [Exited] for a program that ends at once. A paused one gives [ErrPaused].
func (c *Client) Start(ctx context.Context, container string, opts ...Option) (res Result, err error) {
	start := call{verb: capability.Start, container: container, given: opts, accepts: changing | starting, into: &res}
	err = c.guard(ctx, start, func(ctx context.Context, t *target) (Outcome, error) {
		// An earlier attempt may have started it, so only wait. If it exited after the inspect, another start
		// would run it twice.
		if op := inner.Of(t.permit).Operation(); op != nil && op.Attempts > 1 && State(t.container.State) == Running {
			return t.awaitReady(ctx, Unchanged)
		}
		if State(t.container.State) == Paused {
			return Failed, unsent.mark(fmt.Errorf("%w; unpause it instead", ErrPaused))
		}
		changed, err := t.engine.Start(ctx, t.container)
		if err != nil {
			return "", err
		}
		outcome, err := t.awaitReady(ctx, doneIf(changed))
		switch {
		case changed && outcome == Failed && res.Container.State != Running:
			err = final.mark(err) // it started and has ended, so a retry would run it twice
		case changed:
			err = tookEffect.mark(err)
		}
		return outcome, err
	})
	return res, err
}

// Restart stops the container if it is running, and starts it as [Client.Start] does.
func (c *Client) Restart(ctx context.Context, container string, opts ...Option) (res Result, err error) {
	restart := call{verb: capability.Restart, container: container, given: opts, accepts: changing | stopping | starting, into: &res}
	err = c.guard(ctx, restart, func(ctx context.Context, t *target) (Outcome, error) {
		if err := t.engine.Restart(ctx, t.container, t.grace); err != nil {
			return "", err
		}
		outcome, err := t.awaitReady(ctx, Done)
		return outcome, tookEffect.mark(err)
	})
	return res, err
}

// look inspects the container until enough says so or fails, and puts what it last saw in the result.
func (t *target) look(ctx context.Context, enough func(*engine.Container) (bool, error)) (*engine.Container, error) {
	seen, err := t.engine.Await(ctx, t.container.ID, enough)
	switch {
	case seen != nil:
		t.result.Container = describe(seen)
	case errors.Is(err, ErrNotFound):
		t.result.Container = t.result.Container.in(Gone)
	default:
		t.result.Container = t.result.Container.in("")
	}
	return seen, err
}

func atOnce(*engine.Container) (bool, error) { return true, nil }

// awaitReady waits for a started container to be as the options ask.
func (t *target) awaitReady(ctx context.Context, ifReady Outcome) (Outcome, error) {
	_, err := t.look(ctx, t.ready)
	if err == nil || !t.waitHealthy && !t.waitAddress {
		return ifReady, nil // it did start, whether or not it could then be seen
	}
	if mayHaveHappened(err) {
		return Unknown, fmt.Errorf("it started, and was not yet ready: %w", engine.Settled(err))
	}
	return Failed, fmt.Errorf("it started, but is not ready: %w", err)
}

func (t *target) ready(c *engine.Container) (bool, error) {
	switch state, health := State(c.State), Health(c.Health); {
	case !t.waitHealthy && !t.waitAddress:
		return true, nil
	case state == Restarting:
		return false, nil
	case state == Paused:
		return false, ErrPaused
	case state != Running:
		return false, fmt.Errorf("it is %s, with exit code %d", state, c.ExitCode)
	case t.waitHealthy && health == "":
		return false, ErrNoHealthCheck
	// After a pause, Docker calls a container unhealthy until its next check, though none has failed.
	case t.waitHealthy && health == Unhealthy && c.FailedChecks > 0 && !t.patient:
		return false, ErrUnhealthy
	case t.waitAddress && !c.Networked():
		return false, errors.New("it is on no network that gives addresses")
	default:
		return (!t.waitHealthy || health == Healthy) && (!t.waitAddress || len(c.Addresses) > 0), nil
	}
}

func doneIf(changed bool) Outcome {
	if changed {
		return Done
	}
	return Unchanged
}
