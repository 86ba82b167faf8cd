package engine

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/moby/moby/api/types/container"
)

// podman is the dialect of Podman's Docker-compatible service.
type podman struct{ e *Engine }

func (podman) product() (string, []string) {
	return "Podman", []string{
		"Podman's API hides some hazards. A container that no profile made counts as having them, " +
			"unless it has been started and capdock can read Podman's files on this machine.",
		"Without the shim, a program that is missing from PATH counts as one that ran and exited with 127.",
		"Health checks run only where Podman has systemd.",
		"A profile cannot choose a runtime other than Podman's default.",
		"A stop may give a die event and no stop event.",
	}
}

// podmanConflicts end the messages that Podman sends with a 500, and Docker with a 409.
var podmanConflicts = []string{
	"that name is already in use",
	"network already exists",
	"cannot be removed without force: container state improper",
	"can only create exec sessions on running containers: container state improper",
}

func (podman) translateRefusal(r *Refusal) {
	conflict := slices.ContainsFunc(podmanConflicts, func(ending string) bool { return strings.HasSuffix(r.Message, ending) })
	if r.Status == http.StatusInternalServerError && conflict {
		r.Status = http.StatusConflict
	}
}

func (podman) translateContainer(c *Container) {
	switch c.State {
	case "configured", "initialized":
		c.State = "created"
	case "stopping":
		c.State = "running"
	case "stopped":
		c.State = "exited"
	}
	c.origin = readOrigin(c)
	delete(c.Labels, originLabel)
}

// completeList asks for each verdict in turn, since a list can filter by health and does not show it.
func (p podman) completeList(ctx context.Context, labels map[string]string, listed []Container) error {
	if !slices.ContainsFunc(listed, func(c Container) bool { return c.State == "running" }) {
		return nil
	}
	health := map[string]container.HealthStatus{}
	for _, verdict := range []container.HealthStatus{container.Starting, container.Healthy, container.Unhealthy} {
		var found []struct{ ID string }
		if err := p.e.get(ctx, "/containers/json?"+filterQuery(labelFilters(labels).Add("health", string(verdict))), &found); err != nil {
			return err
		}
		for _, c := range found {
			health[c.ID] = verdict
		}
	}
	for i := range listed {
		listed[i].Health = string(health[listed[i].ID])
	}
	return nil
}

// extract has to say that owners are kept. Docker's client leaves that out, and Podman then gives
// the files to the container's user, who could read and replace the shim.
func (p podman) extract(ctx context.Context, id, folder string, archive io.Reader) error {
	query := url.Values{"path": {folder}, "copyUIDGID": {"false"}, "noOverwriteDirNonDir": {"true"}}
	_, err := p.e.call(ctx, 0, func(ctx context.Context) error {
		return p.e.roundTrip(ctx, http.MethodPut, "/containers/"+id+"/archive?"+query.Encode(), archive, func(io.Reader) error { return nil })
	})
	return err
}

// restartGrace always names one, since Podman takes none for zero, and kills at once.
func (podman) restartGrace(c *Container, grace *time.Duration) *time.Duration {
	if grace == nil {
		return &c.stopTimeout
	}
	return grace
}

// A podmanDescription is the part of a container that only Podman's own API shows.
type podmanDescription struct {
	Rootfs, OCIRuntime, OCIConfigPath, StaticDir string

	Mounts []struct {
		Type, Source string
		Options      []string
	}
}

func (p podman) describe(ctx context.Context, c *Container) (found podmanDescription, err error) {
	err = p.e.get(ctx, podmanAPI+"/containers/"+c.ID+"/json", &found)
	return found, err
}

// podmanAPI begins the paths of Podman's own API, in the oldest version that Podman 4 and 5 serve.
const podmanAPI = "/v4.0.0/libpod"

func (podman) cutsFollowedLogs() bool { return true }
