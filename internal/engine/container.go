package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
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

	// These come only from an inspect.
	tty         bool
	stopTimeout time.Duration
	host        *container.HostConfig
	networks    []string
	mounts      []container.MountPoint
}

// RemovesItself reports whether the daemon removes the container as soon as it stops.
func (c *Container) RemovesItself() bool { return c.host != nil && c.host.AutoRemove }

// A Bystander is the error for a reference that only some other container answered to, by the start
// of its ID or by a name that looks like an ID. It matches [ErrNoContainer]. Container is nil if
// several answered.
type Bystander struct{ Container *Container }

func (*Bystander) Error() string { return ErrNoContainer.Error() }

func (*Bystander) Unwrap() error { return ErrNoContainer }

// Inspect looks up a container by its exact name or its full ID.
func (e *Engine) Inspect(ctx context.Context, reference string) (*Container, error) {
	c, err := e.inspect(ctx, reference)
	if refusal, ok := errors.AsType[*Refusal](err); ok && strings.Contains(strings.ToLower(refusal.Message), "multiple ids found") {
		return nil, &Bystander{} // the daemon tries IDs only once it has found no such name
	}
	if err != nil {
		return nil, err
	}
	if byID := names.IsID(reference); byID && c.ID != reference || !byID && c.Name != reference {
		return nil, &Bystander{c}
	}
	return c, nil
}

func (e *Engine) inspect(ctx context.Context, reference string) (*Container, error) {
	if !names.Valid(reference) {
		return nil, fmt.Errorf("%.80q is no container name or ID", reference)
	}
	result, err := ask(ctx, e, func(ctx context.Context) (client.ContainerInspectResult, error) {
		return e.docker.ContainerInspect(ctx, reference, client.ContainerInspectOptions{})
	})
	if err != nil {
		return nil, err
	}
	found := &result.Container
	if !names.IsID(found.ID) || found.State == nil || found.Config == nil || found.HostConfig == nil {
		return nil, errors.New("the daemon's description of the container is incomplete")
	}
	c := &Container{
		ID: found.ID, Name: strings.TrimPrefix(found.Name, "/"), Image: found.Config.Image, ImageID: found.Image,
		Labels: known(found.Config.Labels), State: string(found.State.Status),
		Created: parseTime(found.Created), Started: parseTime(found.State.StartedAt), Finished: parseTime(found.State.FinishedAt),
		ExitCode: found.State.ExitCode, OOMKilled: found.State.OOMKilled,
		tty: found.Config.Tty, host: found.HostConfig, mounts: found.Mounts,
	}
	if seconds := found.Config.StopTimeout; seconds != nil {
		if c.stopTimeout = time.Duration(*seconds) * time.Second; *seconds < 0 {
			c.stopTimeout = 24 * time.Hour // the daemon waits for ever
		}
	}
	if found.State.Health != nil {
		c.Health = health(found.State.Health.Status)
	}
	if found.NetworkSettings != nil {
		c.Addresses = addresses(found.NetworkSettings.Networks)
		c.networks = slices.Collect(maps.Keys(found.NetworkSettings.Networks))
	}
	return c, nil
}

// List returns every container that has the labels, stopped ones included, in one request.
func (e *Engine) List(ctx context.Context, labels map[string]string) ([]Container, error) {
	result, err := ask(ctx, e, func(ctx context.Context) (client.ContainerListResult, error) {
		return e.docker.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: labelFilters(labels)})
	})
	if err != nil {
		return nil, err
	}
	containers := make([]Container, len(result.Items))
	for i := range result.Items {
		containers[i] = summarize(&result.Items[i])
	}
	return containers, nil
}

func summarize(s *container.Summary) Container {
	c := Container{ID: s.ID, ImageID: s.ImageID, Labels: known(s.Labels), State: string(s.State), Created: time.Unix(s.Created, 0).UTC()}
	for _, name := range s.Names {
		// The others are aliases of the form /parent/link.
		if name = strings.TrimPrefix(name, "/"); !strings.Contains(name, "/") {
			c.Name = name
		}
	}
	// Once a tag has moved, a list gives the image's ID in its place, and the tag is unknown.
	if s.Image != s.ImageID {
		c.Image = s.Image
	}
	// Before API 1.52, health is only in the status line.
	switch {
	case strings.HasSuffix(s.Status, "(healthy)"):
		c.Health = string(container.Healthy)
	case strings.HasSuffix(s.Status, "(unhealthy)"):
		c.Health = string(container.Unhealthy)
	case strings.HasSuffix(s.Status, "(health: starting)"):
		c.Health = string(container.Starting)
	}
	if s.NetworkSettings != nil {
		c.Addresses = addresses(s.NetworkSettings.Networks)
	}
	return c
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

func health(status container.HealthStatus) string {
	if status == container.NoHealthcheck {
		return ""
	}
	return string(status)
}

func addresses(endpoints map[string]*network.EndpointSettings) (byNetwork map[string]netip.Addr) {
	for name, endpoint := range endpoints {
		if endpoint == nil {
			continue
		}
		addr := endpoint.IPAddress
		if !addr.IsValid() {
			addr = endpoint.GlobalIPv6Address
		}
		if addr.IsValid() {
			if byNetwork == nil {
				byNetwork = map[string]netip.Addr{}
			}
			byNetwork[name] = addr
		}
	}
	return byNetwork
}

// parseTime gives the zero time, which stands for unknown, for anything that it cannot read.
func parseTime(s string) time.Time {
	t, _ := time.Parse(time.RFC3339Nano, s)
	return t
}

// Networked reports whether the container is on a network from which it can get an address.
func (c *Container) Networked() bool {
	return slices.ContainsFunc(c.networks, func(name string) bool { return name != "none" && name != "host" })
}
