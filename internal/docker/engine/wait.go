package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"
)

// historyPatience is how long the daemon has to repeat an event that it has logged already.
const historyPatience = 10 * time.Second

var errNeverRan = fmt.Errorf("%w: it was removed without having run", ErrNoContainer)

// WaitExit returns the exit code of the run that c shows. If c has never run, or if it has stopped and next
// is set, that is its next run. WaitExit calls armed, at most once, as soon as no exit can be missed.
func (e *Engine) WaitExit(ctx context.Context, c *Container, next bool, armed func()) (int, error) {
	if c.hasEnded() && !next {
		armed()
		return c.ExitCode, nil
	}
	if e.onPodman() {
		// Its own wait answers before it has begun to watch, and loses the code of a container that removes itself.
		armed()
		return e.pollExit(ctx, c)
	}
	return e.awaitExit(ctx, c, armed)
}

// hasProcess reports whether the container's program is alive, though it may be paused.
func (c *Container) hasProcess() bool { return c.State == "running" || c.State == "paused" }

func (c *Container) isUp() bool { return c.hasProcess() || c.State == "restarting" }

func (c *Container) hasEnded() bool { return !c.isUp() && !c.Started.IsZero() }

// endedSince reports whether a run has ended since the container was as before shows it.
func (c *Container) endedSince(before *Container) bool {
	return before.isUp() && (c.hasEnded() || !c.Started.Equal(before.Started)) || c.Finished.After(before.Finished)
}

// pollExit needs nothing of the daemon but inspects and, for a run that leaves no trace in them, its events.
func (e *Engine) pollExit(ctx context.Context, c *Container) (int, error) {
	now, err := e.Await(ctx, c.ID, func(now *Container) (bool, error) { return now.endedSince(c), nil })
	return e.exitSeen(ctx, c, now, err)
}

// exitSeen returns the code of a run that is over, given a later inspect of c.
func (e *Engine) exitSeen(ctx context.Context, c, now *Container, err error) (int, error) {
	switch {
	case err != nil && !errors.Is(err, ErrNoContainer):
		return 0, err
	case err == nil && now.hasEnded() && now.endedSince(c):
		return now.ExitCode, nil
	}
	return e.recallExit(ctx, c) // it has been removed, or has started again
}

// awaitExit uses Docker's wait, which sends its headers once it is watching.
func (e *Engine) awaitExit(ctx context.Context, c *Container, armed func()) (int, error) {
	waiting, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var body io.ReadCloser
	_, err := e.stream(waiting, cancel, func(ctx context.Context) (err error) {
		body, err = e.open(ctx, http.MethodPost, "/containers/"+c.ID+"/wait?condition=next-exit", nil)
		return err
	})
	var now *Container
	if err == nil {
		defer body.Close()
		now, err = e.Inspect(ctx, c.ID) // it may have exited before the daemon was watching
	}
	if err != nil && !errors.Is(err, ErrNoContainer) {
		return 0, err
	}
	if armed(); err != nil || now.endedSince(c) {
		return e.exitSeen(ctx, c, now, err)
	}

	var exit struct{ StatusCode *int }
	switch err := decode(io.LimitReader(body, maxRefusal), &exit); {
	case ctx.Err() != nil:
		return 0, context.Cause(ctx)
	case err != nil || exit.StatusCode == nil || *exit.StatusCode < 0:
		return 0, errors.New("the daemon ended the wait without an exit code, as it does when it restarts")
	case now.isUp():
		return *exit.StatusCode, nil
	}
	// A removal ends the wait too, with the code of an earlier run or with 0.
	if now, err = e.Inspect(ctx, c.ID); err == nil && now.endedSince(c) {
		return *exit.StatusCode, nil
	}
	return e.exitSeen(ctx, c, now, err)
}

// recallExit finds among the daemon's past events the end of the run that c shows, or else of its next run.
func (e *Engine) recallExit(ctx context.Context, c *Container) (code int, err error) {
	lost := errors.New("it has been removed or started again, and the daemon no longer knows its exit code")
	if _, overrides := c.Labels["exitCode"]; overrides { // an event's attributes and labels share one map
		return 0, lost
	}
	ctx, cancel := context.WithTimeoutCause(ctx, historyPatience, lost)
	defer cancel()
	since := slices.MaxFunc([]time.Time{c.Created, c.Started, c.Finished}, time.Time.Compare)
	running, found := c.hasProcess(), errors.New("found")
	err = e.Events(ctx, since, nil, func(event Event) error {
		switch {
		case event.Container.ID != c.ID:
		case event.Action == "start":
			running = true
		case event.Action == "die" && running:
			code = event.Container.ExitCode
			return found
		case event.Action == "destroy" && running:
			return lost
		case event.Action == "destroy":
			return errNeverRan
		}
		return nil
	})
	if errors.Is(err, found) {
		return code, nil
	}
	return 0, err
}
