package primitives

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/docker/engine"
)

const (
	// feedPatience is how long a closing fleet waits for a command to take more of its input.
	feedPatience = 10 * time.Second
	// feedSettle is how long the last of the input has to get through the daemon.
	feedSettle = 500 * time.Millisecond
)

// runPlain is a Docker exec. Docker cannot kill one, and shows it a disconnect as a clean end of its
// input. So the input is taken whole before the start, and delivered whole whatever becomes of the call.
func (t *target) runPlain(ctx context.Context, c *bound.Command, p bound.Process, wired streams, res *ExecResult) (Outcome, error) {
	if input, ok := wired.stdin.(*spool); ok {
		taking, cancel := context.WithTimeoutCause(ctx, c.Timeout, timeoutError(c.Timeout))
		defer cancel()
		if err := input.take(taking); err != nil {
			return Failed, fmt.Errorf("reading the input, before the command was started: %w", err)
		}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, c.Timeout, timeoutError(c.Timeout))
	defer cancel()
	process := engine.Process{Argv: p.Argv, Env: p.Private().Env, User: p.User, Dir: p.Dir}
	var code int
	var err error
	if wired.stdin == nil {
		code, err = t.engine.Exec(ctx, t.container, process, nil, wired.stdout, wired.stderr)
	} else {
		code, err = t.execFed(ctx, process, wired, c.Timeout)
	}
	switch {
	case err == nil, errors.Is(err, engine.ErrOOMKilled):
		res.ExitCode, res.OOMKilled = code, err != nil
		return Done, nil
	case mayHaveHappened(err):
		return Unknown, err
	case errors.Is(err, ErrNotStarted):
		return Failed, fmt.Errorf("%w; Docker says why in its stdout", err)
	}
	return Failed, err
}

// execFed runs a process that has input. If ctx ends or a writer fails, it returns and stays attached,
// until the process ends or has taken no input for as long as patience.
func (t *target) execFed(ctx context.Context, process engine.Process, wired streams, patience time.Duration) (int, error) {
	if ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	attached, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	input, out := &feed{from: wired.stdin}, &valve{fail: giveUp}
	defer func() { _ = out.shut() }() // ctx has the cause
	release := func() {}
	if spooled, ok := wired.stdin.(*spool); ok {
		release = spooled.hold()
	}

	var code int
	var err error
	t.fleet.active.Go(func() {
		defer hangUp()
		defer release()
		code, err = t.engine.Exec(attached, t.container, process, input, out.to(wired.stdout), out.to(wired.stderr))
	})
	select {
	case <-attached.Done():
		if out.shut() == nil {
			return code, err
		}
	case <-ctx.Done():
		t.fleet.active.Go(func() {
			defer hangUp()
			input.await(attached, t.fleet.open, patience)
		})
	}
	return 0, fmt.Errorf("%w: %w; the command may still be running", engine.ErrUncertain, context.Cause(ctx))
}

// A feed is input whose progress can be watched.
type feed struct {
	from  io.Reader
	reads atomic.Int64
	ended atomic.Bool
}

func (f *feed) Read(p []byte) (int, error) {
	n, err := f.from.Read(p)
	f.reads.Add(1)
	f.ended.Store(err != nil)
	return n, err
}

// await returns when attached ends, or there is no more point in staying so.
func (f *feed) await(attached, fleet context.Context, patience time.Duration) {
	ticks := time.NewTicker(feedSettle)
	defer ticks.Stop()
	for seen, quiet := int64(-1), time.Duration(0); ; {
		select {
		case <-attached.Done():
			return
		case <-ticks.C:
		}
		if reads := f.reads.Load(); reads != seen {
			seen, quiet = reads, 0
			continue
		}
		quiet += feedSettle
		if closing := fleet.Err() != nil; quiet >= max(patience, feedPatience) || closing && (f.ended.Load() || quiet >= feedPatience) {
			return
		}
	}
}

// A valve passes output on until it is shut or a write fails, and discards it from then on.
type valve struct {
	fail func(error)

	mu       sync.Mutex
	closed   bool
	broken   error
	panicked any
}

// shut waits for a write in progress, and returns the error of one that failed. A writer's panic is
// raised here, in the goroutine of the caller who gave that writer.
func (v *valve) shut() error {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.closed = true
	if raised := v.panicked; raised != nil {
		v.panicked = nil
		panic(raised)
	}
	return v.broken
}

func (v *valve) to(w io.Writer) io.Writer { return valveWriter{v, w} }

type valveWriter struct {
	*valve
	out io.Writer
}

func (w valveWriter) Write(p []byte) (n int, _ error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if n = len(p); w.closed {
		return n, nil
	}
	err := errors.New("the writer panicked")
	defer func() {
		if w.panicked = recover(); err != nil {
			w.closed, w.broken = true, fmt.Errorf("writing the output: %w", err)
			w.fail(w.broken)
		}
	}()
	_, err = w.out.Write(p)
	return n, nil
}
