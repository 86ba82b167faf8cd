package primitivestest

import (
	"context"
	"fmt"
	"net"
	"testing"
	"time"

	fakeengine "github.com/capdock/capdock/internal/fake/engine"
	"github.com/capdock/capdock/internal/inner"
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
	memPart

	t   reporter
	mem *fakeengine.Engine
}

type memPart = inner.Part[*fakeengine.Engine]

// A reporter is the part of [testing.TB] that hears of misuse.
type reporter interface {
	Helper()
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// panicker is the reporter of an engine that has no test to fail.
type panicker struct{}

func (panicker) Helper()                           {}
func (panicker) Errorf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
func (panicker) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

// NewEngine returns an engine that closes when the test ends. To use it in a fleet of your own, give
// its Dial to a [primitives.Node].
func NewEngine(t testing.TB, config EngineConfig) *Engine {
	t.Helper()
	e, err := OpenEngine(config)
	must(t, err)
	e.t = t
	t.Cleanup(e.Close)
	return e
}

// OpenEngine is [NewEngine] for an Example or a demonstration, which has no test. The caller closes the
// engine. Where a method would fail the test, it panics.
func OpenEngine(config EngineConfig) (*Engine, error) {
	mem := fakeengine.New(fakeengine.Config{Now: config.Now, AnyImage: true, Shim: !config.NoShim, Folders: config.Folders})
	for _, c := range config.Containers {
		if _, err := mem.Add(c.toEngine()); err != nil {
			mem.Close()
			return nil, err
		}
	}
	return &Engine{memPart: inner.New(mem), t: panicker{}, mem: mem}, nil
}

// Close drops the engine's connections, and waits for its scripts to end.
func (e *Engine) Close() { e.mem.Close() }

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
	id, err := e.mem.Add(c.toEngine())
	e.check(err)
	return id
}

// AddImage describes an image, or moves its name to a new one, and returns its ID.
func (e *Engine) AddImage(image Image) string { return e.mem.AddImage(fakeengine.Image(image)) }

// Container returns a container as it is now, and whether it exists.
func (e *Engine) Container(name string) (Container, bool) {
	c, ok := e.mem.Container(name)
	return containerOf(c), ok
}

// Containers returns every container as it is now, in order of name.
func (e *Engine) Containers() []Container { return convert(e.mem.Containers(), containerOf) }

// Volumes returns the names of the volumes.
func (e *Engine) Volumes() []string { return e.mem.Volumes() }

// Networks returns the names of the networks that are not built in.
func (e *Engine) Networks() []string { return e.mem.Networks() }

// Files returns a container's files, to read or to change.
func (e *Engine) Files(container string) *Files {
	e.t.Helper()
	files, err := e.mem.Files(container)
	must(e.t, err)
	return &Files{files}
}

// Handle declares the script for commands whose argv begins with prefix. The longest prefix wins, and
// nil matches all. A command with no script fails as a missing program does.
func (e *Engine) Handle(prefix []string, script Script) { e.mem.Handle(prefix, script.toEngine()) }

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
	e.check(e.mem.Log(container, convert(lines, LogLine.toEngine)...))
}

// Requests returns the requests so far, in order of arrival, pings included.
func (e *Engine) Requests() []Request { return convert(e.mem.Requests(), requestOf) }

// Changes returns the requests so far that ask for a change, granted or not. Every command is one, and
// so is every file that is written or deleted. Starting the shim and reading files are not.
func (e *Engine) Changes() []Request { return convert(e.mem.Changes(), requestOf) }

// Before calls hook once, when the next request of this kind has arrived and before it is acted on. A
// hook before [OpStop] that renames containers moves a name between inspect and act.
func (e *Engine) Before(op Op, hook func(Request)) { e.mem.Before(fakeengine.Op(op), hookFor(hook)) }

// BeforeEach is [Engine.Before] for every request from now on.
func (e *Engine) BeforeEach(hook func(Request)) { e.mem.BeforeEach(hookFor(hook)) }

// Fail answers the next request of this kind with an HTTP error status, and does not act on it. Under
// the shim, a command then fails to start and a file change is refused.
func (e *Engine) Fail(op Op, status int, message string) {
	e.mem.Fail(fakeengine.Op(op), status, message)
}

// LoseReply acts on the next request of this kind, and drops the connection with no reply.
func (e *Engine) LoseReply(op Op) { e.mem.LoseReply(fakeengine.Op(op)) }

// SetReachable cuts the engine off or brings it back. Its containers run on.
func (e *Engine) SetReachable(reachable bool) { e.mem.SetReachable(reachable) }

// Restart restarts the daemon. Streams end, containers stop, and past events are forgotten.
func (e *Engine) Restart() { e.mem.Restart() }
