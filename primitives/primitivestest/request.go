package primitivestest

import (
	"net/url"

	fakeengine "github.com/capdock/capdock/internal/fake/engine"
)

// An Op is a kind of [Request]. Besides the constants there are "ping", "version", "exec-create",
// "exec-inspect", "shim" (which starts one), "put-archive", "image-inspect", "rename",
// "volume-" and "network-" with "create", "inspect" or "remove", "network-connect" and "unknown".
type Op string

// The requests that do a primitive's work.
const (
	OpList       Op = "list"
	OpInspect    Op = "inspect"
	OpLogs       Op = "logs"
	OpAttach     Op = "attach"
	OpStats      Op = "stats"
	OpEvents     Op = "events"
	OpCreate     Op = "create"
	OpPull       Op = "pull"
	OpStart      Op = "start"
	OpStop       Op = "stop"
	OpRestart    Op = "restart"
	OpPause      Op = "pause"
	OpUnpause    Op = "unpause"
	OpKill       Op = "kill"
	OpWait       Op = "wait"
	OpRemove     Op = "remove"
	OpExecStart  Op = "exec-start" // once for each command, with or without the shim
	OpWriteFile  Op = "write-file" // once for each file that changes
	OpDeleteFile Op = "delete-file"
)

// A Request is one that reached an [Engine], whatever came of it. Its slices and maps are read-only.
type Request struct {
	Op     Op
	Method string // empty in what the shim was asked to do
	Path   string // without the version prefix; or the absolute path of a file that changes
	Query  url.Values
	Body   []byte
	Ref    string // the container, exec, image, volume or network in the path, as it was sent

	// The container that the request meant on arrival, if any. A create has only the name.
	Container, ContainerID string

	// What a command asks to run, as it was sent.
	Argv, Env []string
	User, Dir string

	// Login is the USER:PASSWORD that came with a pull. Its Ref is the image, named in full.
	Login string
}

// Changing reports whether the request asks for a change, even one that was refused or not needed.
func (r Request) Changing() bool { return r.toEngine().Changing() }

// String describes the request, as in "stop bench-7". It leaves out the environment and the body.
func (r Request) String() string { return r.toEngine().String() }

func (r Request) toEngine() fakeengine.Request {
	return fakeengine.Request{
		Op: fakeengine.Op(r.Op), Method: r.Method, Path: r.Path, Query: r.Query, Body: r.Body, Ref: r.Ref,
		Container: r.Container, ContainerID: r.ContainerID, Argv: r.Argv, Env: r.Env, User: r.User, Dir: r.Dir, Login: r.Login,
	}
}

func requestOf(r fakeengine.Request) Request {
	return Request{
		Op: Op(r.Op), Method: r.Method, Path: r.Path, Query: r.Query, Body: r.Body, Ref: r.Ref,
		Container: r.Container, ContainerID: r.ContainerID, Argv: r.Argv, Env: r.Env, User: r.User, Dir: r.Dir, Login: r.Login,
	}
}

func hookFor(hook func(Request)) func(fakeengine.Request) {
	return func(r fakeengine.Request) { hook(requestOf(r)) }
}
