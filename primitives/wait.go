package primitives

import (
	"cmp"
	"context"
	"errors"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/docker/engine"
)

// WaitExit waits for the container's program to end, and returns its exit code. That is -1 beside an error,
// and after a dry run. Its verb is inspect, and like any stream it ends when the token does.
//
// A container that has stopped gives its last code at once, and one that has never run is waited for. One
// that removes itself gives its code too, if it was there when the call began. To be sure of that, begin
// the wait first, and start the container from [OnWaiting].
func (c *Client) WaitExit(ctx context.Context, container string, opts ...Option) (code int, err error) {
	code = -1
	wait := call{verb: capability.Inspect, container: container, given: withDetail(opts, "wait", "true"), accepts: waiting}
	err = c.guard(ctx, wait, func(ctx context.Context, t *target) (Outcome, error) {
		exit, err := t.engine.WaitExit(ctx, t.container, t.nextExit, t.armed)
		if err == nil && t.waitRemoved {
			if _, err = t.engine.Await(ctx, t.container.ID, never); errors.Is(err, ErrNotFound) {
				err = nil
			}
		}
		if err = cmp.Or(context.Cause(ctx), err, live(t.permit)); err == nil {
			code = exit
		}
		return Done, err
	})
	return code, err
}

// armed calls the function of [OnWaiting], once.
func (t *target) armed() {
	if armed := t.onWaiting; armed != nil {
		t.onWaiting = nil
		armed()
	}
}

func never(*engine.Container) (bool, error) { return false, nil }

// NextExit makes WaitExit wait for the next run of a container that has stopped.
func NextExit() Option {
	return Option{name: "next-exit", kind: waiting, value: "true", set: func(o *options) { o.nextExit = true }}
}

// WaitRemoved makes WaitExit return only once the container has been removed as well.
func WaitRemoved() Option {
	return Option{name: "wait-removed", kind: waiting, value: "true", set: func(o *options) { o.waitRemoved = true }}
}

// OnWaiting gives WaitExit a function to call as soon as no exit can be missed. It is called at most once,
// on the caller's goroutine, and may start the container. If it gives up, it should cancel the wait's context.
//
// Events calls it as soon as no event can be missed, Attach as soon as no output can, and Logs once the call is allowed.
func OnWaiting(armed func()) Option {
	return Option{name: "on-waiting", kind: waiting | historic | attaching, set: func(o *options) { o.onWaiting = armed }}
}
