package bound

import (
	"context"
	"time"

	"github.com/capdock/capdock/internal/docker/hazard"
)

// A Profile is a profile with checked arguments.
type Profile struct {
	Call

	// Proposed is the container as it would be made, but with no environment.
	Proposed Container

	// Render returns Proposed with the environment and its secrets, and with labels that may be added
	// to. Call it only once the call is allowed.
	Render func(context.Context, Resolver, ...Given) (Container, error)

	// Login fetches the credential for the pull, if there is one. Call it only once the call is allowed.
	Login func(context.Context, Resolver) (Login, error)

	CheckSecrets SecretsCheck
}

// A Container is a profile with its slots and defaults filled in. It holds no capability that it
// does not list, and has no network unless it lists one or sets HostNetwork.
type Container struct {
	Process
	Life
	Args                     []string // for the image's entrypoint; only without Argv
	Pull                     *Pull    // nil if the image is never pulled
	Profile                  string   // its name, which the caller sets
	Image, Hostname, Runtime string
	Labels                   map[string]string
	Healthcheck              *Healthcheck
	Shim, Init               bool

	Memory, NanoCPUs, Pids int64
	ShmSize                int64
	Ulimits                []Ulimit
	DiskIO                 []DiskRate

	Tmpfs    map[string]string // path: mount options
	Volumes  []Volume
	Binds    []Bind
	Networks []Network

	Ports      []Port
	ExtraHosts []string // NAME:ADDRESS

	WritableRoot                              bool
	Capabilities                              []string // in upper case, without CAP_
	Devices                                   []string // the same path on the host and inside
	SecurityOpt                               []string // as the engine spells them
	Privileged, HostNetwork, HostPID, HostIPC bool
}

// Hazards returns the ways in which the container could reach its host. A daemon's sockets may be
// at paths that a catalog cannot know for one.
func (c *Container) Hazards(engineSockets ...string) []hazard.Finding {
	mode := map[bool]string{true: "host"}
	s := hazard.Settings{
		Privileged: c.Privileged, NetworkMode: mode[c.HostNetwork], PIDMode: mode[c.HostPID], IPCMode: mode[c.HostIPC],
		CapAdd: c.Capabilities, Devices: c.Devices, SecurityOpt: c.SecurityOpt, EngineSockets: engineSockets,
	}
	for _, b := range c.Binds {
		s.Binds = append(s.Binds, hazard.Bind{Source: b.Source, ReadOnly: !b.Writable})
	}
	return hazard.Find(s)
}

// These match the types of the same names in package catalog, with the slots filled.
type (
	// A Healthcheck leaves what is zero to the engine.
	Healthcheck struct {
		Argv                           []string
		Interval, Timeout, StartPeriod time.Duration
		Retries                        int
	}

	// A DiskRate sets no limit where it is zero.
	DiskRate struct {
		Device                                 string
		ReadBPS, WriteBPS, ReadIOPS, WriteIOPS int64
	}

	// A Volume is a named volume.
	Volume struct {
		Name, Target    string
		ReadOnly, Owned bool
	}

	// A Bind mounts a path of the host.
	Bind struct {
		Source, Target string
		Writable       bool
	}

	// A Network is a bridge network.
	Network struct {
		Name     string
		Internal bool
		Subnet   string
		Attach   []string
		Aliases  []string
	}
)
