package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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

	// These come only from an inspect.
	tty         bool
	env         func() []string // a function, so that no verb of fmt can show its secrets
	stopTimeout time.Duration
	host        *container.HostConfig
	networks    []string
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
	result, err := ask(ctx, e, e.docker.ContainerInspect, reference, client.ContainerInspectOptions{})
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
	env := found.Config.Env
	c.env = func() []string { return env }
	if seconds := found.Config.StopTimeout; seconds != nil {
		if c.stopTimeout = time.Duration(*seconds) * time.Second; *seconds < 0 {
			c.stopTimeout = 24 * time.Hour // the daemon waits for ever
		}
	}
	if found.State.Health != nil {
		c.Health = health(found.State.Health.Status)
	}
	if found.NetworkSettings != nil {
		for name, endpoint := range found.NetworkSettings.Networks {
			if c.networks = append(c.networks, name); endpoint != nil {
				c.addAddress(name, endpoint.IPAddress, endpoint.GlobalIPv6Address)
			}
		}
	}
	return c, nil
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

func (c *Container) addAddress(network string, v4, v6 netip.Addr) {
	if addr := cmp.Or(v4, v6); addr.IsValid() {
		if c.Addresses == nil {
			c.Addresses = map[string]netip.Addr{}
		}
		c.Addresses[network] = addr
	}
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
