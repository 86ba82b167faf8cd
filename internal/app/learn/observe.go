package learn

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/moby/moby/api/types/container"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/docker/engine"
	"github.com/capdock/capdock/internal/dockerapi"
	"github.com/capdock/capdock/internal/names"
	"github.com/capdock/capdock/internal/verbs"
)

// plainVerbs holds the routes that need a verb on one container, and no entry of the catalog.
var plainVerbs = map[dockerapi.Route]capability.Verb{
	dockerapi.Inspect: capability.Inspect, dockerapi.Wait: capability.Inspect, dockerapi.Stats: capability.Stats,
	dockerapi.Logs: capability.Logs, dockerapi.Attach: capability.Logs,
	dockerapi.Start: capability.Start, dockerapi.Stop: capability.Stop, dockerapi.Restart: capability.Restart,
	dockerapi.Kill: capability.Kill, dockerapi.Pause: capability.Pause, dockerapi.Unpause: capability.Pause, dockerapi.Remove: capability.Remove,
}

// remedies are for the calls that programs make most, of those that have no equivalent.
var remedies = map[dockerapi.Route]string{
	"POST /networks/create":  "\nLeave this call out. The draft's profile makes the network.",
	"DELETE /networks/{id}":  "\nLeave this call out. The network stays, for the next container.",
	"POST /volumes/create":   "\nLeave this call out. The draft's profile makes the volume.",
	"DELETE /volumes/{name}": "\nLeave this call out. Give the profile's volume owned: true, and remove the container with its volumes, as rm -v does.",
}

// An observation follows one request.
type observation struct {
	*proxy
	request  *http.Request
	endpoint dockerapi.Endpoint
	body     []byte
	refused  bool
	call     *call // the exec that it creates or starts
	began    time.Time
}

func isDenial(err error) bool { return errors.Is(err, enforce.ErrDenied) }

// copy returns the request with a body of its own.
func (o *observation) copy() *http.Request {
	r := o.request.Clone(o.request.Context())
	r.Body = io.NopCloser(bytes.NewReader(o.body))
	return r
}

func (o *observation) parameter(key string) string { return dockerapi.ReadQuery(o.request).String(key) }

// begin looks at a request before the engine has it, while a container that it removes can still be asked for its name.
func (o *observation) begin() {
	var known bool
	o.began = time.Now()
	if o.endpoint, known = dockerapi.Find(o.request); !known {
		o.seen.note(NoEquivalent, "a request that is not part of Docker's API")
		return
	}
	route := o.endpoint.Route
	if route == dockerapi.Create || route == dockerapi.ExecCreate || route == dockerapi.ExecStart {
		o.body = peek(&o.request.Body)
	}
	if reason := gatewayRefusal(o.copy()); reason != nil {
		o.refused = true
		o.rememberPasswords()
		o.seen.note(NoEquivalent, fmt.Sprintf("%s: %s", route, cmp.Or(o.endpoint.Unsupported, reason.Error()))+remedies[route])
		return
	}
	if verb, plain := plainVerbs[route]; plain {
		o.use(use{verb: verb})
	}
	switch route {
	case dockerapi.Kill:
		o.seen.signal(names.Signal(cmp.Or(o.parameter("signal"), "KILL")))
	case dockerapi.List:
		o.seen.watch(capability.List, o.labelFilter())
	case dockerapi.Events:
		o.seen.watch(capability.Events, o.labelFilter())
	case dockerapi.ExecCreate:
		var body dockerapi.Exec
		_ = dockerapi.ReadBody(o.copy(), &body) // the gateway has read it
		o.call = o.seen.call(&call{Verb: capability.Exec, Request: bound.Request{Cmd: body.Cmd, User: body.User, Dir: body.WorkingDir, Env: body.Env}})
		o.use(use{verb: capability.Exec, call: o.call})
	case dockerapi.ExecStart:
		var body container.ExecStartRequest
		_ = dockerapi.ReadBody(o.copy(), &body) // likewise
		o.call = o.seen.started(o.endpoint.Name, body.Detach)
	case dockerapi.ArchivePut:
		o.use(use{verb: capability.FileWrite, folder: path.Join("/", o.parameter("path"))})
	}
}

// rememberPasswords looks for them in a body that the gateway would refuse, since other calls may hold them too.
func (o *observation) rememberPasswords() {
	var body struct{ Cmd, Env []string }
	_ = json.Unmarshal(o.body, &body) // what it can read will do
	o.seen.update(func() { o.seen.scrub(&call{Request: bound.Request{Cmd: body.Cmd, Env: body.Env}}) })
}

// labelFilter returns the labels, with values, that a list or a stream of events asks for.
func (o *observation) labelFilter() map[string]string {
	labels := map[string]string{}
	for _, label := range dockerapi.ReadQuery(o.request).Filters("label")["label"] {
		if name, value, valued := strings.Cut(label, "="); valued && name != "" {
			labels[name] = value
		}
	}
	return labels
}

// replied looks at a reply before the program has it, and so before the program can use what it names.
func (o *observation) replied(reply *http.Response) {
	found := reply.StatusCode == http.StatusOK
	switch route := o.endpoint.Route; {
	case route == dockerapi.Create:
		o.created(reply)
	case o.refused:
	case route == dockerapi.ExecCreate:
		o.seen.planned(idIn(reply), o.call)
	case route == dockerapi.ExecStart && o.call != nil:
		watchInput(reply, func() { o.seen.update(func() { o.call.fed = true }) })
	case route == dockerapi.ArchiveStat, route == dockerapi.ArchiveGet:
		folder := path.Join("/", o.parameter("path"))
		if !namesFolder(reply) {
			folder = path.Dir(folder)
		}
		o.use(use{verb: capability.FileRead, folder: folder})
	case route == dockerapi.NetworkList, route == dockerapi.NetworkInspect && found:
		o.seen.update(func() { o.seen.watched[capability.List] = true })
	case route == dockerapi.VolumeInspect && found:
		o.seen.note(NoEquivalent, string(route)+": the gateway shows no volumes, and answers 404 even for one that exists")
	case route == dockerapi.ImageInspect && found:
		o.seen.image(o.endpoint.Name, false)
	case route == dockerapi.ImagePull:
		o.seen.image(dockerapi.PulledImage(dockerapi.ReadQuery(o.request)), true)
	}
}

func (o *observation) end() {
	if o.endpoint.Route == dockerapi.ExecStart && o.call != nil {
		o.seen.update(func() { o.call.longest = max(o.call.longest, time.Since(o.began)) })
	}
}

func idIn(reply *http.Response) string {
	var made struct{ ID string }
	_ = json.Unmarshal(peek(&reply.Body), &made) // an error has no ID
	return made.ID
}

func namesFolder(reply *http.Response) bool {
	var stat container.PathStat
	data, err := base64.StdEncoding.DecodeString(reply.Header.Get("X-Docker-Container-Path-Stat"))
	return err == nil && json.Unmarshal(data, &stat) == nil && stat.Mode.IsDir()
}

// created notes a create that worked, or that only found its name taken.
func (o *observation) created(reply *http.Response) {
	id, name := idIn(reply), strings.TrimPrefix(o.parameter("name"), "/")
	if id == "" && reply.StatusCode != http.StatusConflict || name != "" && !names.Valid(name) {
		return
	}
	u := use{verb: capability.Create}
	if made, err := o.engine.Inspect(o.request.Context(), id); err == nil {
		u.hazards = o.hazards(made, "creates "+quote(cmp.Or(family(name), "a container with no name")))
	}
	if request, err := dockerapi.ReadCreate(o.copy()); err == nil && !o.refused {
		u.call = o.seen.call(&call{Verb: capability.Create, Request: bound.Request(request), ImageUser: o.imageUser(request.Image)})
	}
	o.seen.create(id, name, u)
}

// imageUser returns the user that an image runs as, or "" for root.
func (o *observation) imageUser(image string) string {
	request := &http.Request{URL: &url.URL{Scheme: "http", Host: engineHost, Path: "/images/" + image + "/json"}, Header: http.Header{}}
	reply, err := o.transport.RoundTrip(request.WithContext(o.request.Context()))
	if err != nil {
		return ""
	}
	defer reply.Body.Close()
	var found struct{ Config struct{ User string } }
	_ = json.NewDecoder(reply.Body).Decode(&found) // an error names no user
	return found.Config.User
}

// use notes what the request needs on the container in its path.
func (o *observation) use(u use) {
	ctx, reference := o.request.Context(), strings.TrimPrefix(o.endpoint.Name, "/")
	c, err := o.engine.Inspect(ctx, reference)
	if errors.Is(err, engine.ErrBystander) {
		if len(reference) < names.ShortIDLen {
			o.seen.note(ToChange, fmt.Sprintf("It names a container by a few digits of its ID. The gateway needs at least %d.", names.ShortIDLen))
		}
		id, _ := o.engine.FullID(ctx, reference) // with none, the next call fails
		c, err = o.engine.Inspect(ctx, id)
	}
	switch {
	case err == nil:
		if !verbs.Of(u.verb).StaysOutside {
			u.hazards = o.hazards(c, "reaches into "+quote(family(c.Name)))
		}
		o.seen.use(c, u, o.endpoint.Route == dockerapi.Inspect && c.Name != reference)
	case names.Valid(reference) && !names.IsID(reference):
		o.seen.useAbsent(reference, u)
	}
}

// hazards reports each way in which a container can reach its host, and returns their names.
func (o *observation) hazards(c *engine.Container, act string) hazardSet {
	found, err := o.engine.Hazards(o.request.Context(), c)
	if err != nil {
		o.seen.note(Dangerous, fmt.Sprintf("It %s, whose hazards could not be read.", act))
	}
	for _, f := range found {
		o.seen.note(Dangerous, fmt.Sprintf("It %s, which has the hazard %s.\n%s", act, f.Hazard, warning(f)))
	}
	return hazardsOf(found)
}
