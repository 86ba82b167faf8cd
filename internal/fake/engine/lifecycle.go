package fakeengine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/netip"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"

	fakeshim "github.com/capdock/capdock/internal/fake/shim"
)

func noContent() reply { return reply{status: http.StatusNoContent} }

func badRequest(err error) reply { return refusal(http.StatusBadRequest, "%v", err) }

func badName(err error) reply {
	if errors.Is(err, errNameTaken) {
		return refusal(http.StatusConflict, "Conflict: %v", err)
	}
	return badRequest(err)
}

func (e *Engine) createContainer(r Request) reply {
	var asked struct {
		container.Config
		HostConfig       container.HostConfig
		NetworkingConfig network.NetworkingConfig
	}
	if err := json.Unmarshal(r.Body, &asked); err != nil {
		return badRequest(err)
	}
	image, ok := e.findImage(asked.Image)
	if !ok {
		return noImage(asked.Image)
	}
	c := &instance{id: newID(), state: Created, config: asked.Config, host: asked.HostConfig, files: fakeshim.NewFS()}
	c.name = cmp.Or(strings.TrimPrefix(r.Query.Get("name"), "/"), "unnamed_"+c.id[:8])
	if err := e.checkName(c.name); err != nil {
		return badName(err)
	}
	for _, from := range c.host.VolumesFrom {
		ref, _, _ := strings.Cut(from, ":")
		if source, _ := e.lookUp(ref); source == nil {
			return refusal(http.StatusBadRequest, "No such container: %s", ref)
		}
	}
	for name, endpoint := range asked.NetworkingConfig.EndpointsConfig {
		c.join(name, netip.Addr{})
		c.noteAliases(name, endpoint)
	}
	if check := c.config.Healthcheck; check != nil && len(check.Test) > 0 && check.Test[0] != "NONE" {
		c.health = Healthy
	}
	e.register(c, image)
	e.publish(c, "create")
	return jsonReply(http.StatusCreated, container.CreateResponse{ID: c.id, Warnings: []string{}})
}

func (e *Engine) startContainer(c *instance, _ Request) reply {
	switch c.state {
	case Paused:
		return refusal(http.StatusConflict, "cannot start a paused container, try unpause instead")
	case Running:
		return reply{status: http.StatusNotModified}
	}
	for name := range c.networks {
		if _, missing := e.findNetwork(name); missing.refused() {
			return missing
		}
	}
	e.start(c)
	return noContent()
}

func (e *Engine) stopContainer(c *instance, _ Request) reply {
	if !c.running() {
		return reply{status: http.StatusNotModified}
	}
	e.terminate(c)
	e.autoRemove(c)
	return noContent()
}

func (e *Engine) restartContainer(c *instance, r Request) reply {
	if c.running() {
		e.terminate(c)
	}
	out := e.startContainer(c, r)
	if !out.refused() {
		e.publish(c, "restart")
	}
	return out
}

func notRunning(c *instance) reply {
	return refusal(http.StatusConflict, "Container %s is not running", c.id)
}

func (e *Engine) renameContainer(c *instance, r Request) reply {
	if err := e.rename(c, strings.TrimPrefix(r.Query.Get("name"), "/")); err != nil {
		return badName(err)
	}
	return noContent()
}

func (e *Engine) removeContainer(c *instance, r Request) reply {
	if c.running() && !r.flag("force") {
		return refusal(http.StatusConflict,
			"You cannot remove a %s container %s. Stop the container before attempting removal or force remove", c.state, c.id)
	}
	e.remove(c, r.flag("v"))
	return noContent()
}

func (e *Engine) waitContainer(c *instance, r Request) reply {
	exits, wasRunning := c.exits, c.running()
	var done func() bool
	switch condition := r.Query.Get("condition"); condition {
	case "", "not-running":
		done = func() bool { return !wasRunning || c.exits > exits }
	case "next-exit":
		done = func() bool { return c.removed || c.exits > exits }
	case "removed":
		done = func() bool { return c.removed }
	default:
		return refusal(http.StatusBadRequest, "invalid condition: %q", condition)
	}
	return reply{stream: func(ctx context.Context, w io.Writer) {
		e.mu.Lock()
		ended := e.await(ctx, done)
		result := container.WaitResponse{StatusCode: int64(c.exitCode)}
		e.mu.Unlock()
		if ended {
			_ = json.NewEncoder(w).Encode(result) // the client has gone
		}
	}}
}
