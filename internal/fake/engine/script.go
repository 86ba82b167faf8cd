package fakeengine

import (
	"cmp"
	"context"
	"io"
	"math"
	"slices"
	"strings"

	fakeshim "github.com/capdock/capdock/internal/fake/shim"
	"github.com/capdock/capdock/internal/shim/wire"
)

// A Process is one run of a scripted command.
type Process struct {
	Container      Container // as it was when the command began
	Argv           []string
	Env            []string // the container's, and then the exec's own
	User           string   // empty for the default, which is root
	Dir            string
	Stdin          io.Reader
	Stdout, Stderr io.Writer

	// Files are the container's files, as they are now.
	Files *fakeshim.FS

	proxy  *Listener // nil unless the command has egress
	hangUp func()    // drops the connection of an attached exec
}

// A Script plays a command and returns its exit code. It must return once ctx ends, which happens
// when the container stops or the engine closes. As in Docker, a client that hangs up ends no plain
// exec. Under the shim, ctx also ends with a timeout or a cancellation.
type Script func(ctx context.Context, p Process) int

// OOMKilled is what a command's [Script] returns to be killed for lack of memory.
const OOMKilled = math.MinInt32 + wire.KilledCode

type script struct {
	prefix []string
	run    Script
}

// Handle declares the script for commands whose argv begins with prefix. The longest prefix wins,
// and the latest of equals. An empty prefix declares the default for execs; with no default, an
// exec of anything else fails as a missing program does.
func (e *Engine) Handle(prefix []string, run Script) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.scripts = append(e.scripts, script{slices.Clone(prefix), run})
}

// Reply returns a script that prints this output and exits with this code.
func Reply(stdout, stderr string, code int) Script {
	return func(_ context.Context, p Process) int {
		// Like most programs, it does not care whether anyone is listening.
		_, _ = io.WriteString(p.Stdout, stdout)
		_, _ = io.WriteString(p.Stderr, stderr)
		return code
	}
}

func (e *Engine) scriptFor(argv []string) (best script) {
	for _, s := range e.scripts {
		if n := len(s.prefix); n >= len(best.prefix) && n <= len(argv) && slices.Equal(s.prefix, argv[:n]) {
			best = s
		}
	}
	return best
}

func (c *instance) process(argv []string) Process {
	return Process{
		Container: c.snapshot(), Argv: slices.Clone(argv), Env: overlay([]string{"HOSTNAME=" + c.config.Hostname}, c.config.Env),
		User: c.config.User, Dir: cmp.Or(c.config.WorkingDir, "/"), Stdin: strings.NewReader(""), Files: c.files, hangUp: func() {},
	}
}

// exec is process with an exec's own settings on top.
func (c *instance) exec(argv, env []string, user, dir string) Process {
	p := c.process(argv)
	p.Env, p.User, p.Dir = overlay(p.Env, env), cmp.Or(user, p.User), cmp.Or(dir, p.Dir)
	return p
}

// runMain runs a container's own command, if a script other than the default is declared for it.
func (e *Engine) runMain(c *instance) {
	s := e.scriptFor(c.argv())
	if len(s.prefix) == 0 || e.closed {
		return
	}
	life, p := c.life, c.process(c.argv())
	streams := []*logWriter{{engine: e, to: c, life: life}, {engine: e, to: c, life: life, stderr: true}}
	p.Stdout, p.Stderr = streams[0], streams[1]
	e.tasks.Go(func() {
		code := s.run(life, p)
		e.mu.Lock()
		defer e.mu.Unlock()
		if life.Err() != nil {
			return // it was stopped first
		}
		for _, w := range streams {
			if w.partial != "" {
				w.emit()
			}
		}
		e.exit(c, code)
		e.autoRemove(c)
	})
}
