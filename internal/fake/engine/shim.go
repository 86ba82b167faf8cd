package fakeengine

import (
	"context"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/capdock/capdock/internal/shim/server"
	"github.com/capdock/capdock/internal/shim/wire"
)

const (
	sigkill      = 9
	sigterm      = 15
	exitCodeMask = 0xff
)

func (e *Engine) isShim(argv []string) bool {
	return e.config.Shim && len(argv) == 1 && argv[0] == wire.MountedShim
}

// A playedShim is the real shim's protocol server and file logic, over scripts and files in memory.
type playedShim struct {
	engine *Engine
	exec   *execution
	life   context.Context // the container's
	hangUp func()

	lastStayer atomic.Int64
	stayers    sync.Map // by number: the context.CancelFunc of a script that has returned
}

func (e *Engine) playShim(x *execution) Script {
	return func(life context.Context, p Process) int {
		s := &playedShim{engine: e, exec: x, life: life, hangUp: p.hangUp}
		if server.Serve(stdio{p.Stdin, p.Stdout, p.hangUp}, server.System{Processes: s, Drop: s.drop, FS: watchedFS{p.Files, s}}) != nil {
			return 1
		}
		return 0
	}
}

type stdio struct {
	io.Reader
	io.Writer
	hangUp func()
}

func (s stdio) Close() error {
	s.hangUp()
	return nil
}

// do puts what the shim is asked on record, and acts on it or fails it as the faults say.
func (s *playedShim) do(r Request, failure wire.Reason, act func() error) error {
	planned := s.engine.arrive(&r, func(r *Request) {
		r.Container, r.ContainerID, r.User = s.exec.in.name, s.exec.in.id, s.exec.asked.User
	})
	if planned.status != 0 {
		return wire.Refuse(failure, "", "%s", planned.message)
	}
	if planned.loseReply {
		defer s.hangUp()
	}
	return act()
}

// Listen implements [server.Processes].
func (*playedShim) Listen() (net.Listener, error) { return Listen(), nil }

// Run implements [server.Processes].
func (s *playedShim) Run(ctx context.Context, asked *server.Process) (exit wire.Exit, err error) {
	err = s.do(Request{Op: OpExecStart, Argv: asked.Argv, Env: asked.Env, Dir: asked.Dir}, wire.CannotStart, func() error {
		s.engine.mu.Lock()
		run, p := s.engine.scriptFor(asked.Argv).run, s.exec.in.exec(asked.Argv, asked.Env, s.exec.asked.User, asked.Dir)
		s.engine.mu.Unlock()
		if run == nil {
			return wire.Refuse(wire.CannotStart, asked.Argv[0], "the in-memory engine has no script for it; declare one with Handle")
		}
		if asked.Input != nil {
			p.Stdin = asked.Input
		}
		p.proxy, _ = asked.Proxy.(*Listener)
		exit = s.supervise(ctx, asked, run, p)
		return nil
	})
	if s.life.Err() != nil {
		s.hangUp() // a real shim dies with its container, and reports nothing
	}
	return exit, err
}

// supervise runs a script until it returns or is detached, and then only the container's end stops it.
func (s *playedShim) supervise(ctx context.Context, asked *server.Process, run Script, p Process) wire.Exit {
	output := new(valve)
	defer output.shut()
	p.Stdout, p.Stderr = output.to(asked.Stdout), output.to(asked.Stderr)
	alive, kill := context.WithCancel(s.life)
	ended := make(chan int, 1)
	s.engine.tasks.Go(func() {
		code := run(alive, p)
		if !keeps(asked, code) {
			defer kill()
		}
		ended <- code
	})
	var detach <-chan time.Time
	if asked.Detach && asked.DetachAfter > 0 {
		detach = time.After(asked.DetachAfter)
	}
	select {
	case code := <-ended:
		if code == OOMKilled {
			return wire.Exit{End: wire.Signaled, Code: -1, Signal: sigkill, Starved: true, OOMKilled: true}
		}
		exit := wire.Exit{End: wire.Exited, Code: code & exitCodeMask}
		if keeps(asked, code) {
			exit.Stayer.ID = s.lastStayer.Add(1)
			s.stayers.Store(exit.Stayer.ID, kill)
		}
		return exit
	case <-detach:
		return wire.Exit{End: wire.Detached, Code: -1}
	case <-ctx.Done():
		kill()
		<-ended
		return wire.Exit{End: wire.Cancelled, Code: -1, Signal: sigterm}
	}
}

// keeps reports whether a script's context outlasts it, so that goroutines can play what it started.
func keeps(asked *server.Process, code int) bool {
	return code != OOMKilled && slices.Contains(asked.KeepAfter, code&exitCodeMask)
}

func (s *playedShim) drop(stayer int64) error {
	if kill, ok := s.stayers.LoadAndDelete(stayer); ok {
		kill.(context.CancelFunc)()
	}
	return nil
}

// A valve passes a command's output on until it is shut, and discards it from then on.
type valve struct {
	mu     sync.RWMutex
	closed bool
}

func (v *valve) shut() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.closed = true
}

func (v *valve) to(w io.Writer) io.Writer { return valveWriter{v, w} }

type valveWriter struct {
	*valve
	out io.Writer
}

func (w valveWriter) Write(b []byte) (int, error) {
	w.mu.RLock()
	defer w.mu.RUnlock()
	if w.closed {
		return len(b), nil
	}
	return w.out.Write(b)
}
