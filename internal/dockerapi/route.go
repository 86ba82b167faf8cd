// Package dockerapi reads the requests of Docker's clients. It sends nothing to an engine.
//
// It reads strictly, so that a request has one meaning: an unknown, repeated or miscased key is refused.
package dockerapi

import (
	"net/http"
	"regexp"
	"strings"
)

// A Route is an endpoint of Docker's API: a method and a path, as Docker's own description spells them.
type Route string

// The routes that have an equivalent in capdock.
const (
	Ping     Route = "GET /_ping"
	PingHead Route = "HEAD /_ping"
	Version  Route = "GET /version"
	Info     Route = "GET /info"
	Events   Route = "GET /events"

	List    Route = "GET /containers/json"
	Inspect Route = "GET /containers/{id}/json"
	Logs    Route = "GET /containers/{id}/logs"
	Stats   Route = "GET /containers/{id}/stats"

	Create  Route = "POST /containers/create"
	Attach  Route = "POST /containers/{id}/attach"
	Start   Route = "POST /containers/{id}/start"
	Stop    Route = "POST /containers/{id}/stop"
	Restart Route = "POST /containers/{id}/restart"
	Kill    Route = "POST /containers/{id}/kill"
	Pause   Route = "POST /containers/{id}/pause"
	Unpause Route = "POST /containers/{id}/unpause"
	Wait    Route = "POST /containers/{id}/wait"
	Remove  Route = "DELETE /containers/{id}"

	ExecCreate  Route = "POST /containers/{id}/exec"
	ExecStart   Route = "POST /exec/{id}/start"
	ExecInspect Route = "GET /exec/{id}/json"

	ArchiveStat Route = "HEAD /containers/{id}/archive"
	ArchiveGet  Route = "GET /containers/{id}/archive"
	ArchivePut  Route = "PUT /containers/{id}/archive"

	ImageInspect   Route = "GET /images/{name}/json"
	ImagePull      Route = "POST /images/create"
	NetworkList    Route = "GET /networks"
	NetworkInspect Route = "GET /networks/{id}"
	VolumeInspect  Route = "GET /volumes/{name}"
	PluginInspect  Route = "GET /plugins/{name}/json"
)

// routes holds every route of Docker's API, under the reason why capdock has no equivalent, if it has none.
var routes = map[string][]Route{
	"": {
		Ping, PingHead, Version, Info, Events, List, Inspect, Logs, Stats, Create, Attach, Start, Stop, Restart, Kill, Pause, Unpause,
		Wait, Remove, ExecCreate, ExecStart, ExecInspect, ArchiveStat, ArchiveGet, ArchivePut, ImageInspect, ImagePull,
		NetworkList, NetworkInspect, VolumeInspect, PluginInspect,
	},
	"it would show command lines, which often hold secrets; declare a command that runs ps": {"GET /containers/{id}/top"},
	"it reads a container's whole file system; declare a root, and copy from that": {
		"GET /containers/{id}/changes", "GET /containers/{id}/export", "POST /commit",
	},
	"there are no terminals; leave out -t":                                   {"POST /containers/{id}/resize", "POST /exec/{id}/resize", "GET /containers/{id}/attach/ws"},
	"a container stays as its profile made it; remove it and create another": {"POST /containers/{id}/update"},
	"grants go by names, so a rename could bring a container under one":      {"POST /containers/{id}/rename"},
	"it reaches all that is on the node; list the containers and remove each": {
		"POST /containers/prune", "POST /images/prune", "POST /volumes/prune", "POST /networks/prune", "POST /build/prune", "GET /system/df",
	},
	"a build runs whatever its caller sends; build elsewhere, and have a profile pull the image": {
		"POST /build", "POST /build/cancel", "POST /session", "POST /grpc",
	},
	"images are the operator's; a profile names its image, and may pull it": {
		"GET /images/json", "GET /images/search", "GET /images/get", "POST /images/load", "GET /images/{name}/attestations",
		"GET /images/{name}/history", "GET /images/{name}/get", "POST /images/{name}/push", "POST /images/{name}/tag",
		"DELETE /images/{name}", "GET /distribution/{name}/json", "POST /auth",
	},
	"a profile makes the volumes that it declares, and removing a container can remove those that it owns": {
		"GET /volumes", "POST /volumes/create", "PUT /volumes/{name}", "DELETE /volumes/{name}",
	},
	"a profile makes and joins the networks that it declares": {
		"POST /networks/create", "DELETE /networks/{id}", "POST /networks/{id}/connect", "POST /networks/{id}/disconnect",
	},
	"plugins run on the host": {
		"GET /plugins", "GET /plugins/privileges", "POST /plugins/pull", "POST /plugins/create", "DELETE /plugins/{name}",
		"POST /plugins/{name}/enable", "POST /plugins/{name}/disable", "POST /plugins/{name}/upgrade", "POST /plugins/{name}/push",
		"POST /plugins/{name}/set",
	},
	"capdock does not do Swarm": {
		"GET /swarm", "POST /swarm/init", "POST /swarm/join", "POST /swarm/leave", "POST /swarm/update", "GET /swarm/unlockkey", "POST /swarm/unlock",
		"GET /nodes", "GET /nodes/{id}", "DELETE /nodes/{id}", "POST /nodes/{id}/update",
		"GET /services", "POST /services/create", "GET /services/{id}", "DELETE /services/{id}", "POST /services/{id}/update", "GET /services/{id}/logs",
		"GET /tasks", "GET /tasks/{id}", "GET /tasks/{id}/logs",
		"GET /secrets", "POST /secrets/create", "GET /secrets/{id}", "DELETE /secrets/{id}", "POST /secrets/{id}/update",
		"GET /configs", "POST /configs/create", "GET /configs/{id}", "DELETE /configs/{id}", "POST /configs/{id}/update",
	},
}

// An Endpoint is what a request's method and path ask for.
type Endpoint struct {
	Route Route

	// Name is the container, exec, image or network in the path.
	Name string

	// Version is the API version in the path, such as 1.41. Some clients send none.
	Version string

	// Unsupported says why capdock has no equivalent, and what to do instead. It is empty if there is one.
	Unsupported string
}

var versioned = regexp.MustCompile(`^/v(\d{1,2}\.\d{1,3})/`)

// Find returns a request's endpoint, or false if Docker's API has no such route.
func Find(r *http.Request) (found Endpoint, ok bool) {
	path, version := r.URL.Path, ""
	if match := versioned.FindStringSubmatch(path); match != nil {
		path, version = path[len(match[0])-1:], match[1]
	}
	asked := r.Method + " " + strings.TrimSuffix(path, "/")
	for why, group := range routes {
		for _, route := range group {
			// No two routes with a name fit one request, but one with no name goes first.
			if name, fits := route.fits(asked); fits && (!ok || name == "") {
				found, ok = Endpoint{route, name, version, why}, true
			}
		}
	}
	return found, ok
}

// fits reports whether asked is a request for the route, and returns the name in it. An {id} is one part of a path,
// and a {name}, such as an image's, may be several.
func (route Route) fits(asked string) (name string, ok bool) {
	before, rest, named := strings.Cut(string(route), "{")
	if !named {
		return "", asked == before
	}
	slot, after, _ := strings.Cut(rest, "}")
	if name, ok = strings.CutPrefix(asked, before); ok {
		name, ok = strings.CutSuffix(name, after)
	}
	return name, ok && name != "" && (slot == "name" || !strings.Contains(name, "/"))
}
