package fakeengine

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/container"
)

// A Request is one that reached the engine, whatever came of it. Its slices and maps are read-only.
type Request struct {
	Op     Op
	Method string // empty in what the shim was asked to do
	Path   string // without the version prefix; or the absolute path of a file that the shim changes
	Query  url.Values
	Body   []byte
	Ref    string // the container, exec, image, volume or network in the path, as it was sent

	// The container that the request meant on arrival, if any. A create has only the name.
	Container, ContainerID string

	// What an exec's create and start ask to run, as it was sent.
	Argv, Env []string
	User, Dir string

	// Login is the USER:PASSWORD that came with a pull. Its Ref is the image, named in full.
	Login string
}

// Changing reports whether the request asks for a change, even one that was refused or not needed.
// Starting the shim is none, and of the shim's file calls only those that do change a file are seen.
func (r Request) Changing() bool {
	return r.Method != http.MethodGet && r.Method != http.MethodHead && r.Op != OpWait && r.Op != OpAttach && r.Op != OpShim
}

// String describes the request, as in "stop bench-7". It leaves out the environment and the body.
func (r Request) String() string {
	switch {
	case r.Op == OpUnknown:
		return r.Method + " " + r.Path
	case r.Op == OpWriteFile || r.Op == OpDeleteFile:
		return fmt.Sprintf("%s %s %q", r.Op, r.Container, r.Path)
	case r.Argv != nil:
		return fmt.Sprintf("%s %s %q", r.Op, r.Container, r.Argv)
	case r.Container != "":
		return string(r.Op) + " " + r.Container
	}
	return strings.TrimSpace(string(r.Op) + " " + r.Ref)
}

func (e *Engine) describe(r *Request) {
	var c *instance
	var asked container.ExecCreateRequest
	switch {
	case r.Op == OpCreate:
		r.Container = r.Query.Get("name")
	case strings.HasPrefix(r.Path, "/containers/"):
		c, _ = e.lookUp(r.Ref)
		if r.Op == OpExecCreate {
			_ = json.Unmarshal(r.Body, &asked) // the handler reports a bad body
		}
	case r.Op == OpExecStart && e.execs[r.Ref] != nil:
		c, asked = e.execs[r.Ref].in, e.execs[r.Ref].asked
	case r.Op == OpExecInspect && e.execs[r.Ref] != nil:
		c = e.execs[r.Ref].in
	}
	if c != nil {
		r.Container, r.ContainerID = c.name, c.id
	}
	r.Argv, r.Env, r.User, r.Dir = asked.Cmd, asked.Env, asked.User, asked.WorkingDir
	if e.isShim(asked.Cmd) {
		r.Op = OpShim
	}
}

// arrive completes a request under the lock, records it and runs its hooks. It returns the failure
// that is planned for it, if any.
func (e *Engine) arrive(r *Request, describe func(*Request)) fault {
	e.mu.Lock()
	describe(r)
	e.requests = append(e.requests, *r)
	hooks, planned := e.takeFaults(r.Op)
	e.mu.Unlock()
	for _, hook := range hooks {
		hook(*r)
	}
	return planned
}

// Requests returns the requests so far, in order of arrival, pings included.
func (e *Engine) Requests() []Request {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.requests)
}

// Changes returns the requests so far that are [Request.Changing].
func (e *Engine) Changes() []Request {
	e.mu.Lock()
	defer e.mu.Unlock()
	var changes []Request
	for _, r := range e.requests {
		if r.Changing() {
			changes = append(changes, r)
		}
	}
	return changes
}
