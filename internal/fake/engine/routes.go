package fakeengine

import (
	"net/http"
	"strings"

	"github.com/capdock/capdock/internal/shim/wire"
)

// An Op is a kind of request.
type Op string

// The requests that the engine serves.
const (
	OpPing           Op = "ping"
	OpVersion        Op = "version"
	OpList           Op = "list"
	OpInspect        Op = "inspect"
	OpLogs           Op = "logs"
	OpAttach         Op = "attach"
	OpStats          Op = "stats"
	OpEvents         Op = "events"
	OpWait           Op = "wait"
	OpCreate         Op = "create"
	OpStart          Op = "start"
	OpStop           Op = "stop"
	OpRestart        Op = "restart"
	OpKill           Op = "kill"
	OpPause          Op = "pause"
	OpUnpause        Op = "unpause"
	OpRename         Op = "rename"
	OpRemove         Op = "remove"
	OpPutArchive     Op = "put-archive"
	OpExecCreate     Op = "exec-create"
	OpExecStart      Op = "exec-start"
	OpExecInspect    Op = "exec-inspect"
	OpImageInspect   Op = "image-inspect"
	OpPull           Op = "pull"
	OpVolumeCreate   Op = "volume-create"
	OpVolumeList     Op = "volume-list"
	OpVolumeInspect  Op = "volume-inspect"
	OpVolumeRemove   Op = "volume-remove"
	OpNetworkCreate  Op = "network-create"
	OpNetworkInspect Op = "network-inspect"
	OpNetworkConnect Op = "network-connect"
	OpNetworkRemove  Op = "network-remove"

	// OpShim is either of the two requests that start the engine's own shim. A command that the shim
	// runs is then an OpExecStart, and each file that it changes is one of the next two.
	OpShim       Op = "shim"
	OpWriteFile  Op = "write-file"
	OpDeleteFile Op = "delete-file"

	// OpUnknown is any other request. It is recorded, and gets a 501.
	OpUnknown Op = "unknown"
)

// A handler runs with the engine's lock held.
type handler func(Request) reply

type route struct {
	op     Op
	method string
	path   string // a * stands for the reference, which may hold slashes, as in Docker
	handle handler
}

// resolving returns a handler that finds what the path refers to, and passes it on.
func resolving[T any](find func(ref string) (T, reply), handle func(T, Request) reply) handler {
	return func(r Request) reply {
		found, missing := find(r.Ref)
		if missing.refused() {
			return missing
		}
		return handle(found, r)
	}
}

func (e *Engine) routeTable() []route {
	on := func(handle func(*instance, Request) reply) handler { return resolving(e.lookUp, handle) }
	return []route{
		{OpInspect, "GET", "/containers/*/json", on(e.inspectContainer)},
		{OpList, "GET", "/containers/json", e.listContainers},
		{OpLogs, "GET", "/containers/*/logs", on(e.containerLogs)},
		{OpAttach, "POST", "/containers/*/attach", on(e.attachContainer)},
		{OpStats, "GET", "/containers/*/stats", on(e.containerStats)},
		{OpCreate, "POST", "/containers/create", e.createContainer},
		{OpStart, "POST", "/containers/*/start", on(e.startContainer)},
		{OpStop, "POST", "/containers/*/stop", on(e.stopContainer)},
		{OpRestart, "POST", "/containers/*/restart", on(e.restartContainer)},
		{OpKill, "POST", "/containers/*/kill", on(e.killContainer)},
		{OpPause, "POST", "/containers/*/pause", on(e.pauseContainer)},
		{OpUnpause, "POST", "/containers/*/unpause", on(e.unpauseContainer)},
		{OpRename, "POST", "/containers/*/rename", on(e.renameContainer)},
		{OpWait, "POST", "/containers/*/wait", on(e.waitContainer)},
		{OpRemove, "DELETE", "/containers/*", on(e.removeContainer)},
		{OpPutArchive, "PUT", "/containers/*/archive", on(e.putArchive)},
		{OpExecCreate, "POST", "/containers/*/exec", on(e.createExec)},
		{OpExecStart, "POST", "/exec/*/start", resolving(e.findExec, e.startExec)},
		{OpExecInspect, "GET", "/exec/*/json", resolving(e.findExec, inspectExec)},
		{OpEvents, "GET", "/events", e.streamEvents},
		{OpImageInspect, "GET", "/images/*/json", e.inspectImage},
		{OpPull, "POST", "/images/create", e.pullImage},
		{OpVolumeCreate, "POST", "/volumes/create", e.createVolume},
		{OpVolumeList, "GET", "/volumes", e.listVolumes},
		{OpVolumeInspect, "GET", "/volumes/*", e.inspectVolume},
		{OpVolumeRemove, "DELETE", "/volumes/*", e.removeVolume},
		{OpNetworkCreate, "POST", "/networks/create", e.createNetwork},
		{OpNetworkInspect, "GET", "/networks/*", resolving(e.findNetwork, e.inspectNetwork)},
		{OpNetworkConnect, "POST", "/networks/*/connect", e.connectNetwork},
		{OpNetworkRemove, "DELETE", "/networks/*", resolving(e.findNetwork, e.removeNetwork)},
		{OpPing, "HEAD", "/_ping", e.ping},
		{OpPing, "GET", "/_ping", e.ping},
		{OpVersion, "GET", "/version", version},
	}
}

func (e *Engine) route(req *http.Request, body []byte) (Request, handler) {
	r := Request{Op: OpUnknown, Method: req.Method, Path: req.URL.Path, Query: req.URL.Query(), Body: body}
	if rest, ok := strings.CutPrefix(r.Path, "/v1."); ok {
		r.Path = strings.TrimLeft(rest, "0123456789")
	}
	for _, route := range e.routes {
		if route.method != r.Method {
			continue
		}
		prefix, suffix, starred := strings.Cut(route.path, "*")
		ref, begins := strings.CutPrefix(r.Path, prefix)
		ref, ends := strings.CutSuffix(ref, suffix)
		if begins && ends && starred == (ref != "") {
			if r.Op, r.Ref = route.op, ref; r.Op == OpPull {
				r.Ref, r.Login = pulledImage(r), loginOf(req.Header)
			}
			return r, route.handle
		}
	}
	return r, unmodelled
}

func unmodelled(r Request) reply {
	return refusal(http.StatusNotImplemented, "the in-memory engine does not serve %s %s", r.Method, r.Path)
}

func (e *Engine) ping(Request) reply {
	out := reply{status: http.StatusOK, body: []byte("OK"), headers: wire.SimulatedHeader + ": yes\r\n"}
	if e.config.Shim {
		out.headers += wire.BuiltInShimHeader + ": built-in\r\n"
	}
	return out
}

func version(Request) reply {
	return jsonReply(http.StatusOK, map[string]string{
		"Version": engineVersion, "ApiVersion": apiVersion, "MinAPIVersion": "1.12", "Os": "linux", "Arch": "amd64",
	})
}
