package primitivestest

import (
	"context"
	"net"
	"testing"
	"time"

	fakeengine "github.com/capdock/capdock/internal/fake/engine"
	"github.com/capdock/capdock/primitives"
)

// EngineConfig describes an [Engine]. The zero value will do.
type EngineConfig struct {
	Containers []Container

	// Now is the engine's clock. Nil means [time.Now].
	Now func() time.Time

	// Folders exist in every container.
	Folders []string

	// NoShim makes each command a plain Docker exec, as in a fleet with no Shim: a timeout is unknown,
	// and files and egress fail. By default the engine plays the shim, since then every call that a
	// catalog can declare works, and no binary is needed.
	NoShim bool
}

// An Engine is one Docker daemon in memory. It speaks Docker's HTTP API and keeps its traps: a name
// that is gone is tried as an ID prefix, and a plain exec outlives its connection. Every image exists.
// It isolates nothing, enforces no limit, and opens no socket or file.
//
// Its methods are safe for concurrent use, also from hooks and scripts. They name a container by its
// exact name or ID, fail the test if there is none, and record no request.
type Engine struct {
	t   testing.TB
	mem *fakeengine.Engine
}

// NewEngine returns an engine that closes when the test ends. To use it in a fleet of your own, give
// its Dial to a [primitives.Node].
func NewEngine(t testing.TB, config EngineConfig) *Engine {
	t.Helper()
	e := &Engine{t, fakeengine.New(fakeengine.Config{Now: config.Now, AnyImage: true, Shim: !config.NoShim, Folders: config.Folders})}
	t.Cleanup(e.mem.Close)
	for _, c := range config.Containers {
		_, err := e.mem.Add(c)
		must(t, err)
	}
	return e
}

// check does not stop the test, since a hook does not run on the test's goroutine.
func (e *Engine) check(err error) {
	e.t.Helper()
	if err != nil {
		e.t.Errorf("primitivestest: %v", err)
	}
}

// Dial connects to the engine, whatever address it is given.
func (e *Engine) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	return e.mem.Dial(ctx, network, addr)
}

// Add adds a container, and returns its ID.
func (e *Engine) Add(c Container) string {
	e.t.Helper()
	id, err := e.mem.Add(c)
	e.check(err)
	return id
}

// AddImage describes an image, or moves its name to a new one, and returns its ID.
func (e *Engine) AddImage(image Image) string { return e.mem.AddImage(image) }

// Container returns a container as it is now, and whether it exists.
func (e *Engine) Container(name string) (Container, bool) { return e.mem.Container(name) }

// Containers returns every container as it is now, in order of name.
func (e *Engine) Containers() []Container { return e.mem.Containers() }

// Volumes returns the names of the volumes.
func (e *Engine) Volumes() []string { return e.mem.Volumes() }

// Networks returns the names of the networks that are not built in.
func (e *Engine) Networks() []string { return e.mem.Networks() }

// Files returns a container's files, to read or to change.
func (e *Engine) Files(container string) *Files {
	e.t.Helper()
	files, err := e.mem.Files(container)
	must(e.t, err)
	return files
}

// Handle declares the script for commands whose argv begins with prefix. The longest prefix wins, and
// nil matches all. A command with no script fails as a missing program does.
func (e *Engine) Handle(prefix []string, script Script) { e.mem.Handle(prefix, script) }

// Rename renames a container behind the fleet's back. Like Remove, Exit, OOM and SetHealth, it sends
// Docker's events.
func (e *Engine) Rename(container, newName string) {
	e.t.Helper()
	e.check(e.mem.Rename(container, newName))
}

// Remove removes a container, running or not.
func (e *Engine) Remove(container string) {
	e.t.Helper()
	e.check(e.mem.Remove(container))
}

// Exit ends a running container as if its program had exited with code.
func (e *Engine) Exit(container string, code int) {
	e.t.Helper()
	e.check(e.mem.Exit(container, code))
}

// OOM ends a running container as the kernel does when it is out of memory.
func (e *Engine) OOM(container string) {
	e.t.Helper()
	e.check(e.mem.OOM(container))
}

// SetHealth sets the verdict of a container's health check.
func (e *Engine) SetHealth(container string, health primitives.Health) {
	e.t.Helper()
	e.check(e.mem.SetHealth(container, fakeengine.Health(health)))
}

// Log adds lines to a container's log.
func (e *Engine) Log(container string, lines ...LogLine) {
	e.t.Helper()
	e.check(e.mem.Log(container, lines...))
}

// Requests returns the requests so far, in order of arrival, pings included.
func (e *Engine) Requests() []Request { return e.mem.Requests() }

// Changes returns the requests so far that ask for a change, granted or not. Every command is one, and
// so is every file that is written or deleted. Starting the shim and reading files are not.
func (e *Engine) Changes() []Request { return e.mem.Changes() }

// Before calls hook once, when the next request of this kind has arrived and before it is acted on. A
// hook before [OpStop] that renames containers moves a name between inspect and act.
func (e *Engine) Before(op Op, hook func(Request)) { e.mem.Before(op, hook) }

// BeforeEach is [Engine.Before] for every request from now on.
func (e *Engine) BeforeEach(hook func(Request)) { e.mem.BeforeEach(hook) }

// Fail answers the next request of this kind with an HTTP error status, and does not act on it. Under
// the shim, a command then fails to start and a file change is refused.
func (e *Engine) Fail(op Op, status int, message string) { e.mem.Fail(op, status, message) }

// LoseReply acts on the next request of this kind, and drops the connection with no reply.
func (e *Engine) LoseReply(op Op) { e.mem.LoseReply(op) }

// SetReachable cuts the engine off or brings it back. Its containers run on.
func (e *Engine) SetReachable(reachable bool) { e.mem.SetReachable(reachable) }

// Restart restarts the daemon. Streams end, containers stop, and past events are forgotten.
func (e *Engine) Restart() { e.mem.Restart() }
