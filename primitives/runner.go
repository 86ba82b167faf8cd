package primitives

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/docker/egress"
	"github.com/capdock/capdock/internal/inner"
	shim "github.com/capdock/capdock/internal/shim/client"
	"github.com/capdock/capdock/internal/shim/wire"
)

const (
	// killGrace is how long a command has between TERM and KILL.
	killGrace = 2 * time.Second

	// detachAfter is how long a command that declares detach is watched for an early death.
	detachAfter = time.Second
)

// A runner runs a process and notes how it ended. A nil error means that it ended by itself, or was
// detached.
type runner func(ctx context.Context, c *bound.Command, p bound.Process, wired streams, res *ExecResult) (Outcome, error)

// runner is the one place that chooses between the shim and a plain Docker exec.
func (t *target) runner(c *bound.Command, res *ExecResult) (runner, error) {
	lacking := t.lacksShim()
	if res.Supervised = lacking == nil; res.Supervised {
		return t.runSupervised, nil
	}
	if c.Detach || len(c.PinnedFiles) > 0 || len(c.Egress) > 0 || len(c.Paths) > 0 {
		return nil, fmt.Errorf("the command declares detach, egress, a pinned file or a path: %w", lacking)
	}
	return t.runPlain, nil
}

func (t *target) runSupervised(ctx context.Context, c *bound.Command, p bound.Process, wired streams, res *ExecResult) (Outcome, error) {
	command := shim.Command{
		Argv: p.Argv, Env: p.Private().Env, Dir: p.Dir, Stdin: wired.stdin, Stdout: wired.stdout, Stderr: wired.stderr,
		Timeout: c.Timeout, Grace: killGrace, Detach: c.Detach,
	}
	if c.Detach {
		command.DetachAfter = min(detachAfter, c.Timeout/2)
	}
	if c.KeepChildren {
		command.KeepAfter = c.OKExit
	}
	for _, path := range slices.Sorted(maps.Keys(c.PinnedFiles)) {
		command.Pins = append(command.Pins, wire.Pin{Path: path, SHA256: c.PinnedFiles[path]})
	}
	if len(c.Egress) > 0 {
		policy, err := egress.ParsePolicy(c.Egress)
		if err != nil {
			return Failed, err
		}
		proxy := &egress.Proxy{Policy: policy, Audit: t.auditEgress, Resolve: t.fleet.egress.Resolve, Dial: t.fleet.egress.Dial, Secrets: t.secretsOf(p)}
		command.Egress, command.Env = proxy.Serve, slices.Concat(command.Env, t.noProxy(command.Env, policy))
	}

	exit, err := withShim(ctx, t, p.User, func(s *shim.Session) (wire.Exit, error) {
		exit, err := s.Run(ctx, command)
		if c.KeepChildren && exit.Stayer.ID != 0 {
			res.Kept = leftovers(exit.Kept, t.secretsOf(p))
			t.dropKept = func(ctx context.Context) error { return s.Drop(ctx, exit.Stayer) }
		}
		return exit, err
	})
	switch {
	case errors.Is(err, wire.CannotStart):
		return Failed, fmt.Errorf("%w: %w", ErrNotStarted, err)
	case err != nil && !mayHaveHappened(err):
		return Failed, err
	}
	if err != nil {
		return Unknown, err
	}
	res.ExitCode, res.Signal, res.Detached = exit.Code, exit.Signal, exit.End == wire.Detached
	res.OOMKilled, res.starved = exit.OOMKilled, exit.Starved
	res.Killed = leftovers(exit.Killed, t.secretsOf(p))
	switch exit.End {
	case wire.TimedOut:
		return TimedOut, timeoutError(c.Timeout)
	case wire.Cancelled:
		cause := context.Cause(ctx)
		if cause == nil {
			return Unknown, errors.New("the shim reports a cancellation that nobody asked for")
		}
		if errors.Is(cause, context.DeadlineExceeded) {
			return TimedOut, cause
		}
		return Cancelled, cause
	}
	return Done, nil
}

// noProxy returns the variables that keep a command's calls to its own container away from the proxy.
// They keep the hosts that the command, or else the container, lists in them.
func (t *target) noProxy(env []string, policy egress.Policy) []string {
	var hosts []string
	for _, name := range []string{"no_proxy", "NO_PROXY"} {
		listed := t.container.Variable(name)
		for _, variable := range env {
			if value, ok := strings.CutPrefix(variable, name+"="); ok {
				listed = value
			}
		}
		if listed != "" && !slices.Contains(hosts, listed) {
			hosts = append(hosts, listed)
		}
	}
	list := strings.Join(append(hosts, policy.Direct()...), ",")
	if slices.Contains(hosts, "*") { // clients take it for everything only if it stands alone
		list = "*"
	}
	return []string{"no_proxy=" + list, "NO_PROXY=" + list}
}

func timeoutError(timeout time.Duration) error {
	return fmt.Errorf("the command's timeout of %v has passed: %w", timeout, context.DeadlineExceeded)
}

func (t *target) auditEgress(_ context.Context, attempt egress.Attempt) error {
	var destination string // a malformed request has none
	if attempt.Host != "" {
		destination = net.JoinHostPort(attempt.Host, strconv.Itoa(int(attempt.Port)))
	}
	if attempt.Addr.IsValid() {
		destination += " at " + attempt.Addr.String()
	}
	var refusal error
	if attempt.Verdict != egress.Allowed {
		refusal = errors.New(string(attempt.Verdict))
	}
	return inner.Of(t.permit).Egress(destination, refusal)
}
