package shim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/capdock/capdock/internal/shim/wire"
)

// maxTail bounds the output that may follow the moment when a command must be dead: what its
// pipes and its stream can hold, with room to spare.
const maxTail = 8 << 20

// A Command is a process to run under supervision.
type Command struct {
	Argv []string // the program is looked up in the resulting environment's PATH
	Env  []string // NAME=value, added to the container's environment
	Dir  string   // the container's working directory if empty

	// Stdin is empty if nil. If reading it fails, the command is ended without seeing an end of
	// input. Run does not wait for a Read in progress, so unblock one that may never return.
	Stdin io.Reader
	// Stdout and Stderr are discarded if nil. They are written from Run's own goroutine; a slow
	// one slows the command down, and Run and Close wait for a Write in progress.
	Stdout, Stderr io.Writer

	Timeout time.Duration // none if zero; it also bounds the wait for a place in a full session
	Grace   time.Duration // between TERM and KILL

	// Detach leaves running whatever the command leaves behind when it exits, and from then on
	// discards its output. Without it, leftovers are killed, and named in the Exit.
	Detach bool
	// DetachAfter, with Detach, serves a program that stays in the foreground: if it is still
	// running after this long, Run returns Detached. If zero, Run waits for it to exit.
	DetachAfter time.Duration

	// KeepAfter lists the exit codes after which the command's leftovers stay, as under Detach, until [Session.Drop].
	KeepAfter []int

	// Pins are checked just before the start. Code in the container can change them after that.
	Pins []wire.Pin

	// Egress, if set, opens a proxy port while the command runs, and is called in a goroutine for
	// each connection to it. When the command ends, ctx ends, conn fails, and Run waits for it.
	Egress func(ctx context.Context, conn net.Conn)
}

func (c *Command) check() error {
	hasNUL := func(s string) bool { return strings.ContainsRune(s, 0) }
	switch {
	case len(c.Argv) == 0 || c.Argv[0] == "":
		return wire.Refuse(wire.Invalid, "", "a command needs a program")
	case slices.ContainsFunc(c.Argv, hasNUL) || slices.ContainsFunc(c.Env, hasNUL) || hasNUL(c.Dir):
		return wire.Refuse(wire.Invalid, "", "arguments, variables and directories cannot hold a NUL byte")
	case slices.ContainsFunc(c.Env, func(v string) bool { return strings.IndexByte(v, '=') < 1 }):
		return wire.Refuse(wire.Invalid, "", "each variable must be NAME=value")
	case slices.ContainsFunc(c.Pins, func(p wire.Pin) bool { return !path.IsAbs(p.Path) }):
		return wire.Refuse(wire.Invalid, "", "a pinned file needs an absolute path")
	case c.Timeout < 0 || c.Grace < 0 || c.DetachAfter < 0:
		return wire.Refuse(wire.Invalid, "", "a duration cannot be negative")
	}
	return nil
}

// Run runs a command and waits for its whole process tree. A nil error means that it started and
// that Exit is confirmed, so a timeout and the end of ctx are Exits, not errors. A failure to start
// is a [wire.Refusal]. If Stdin, Stdout or Stderr fails, the command is ended, and its Exit comes with
// an [ErrUnknown] that wraps the failure.
func (s *Session) Run(ctx context.Context, cmd Command) (wire.Exit, error) {
	if err := cmd.check(); err != nil {
		return wire.Exit{Code: -1}, err
	}
	patience := min(cmp.Or(cmd.Timeout, placeWait), placeWait)
	c, err := s.begin(ctx, patience, wire.Run, &wire.Command{
		Argv: cmd.Argv, Env: cmd.Env, Dir: cmd.Dir, Timeout: cmd.Timeout, Grace: cmd.Grace,
		Detach: cmd.Detach, DetachAfter: cmd.DetachAfter, KeepAfter: cmd.KeepAfter, Pins: cmd.Pins,
		Stdin: cmd.Stdin != nil, Egress: cmd.Egress != nil, Holder: int64(s.holder), Patience: patience,
	})
	if err != nil {
		return wire.Exit{Code: -1}, err
	}
	defer c.close()

	r := &run{call: c, cmd: &cmd, credit: make(chan struct{}, wire.StdinCredit)}
	r.ctx, r.cancel = context.WithCancelCause(ctx)
	defer r.cancel(nil)
	defer c.cancelWith(r.ctx)()
	defer background(r.watch)()
	if cmd.Egress != nil {
		defer background(func(running context.Context) { r.serveEgress(ctx, running) })()
	}
	if cmd.Stdin != nil {
		go r.feed()
	}
	exit, err := r.collect()
	if errors.Is(err, wire.ErrDoubt) && r.ctx.Err() != nil {
		err = fmt.Errorf("%w: %w", context.Cause(r.ctx), err)
	} else if errors.Is(err, wire.ErrDoubt) && cmd.Timeout > 0 && time.Since(c.committedAt) >= cmd.Timeout {
		err = fmt.Errorf("the command's timeout of %v has passed: %w: %w", cmd.Timeout, context.DeadlineExceeded, err)
	}
	if err != nil {
		return wire.Exit{Code: -1}, err
	}
	if broken := r.broken.Load(); broken != nil {
		return exit, fmt.Errorf("%w: %w", ErrUnknown, *broken)
	}
	return exit, nil
}

// A run is a command that the shim was told to start.
type run struct {
	*call
	cmd    *Command
	ctx    context.Context // ends when the command should
	cancel context.CancelCauseFunc
	credit chan struct{} // one for each Stdin frame that the shim has not taken

	broken  atomic.Pointer[error] // the first failure of the caller's reader or writers
	writing atomic.Bool           // the caller's writer, not the shim, is holding things up
	overdue atomic.Bool           // the command should be dead by now
}

func (r *run) breakOff(err error) {
	r.broken.CompareAndSwap(nil, &err)
	r.cancel(err)
}

func (r *run) collect() (exit wire.Exit, err error) {
	var tail int
	var spoke bool
	for {
		tag, payload, err := r.next()
		if refusal, ok := errors.AsType[*wire.Refusal](err); ok && spoke {
			return exit, r.violation("a refusal after output: %v", refusal)
		}
		if err != nil {
			return exit, err
		}
		if r.overdue.Load() {
			if tail += wire.HeaderSize + len(payload); tail > maxTail {
				r.abort(errors.New("the command is still writing after it should have been killed"))
			}
		}
		switch tag {
		case wire.Stdout:
			spoke = true
			r.deliver(r.cmd.Stdout, payload)
		case wire.Stderr:
			spoke = true
			r.deliver(r.cmd.Stderr, payload)
		case wire.StdinTaken:
			select {
			case <-r.credit:
			default:
				return exit, r.violation("input was taken that was never sent")
			}
		case wire.Done:
			err := r.decode(payload, &exit)
			if err == nil && exit.End == wire.Detached && !r.cmd.Detach {
				err = r.violation("a command was detached unasked")
			}
			return exit, err
		default:
			return exit, r.violation("frame %d from a command", tag)
		}
	}
}

func (r *run) deliver(w io.Writer, output []byte) {
	if w == nil || r.broken.Load() != nil {
		return
	}
	r.writing.Store(true)
	defer r.writing.Store(false)
	if _, err := w.Write(output); err != nil {
		r.breakOff(fmt.Errorf("writing the command's output: %w", err))
	}
}

func (r *run) feed() {
	var chunk wire.Chunk
	for r.ctx.Err() == nil {
		frame, err := chunk.Fill(r.cmd.Stdin)
		if frame != nil {
			select {
			case r.credit <- struct{}{}:
			case <-r.ctx.Done():
				return
			}
			if r.SendInPlace(wire.Stdin, frame) != nil {
				return // collect gets the same error, and reports it
			}
		}
		if err == io.EOF { //nolint:errorlint // a wrapped EOF means that the input failed
			_ = r.Send(wire.StdinEnd, nil)
			return
		}
		if err != nil {
			r.breakOff(fmt.Errorf("reading the command's input: %w", err))
		}
	}
}

// watch gives up on a shim that lives, but does not end a command that was cancelled or has timed
// out. Time spent in the caller's writers is not held against the shim.
func (r *run) watch(running context.Context) {
	select {
	case <-running.Done():
		return
	case <-r.ctx.Done():
	case <-afterLimit(r.cmd.Timeout):
	}
	if !sleep(running, r.cmd.Grace) {
		return
	}
	const step = 100 * time.Millisecond
	var elapsed, waited time.Duration
	for waited < answerWait {
		if !sleep(running, step) {
			return
		}
		elapsed += step
		r.overdue.Store(elapsed > answerWait)
		if !r.writing.Load() {
			waited += step
		}
	}
	r.abort(errors.New("the shim did not confirm the end of the command"))
}
