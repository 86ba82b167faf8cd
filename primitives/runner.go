package primitives

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/capdock/capdock/internal/egress"
	"github.com/capdock/capdock/internal/engine"
	"github.com/capdock/capdock/internal/shim"
	"github.com/capdock/capdock/primitives/catalog"
)

const (
	// killGrace is how long a command has between TERM and KILL.
	killGrace = 2 * time.Second

	// detachAfter is how long a command that declares detach is watched for an early death.
	detachAfter = time.Second
)

// A runner runs a process and notes how it ended. A nil error means that it ended by itself, or was
// detached.
type runner func(ctx context.Context, process catalog.Process, wired streams) (Outcome, error)

// runner is the one place that chooses between the shim and a plain Docker exec.
func (t *target) runner(bound *catalog.BoundCommand, res *ExecResult) (runner, error) {
	settings := bound.Settings()
	lacking := t.lacksShim()
	if res.Supervised = lacking == nil; res.Supervised {
		return func(ctx context.Context, process catalog.Process, wired streams) (Outcome, error) {
			return t.runSupervised(ctx, bound, process, wired, res)
		}, nil
	}
	if settings.Detach || len(settings.Pin.Files) > 0 || len(bound.Egress()) > 0 || len(bound.Paths()) > 0 {
		return nil, fmt.Errorf("the command declares detach, egress, a pinned file or a path: %w", lacking)
	}
	return func(ctx context.Context, process catalog.Process, wired streams) (Outcome, error) {
		return t.runPlain(ctx, settings.Timeout, process, wired, res)
	}, nil
}

func (t *target) runPlain(ctx context.Context, timeout time.Duration, p catalog.Process, wired streams, res *ExecResult) (Outcome, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, timeoutError(timeout))
	defer cancel()
	process := engine.Process{Argv: p.Argv, Env: p.Env(), User: p.User, Dir: p.Dir}
	code, err := t.engine.Exec(ctx, t.container, process, wired.stdin, wired.stdout, wired.stderr)
	switch {
	case err == nil:
		t.started, res.ExitCode = true, code
		return Done, nil
	case inDoubt(err):
		t.started = true
		return Unknown, err
	case errors.Is(err, ErrNotStarted):
		return Failed, fmt.Errorf("%w; Docker says why in its stdout", err)
	}
	return Failed, err
}

func (t *target) runSupervised(ctx context.Context, bound *catalog.BoundCommand, p catalog.Process, wired streams, res *ExecResult) (Outcome, error) {
	settings := bound.Settings()
	command := shim.Command{
		Argv: p.Argv, Env: p.Env(), Dir: p.Dir, Stdin: wired.stdin, Stdout: wired.stdout, Stderr: wired.stderr,
		Timeout: settings.Timeout, Grace: killGrace, Detach: settings.Detach,
	}
	if settings.Detach {
		command.DetachAfter = min(detachAfter, settings.Timeout/2)
	}
	for _, path := range slices.Sorted(maps.Keys(settings.Pin.Files)) {
		command.Pins = append(command.Pins, shim.Pin{Path: path, SHA256: settings.Pin.Files[path]})
	}
	if hosts := bound.Egress(); len(hosts) > 0 {
		policy, err := egress.ParsePolicy(hosts)
		if err != nil {
			return Failed, err
		}
		proxy := &egress.Proxy{Policy: policy, Audit: t.auditEgress, Resolve: t.fleet.egress.Resolve, Dial: t.fleet.egress.Dial}
		command.Egress = proxy.Serve
	}

	exit, err := withShim(ctx, t, p.User, func(s *shim.Session) (shim.Exit, error) { return s.Run(ctx, command) })
	switch {
	case errors.Is(err, shim.CannotStart):
		return Failed, fmt.Errorf("%w: %w", ErrNotStarted, err)
	case err != nil && !inDoubt(err):
		return Failed, err
	}
	if t.started = true; err != nil {
		return Unknown, err
	}
	res.ExitCode, res.Signal, res.Detached = exit.Code, exit.Signal, exit.End == shim.Detached
	switch exit.End {
	case shim.TimedOut:
		return TimedOut, timeoutError(settings.Timeout)
	case shim.Cancelled:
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
	return t.permit.Egress(destination, refusal)
}

// resolvePaths finds each path argument under its root, as that root's user.
func (t *target) resolvePaths(ctx context.Context, args []catalog.PathArg) (paths map[string]string, err error) {
	for _, arg := range args {
		if paths == nil {
			paths = map[string]string{}
		}
		paths[arg.Param], err = withShim(ctx, t, arg.Root.User(), func(s *shim.Session) (string, error) {
			ctx, cancel := limitFileCall(ctx)
			defer cancel()
			return s.Resolve(ctx, shimRoot(arg.Root), arg.Path)
		})
		if err != nil {
			return nil, fmt.Errorf("argument %s: %w", arg.Param, err)
		}
	}
	return paths, nil
}
