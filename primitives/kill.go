package primitives

import (
	"context"
	"errors"
	"fmt"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/docker/engine"
	"github.com/capdock/capdock/internal/names"
)

// A Signal is one of Linux's, by its name in capitals and without SIG. Caveats see that name as signal.
type Signal string

// The usual signals. [ParseSignal] gives the others.
const (
	SIGHUP   Signal = "HUP"
	SIGINT   Signal = "INT"
	SIGQUIT  Signal = "QUIT"
	SIGKILL  Signal = "KILL"
	SIGUSR1  Signal = "USR1"
	SIGUSR2  Signal = "USR2"
	SIGTERM  Signal = "TERM"
	SIGWINCH Signal = "WINCH"
)

// ParseSignal reads a signal that [Client.Kill] can send, in any of Docker's spellings: HUP, SIGHUP, hup or 1.
func ParseSignal(text string) (Signal, error) {
	switch name := names.Signal(text); name {
	case "":
		return "", fmt.Errorf("%.40q is no signal of Linux; give a name such as HUP, TERM or KILL", text)
	case "STOP":
		return "", errors.New("STOP would halt only the first process, while the container still counts as running; pause it instead")
	default:
		return Signal(name), nil
	}
}

// Kill sends a signal to the container's first process, or returns [ErrNotRunning]. [Done] says that the
// signal was sent. The program may handle or ignore it, so use [Client.WaitExit] to see it end. Only after
// [SIGKILL] has it ended by then, and that is the only signal that a paused container takes.
//
// A program may act on each signal, so a Kill whose outcome is [Unknown] is not safe to repeat.
func (c *Client) Kill(ctx context.Context, container string, signal Signal, opts ...Option) (res Result, err error) {
	signal, fault := ParseSignal(string(signal))
	kill := call{verb: capability.Kill, container: container, given: withDetail(opts, "signal", string(signal)), accepts: changing, into: &res}
	kill.bind = func(*draft) error { return fault }
	err = c.guard(ctx, kill, func(ctx context.Context, t *target) (Outcome, error) {
		// Docker would unpause the container for the signal, which this verb does not allow. And between two
		// runs it would drop the signal, and report success.
		if err := t.running(); err != nil && (signal != SIGKILL || !errors.Is(err, ErrPaused)) {
			return Failed, err
		}
		if err := t.engine.Kill(ctx, t.container, string(signal)); err != nil {
			return "", t.explainKill(ctx, err)
		}
		_, _ = t.look(ctx, func(now *engine.Container) (bool, error) { // it was sent, whatever can be seen of it
			return signal != SIGKILL || !t.isSameRun(now), nil
		})
		return Done, nil
	})
	return res, err
}

// explainKill names the cause if the container stopped just before the signal came.
func (t *target) explainKill(ctx context.Context, err error) error {
	if _, ok := engine.RefusedForState(err); ok && !mayHaveHappened(err) {
		if now, _ := t.look(ctx, atOnce); now != nil && !t.isSameRun(now) {
			return refused.mark(fmt.Errorf("%w: %w", ErrNotRunning, err))
		}
	}
	return err
}

// isSameRun reports whether the container is still up, and has not started again since the gate saw it.
func (t *target) isSameRun(now *engine.Container) bool {
	return (State(now.State) == Running || State(now.State) == Paused) && now.Started.Equal(t.container.Started)
}
