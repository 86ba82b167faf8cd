package engine

import (
	"fmt"
	"strconv"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"

	"github.com/capdock/capdock/internal/bound"
)

// applyService adds the settings that say how a container lives, and how it is reached.
func applyService(spec *bound.Container, config *container.Config, host *container.HostConfig) {
	config.StopSignal = spec.StopSignal
	if spec.StopGrace > 0 {
		config.StopTimeout = new(int(spec.StopGrace / time.Second))
	}
	host.RestartPolicy = container.RestartPolicy{Name: container.RestartPolicyMode(spec.Restart), MaximumRetryCount: spec.Retries}
	host.AutoRemove, host.ShmSize, host.ExtraHosts, host.LogConfig.Type = spec.AutoRemove, spec.ShmSize, spec.ExtraHosts, spec.LogDriver
	for _, u := range spec.Ulimits {
		host.Ulimits = append(host.Ulimits, &container.Ulimit{Name: u.Name, Soft: u.Soft, Hard: u.Hard})
	}
	if len(spec.Ports) > 0 {
		config.ExposedPorts, host.PortBindings = network.PortSet{}, network.PortMap{}
	}
	for _, p := range spec.Ports {
		binding := network.PortBinding{HostIP: p.Address}
		if p.Host != 0 {
			binding.HostPort = strconv.Itoa(int(p.Host))
		}
		inside := network.MustParsePort(fmt.Sprintf("%d/%s", p.Container, p.Protocol)) // the catalog has checked both
		config.ExposedPorts[inside] = struct{}{}
		host.PortBindings[inside] = append(host.PortBindings[inside], binding)
	}
}

// firstEndpoint holds the aliases on the one network that a create can name. It is nil if there are none.
func firstEndpoint(spec *bound.Container) *network.NetworkingConfig {
	if len(spec.Networks) == 0 || len(spec.Networks[0].Aliases) == 0 {
		return nil
	}
	first := spec.Networks[0]
	return &network.NetworkingConfig{EndpointsConfig: map[string]*network.EndpointSettings{first.Name: {Aliases: first.Aliases}}}
}
