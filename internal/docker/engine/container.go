package engine

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/capdock/capdock/internal/names"
)

// A Container is what the daemon says of one container, less its environment and command line.
type Container struct {
	ID, Name, Image, ImageID   string
	Labels                     map[string]string // never nil
	State, Health              string
	Created, Started, Finished time.Time
	ExitCode                   int
	OOMKilled                  bool
	Addresses                  map[string]netip.Addr // by network
	Networks                   map[string]Attachment
	Ports                      []Port
	NetworkMode                string

	Status string // in a list only: the daemon's own words

	// ImageAliases holds the name that Podman has for a local image, if Image is not that.
	ImageAliases []string
	manifest     string // the digest of the image's manifest, if the containerd store gives it

	// These come only from an inspect.
	TTY                                     bool
	RestartPolicy, LogDriver                string
	MaxRestarts, RestartCount, FailedChecks int
	MemoryLimit                             int64
	CPULimit                                float64

	// So do these.
	env         func() []string // a function, so that no verb of fmt can show its secrets
	user        string
	stopTimeout time.Duration
	host        *hostSettings
	networks    []string
	healthTest  []string
	origin      *origin // only on Podman
	mounts      []container.MountPoint
}

// RemovesItself reports whether the daemon removes the container as soon as it stops.
func (c *Container) RemovesItself() bool { return c.host != nil && c.host.AutoRemove }

// ErrBystander is for a reference that only some other container answered to, by the start of its
// ID or by a name that looks like an ID. It reads as [ErrNoContainer], and matches it.
var ErrBystander = fmt.Errorf("%w", ErrNoContainer)

// Inspect looks up a container by its exact name or its full ID.
func (e *Engine) Inspect(ctx context.Context, reference string) (*Container, error) {
	c, err := e.inspect(ctx, reference)
	if refusal, ok := errors.AsType[*Refusal](err); ok && strings.Contains(strings.ToLower(refusal.Message), "multiple ids found") {
		return nil, ErrBystander // the daemon tries IDs only once it has found no such name
	}
	if err != nil {
		return nil, err
	}
	if byID := names.IsID(reference); byID && c.ID != reference || !byID && c.Name != reference {
		return nil, ErrBystander
	}
	return c, nil
}

func (e *Engine) inspect(ctx context.Context, reference string) (*Container, error) {
	if !names.Valid(reference) {
		return nil, fmt.Errorf("%.80q is no container name or ID", reference)
	}
	var found description
	err := e.get(ctx, "/containers/"+reference+"/json", &found)
	if exitedMeanwhile(err) {
		err = e.get(ctx, "/containers/"+reference+"/json", &found)
	}
	if err != nil {
		return nil, removedMeanwhile(err)
	}
	if !names.IsID(found.ID) || found.State == nil || found.Config == nil || found.HostConfig == nil {
		return nil, errors.New("the daemon's description of the container is incomplete")
	}
	c := found.container()
	e.nameImage(c)
	e.dialect().translateContainer(c)
	return c, nil
}

// exitedMeanwhile recognises the 500 that Podman gives if a container's program exits while it is inspected.
func exitedMeanwhile(err error) bool {
	return hasStatus(err, http.StatusInternalServerError) && strings.Contains(err.Error(), "/cgroup: no such process")
}

// removedMeanwhile reads the 500 that Podman gives if a container is removed while it is inspected.
func removedMeanwhile(err error) error {
	if text := err.Error(); hasStatus(err, http.StatusInternalServerError) &&
		(strings.Contains(text, "does not exist in database: no such container") || strings.Contains(text, "container has already been removed")) {
		return ErrNoContainer
	}
	return err
}

func labelFilters(labels map[string]string) client.Filters {
	filters := client.Filters{}
	for key, value := range labels {
		filters.Add("label", key+"="+value)
	}
	return filters
}

// known tells "has no labels" from "its labels are not known".
func known(labels map[string]string) map[string]string {
	if labels == nil {
		return map[string]string{}
	}
	return labels
}

// Networked reports whether the container is on a network from which it can get an address.
func (c *Container) Networked() bool {
	return slices.ContainsFunc(c.networks, func(name string) bool { return name != "none" && name != "host" })
}
