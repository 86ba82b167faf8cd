package gateway

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"

	"github.com/capdock/capdock/primitives"
)

// The replies are built here, field by field. Lists and maps that are withheld are empty and not null, as clients expect.

func summaryOf(c *primitives.Container) container.Summary {
	s := container.Summary{
		ID: c.ID, Names: []string{"/" + c.Name}, Image: cmp.Or(c.Image, c.ImageID), ImageID: c.ImageID, Created: c.Created.Unix(),
		Labels: labelsOf(c), State: container.ContainerState(c.State), Status: c.Status,
		Ports: []container.PortSummary{}, Mounts: []container.MountPoint{},
		NetworkSettings: &container.NetworkSettingsSummary{Networks: endpointsOf(c)},
	}
	s.HostConfig.NetworkMode = c.NetworkMode
	for _, p := range c.Ports {
		s.Ports = append(s.Ports, container.PortSummary{IP: p.Host.Addr(), PrivatePort: p.Number, PublicPort: p.Host.Port(), Type: p.Protocol})
	}
	return s
}

// A description also has the address on the default network where older clients read it.
type description struct {
	container.InspectResponse
	NetworkSettings struct {
		*container.NetworkSettings
		IPAddress netip.Addr
	}
}

func descriptionOf(c *primitives.Container) description {
	d := container.InspectResponse{
		ID: c.ID, Name: "/" + c.Name, Created: stamp(c.Created), Image: c.ImageID, RestartCount: c.RestartCount, Platform: "linux",
		Args: []string{}, Mounts: []container.MountPoint{}, State: stateOf(c),
		Config: &container.Config{Image: c.Image, Labels: labelsOf(c), Tty: c.TTY, Env: []string{}},
		HostConfig: &container.HostConfig{
			NetworkMode: container.NetworkMode(c.NetworkMode), AutoRemove: c.AutoRemove,
			LogConfig:     container.LogConfig{Type: c.LogDriver, Config: map[string]string{}},
			RestartPolicy: container.RestartPolicy{Name: container.RestartPolicyMode(c.RestartPolicy), MaximumRetryCount: c.MaxRestarts},
			Resources:     container.Resources{Memory: c.MemoryLimit, NanoCPUs: int64(c.CPULimit*1e9 + 0.5)},
			PortBindings:  network.PortMap{},
		},
		NetworkSettings: &container.NetworkSettings{Networks: endpointsOf(c), Ports: network.PortMap{}},
	}
	for _, name := range slices.Sorted(maps.Keys(c.Env)) {
		d.Config.Env = append(d.Config.Env, name+"="+c.Env[name])
	}
	for _, p := range c.Ports {
		port, ok := network.PortFrom(p.Number, network.IPProtocol(p.Protocol))
		if !ok {
			continue
		}
		if d.Config.ExposedPorts == nil {
			d.Config.ExposedPorts = network.PortSet{}
		}
		d.Config.ExposedPorts[port] = struct{}{}
		bindings := d.NetworkSettings.Ports[port]
		if p.Host.IsValid() {
			bindings = append(bindings, network.PortBinding{HostIP: p.Host.Addr(), HostPort: strconv.Itoa(int(p.Host.Port()))})
			d.HostConfig.PortBindings[port] = bindings
		}
		d.NetworkSettings.Ports[port] = bindings
	}
	whole := description{InspectResponse: d}
	whole.NetworkSettings.NetworkSettings = d.NetworkSettings
	if bridge := d.NetworkSettings.Networks[network.NetworkBridge]; bridge != nil {
		whole.NetworkSettings.IPAddress = bridge.IPAddress
	}
	return whole
}

// exitWithheld is a code that no program can exit with.
const exitWithheld = -1

func stateOf(c *primitives.Container) *container.State {
	s := &container.State{
		Status: container.ContainerState(c.State), Running: isUp(c),
		Paused: c.State == primitives.Paused, Restarting: c.State == primitives.Restarting, Dead: c.State == primitives.Dead,
		OOMKilled: c.OOMKilled, ExitCode: c.ExitCode, StartedAt: stamp(c.Started), FinishedAt: stamp(c.Finished),
	}
	// A token that may not inspect is told only the state, and a 0 would say that the program ended well.
	if c.Created.IsZero() && !isUp(c) && c.State != primitives.Created {
		s.ExitCode = exitWithheld
	}
	if c.Health != "" {
		s.Health = &container.Health{Status: container.HealthStatus(c.Health), FailingStreak: c.FailedChecks, Log: []*container.HealthcheckResult{}}
	}
	return s
}

// isUp reports whether Docker counts the container as running.
func isUp(c *primitives.Container) bool {
	return c.State == primitives.Running || c.State == primitives.Paused || c.State == primitives.Restarting
}

func endpointsOf(c *primitives.Container) map[string]*network.EndpointSettings {
	endpoints := make(map[string]*network.EndpointSettings, len(c.Networks))
	for name, n := range c.Networks {
		e := &network.EndpointSettings{NetworkID: n.ID, Gateway: n.Gateway, Aliases: n.Aliases}
		if addr := c.Addresses[name]; addr.Is6() {
			e.GlobalIPv6Address = addr
		} else {
			e.IPAddress = addr
		}
		endpoints[name] = e
	}
	return endpoints
}

func labelsOf(c *primitives.Container) map[string]string {
	if c.Labels == nil {
		return map[string]string{}
	}
	return c.Labels
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }
