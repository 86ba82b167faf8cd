package fakeengine

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/docker/go-units"
	"github.com/moby/moby/api/types/container"
)

// defaultRetries is how many checks must fail before Docker calls a container unhealthy.
const defaultRetries = 3

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

func (e *Engine) inspectContainer(c *instance, _ Request) reply {
	state := &container.State{
		Status: container.ContainerState(c.state), Running: c.running(), Paused: c.state == Paused,
		ExitCode: c.exitCode, OOMKilled: c.oomKilled, StartedAt: formatTime(c.started), FinishedAt: formatTime(c.finished),
	}
	if c.running() {
		state.Pid = livePID
	}
	if c.health != "" && c.state != Created {
		state.Health = &container.Health{Status: container.HealthStatus(c.health)}
		if c.health == Unhealthy {
			state.Health.FailingStreak = defaultRetries
		}
		if !c.running() {
			state.Health.Status = container.Unhealthy
		}
	}
	out := container.InspectResponse{
		ID: c.id, Name: "/" + c.name, Created: formatTime(c.created), Image: c.image.ID, State: state,
		Config: &c.config, HostConfig: &c.host, Mounts: c.mounts,
		NetworkSettings: &container.NetworkSettings{Networks: e.attachments(c), Ports: c.ports()},
	}
	if argv := c.argv(); len(argv) > 0 {
		out.Path, out.Args = argv[0], argv[1:]
	}
	return jsonReply(http.StatusOK, &out)
}

func (e *Engine) listContainers(r Request) reply {
	f, err := r.filters("label", "name", "id", "status")
	if err != nil {
		return badRequest(err)
	}
	newestFirst := func(a, b *instance) int { return cmp.Or(b.created.Compare(a.created), b.order-a.order) }
	all, now := r.flag("all") || len(f["status"]) > 0, e.config.Now()
	list := []container.Summary{}
	for _, c := range slices.SortedFunc(maps.Values(e.byID), newestFirst) {
		if (all || c.running()) && c.passes(f) {
			list = append(list, e.summary(c, now))
		}
	}
	return jsonReply(http.StatusOK, list)
}

func (c *instance) passes(f filters) bool {
	return f.admitLabels(c.config.Labels) &&
		f.admit("status", func(state string) bool { return State(state) == c.state }) &&
		f.admit("id", func(prefix string) bool { return strings.HasPrefix(c.id, prefix) }) &&
		f.admit("name", func(expr string) bool {
			// As in Docker, it is not anchored, and an invalid one matches nothing.
			re, err := regexp.Compile(expr)
			return err == nil && (re.MatchString(c.name) || re.MatchString("/"+c.name))
		})
}

func (e *Engine) summary(c *instance, now time.Time) container.Summary {
	s := container.Summary{
		ID: c.id, Names: []string{"/" + c.name}, Image: c.config.Image, ImageID: c.image.ID,
		Command: strings.Join(c.argv(), " "), Created: c.created.Unix(), Labels: c.config.Labels,
		State: container.ContainerState(c.state), Status: c.status(now), Mounts: c.mounts,
		NetworkSettings: &container.NetworkSettingsSummary{Networks: e.attachments(c)}, Ports: c.listedPorts(),
	}
	for _, endpoint := range s.NetworkSettings.Networks {
		endpoint.Aliases = nil // a list leaves them out
	}
	s.HostConfig.NetworkMode = string(c.host.NetworkMode)
	return s
}

// status is the only place where a list of this API version tells a container's health.
func (c *instance) status(now time.Time) string {
	up := "Up " + units.HumanDuration(now.Sub(c.started))
	switch {
	case c.state == Created:
		return "Created"
	case c.state == Exited:
		return fmt.Sprintf("Exited (%d) %s ago", c.exitCode, units.HumanDuration(now.Sub(cmp.Or(c.finished, c.created))))
	case c.state == Paused:
		return up + " (Paused)"
	case c.health == Starting:
		return up + " (health: starting)"
	case c.health != "":
		return up + " (" + string(c.health) + ")"
	}
	return up
}
