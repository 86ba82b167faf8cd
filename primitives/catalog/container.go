package catalog

import (
	"context"
	"slices"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/hazard"
)

// A Container is a profile with its slots and defaults filled in. It holds no capability that it
// does not list, and has no network unless it lists one or sets HostNetwork.
type Container struct {
	Process
	Image, Hostname, Runtime string
	Labels                   map[string]string
	Healthcheck              *Healthcheck
	Shim, Init               bool

	Memory, NanoCPUs, Pids int64
	DiskIO                 []DiskRate

	Tmpfs    map[string]string // path: mount options
	Volumes  []Volume
	Binds    []Bind
	Networks []Network

	WritableRoot                              bool
	Capabilities                              []string // in upper case, without CAP_
	Devices                                   []string // the same path on the host and inside
	SecurityOpt                               []string // as the engine spells them
	Privileged, HostNetwork, HostPID, HostIPC bool
}

// A DiskRate is a [DiskLimit] in numbers. Zero sets no limit.
type DiskRate struct {
	Device                                 string
	ReadBPS, WriteBPS, ReadIOPS, WriteIOPS int64
}

func (c Container) exposure() hazard.Settings {
	mode := map[bool]string{true: "host"}
	s := hazard.Settings{
		Privileged: c.Privileged, NetworkMode: mode[c.HostNetwork], PIDMode: mode[c.HostPID], IPCMode: mode[c.HostIPC],
		CapAdd: c.Capabilities, Devices: c.Devices, SecurityOpt: c.SecurityOpt,
	}
	for _, b := range c.Binds {
		s.Binds = append(s.Binds, hazard.Bind{Source: b.Source, ReadOnly: !b.Writable})
	}
	return s
}

func (c Container) findings() []hazard.Finding { return hazard.Find(c.exposure()) }

// A BoundProfile is a profile with checked arguments. It is immutable.
type BoundProfile struct {
	binding
	profile *profile
}

// BindProfile checks args against the named profile, as [Catalog.BindCommand] does for a command.
// It also refuses arguments that make a hazard which the profile does not name.
func (c *Catalog) BindProfile(name string, args map[string]any) (*BoundProfile, error) {
	p := c.orEmpty().profiles[name]
	if p == nil {
		return nil, &UnknownError{"profile", name}
	}
	b, err := p.bind(args)
	if err != nil {
		return nil, err
	}
	f := filler{binding: b}
	if p.fill(&f); f.err != nil {
		return nil, f.err
	}
	return &BoundProfile{b, p}, nil
}

// fill returns a Container that shares no memory with p, and has no environment yet.
func (p *profile) fill(f *filler) Container {
	c := p.fixed
	c.Capabilities, c.Devices, c.SecurityOpt = slices.Clone(c.Capabilities), slices.Clone(c.Devices), slices.Clone(c.SecurityOpt)
	c.Process = Process{Argv: renderArgv(p.argv, f.values), User: p.user.fill(f), Dir: p.dir.fill(f)}
	c.Image, c.Hostname, c.Runtime = p.image.fill(f), p.hostname.fill(f), p.runtime.fill(f)
	c.Memory, c.NanoCPUs, c.Pids = p.memory.fill(f), p.cpus.fill(f), p.pids.fill(f)
	c.Labels, c.Tmpfs = map[string]string{}, map[string]string{}
	for _, label := range p.labels {
		c.Labels[label.name] = label.value.render(f.values)
	}
	if c.Healthcheck != nil {
		c.Healthcheck = new(*c.Healthcheck)
		c.Healthcheck.Argv = renderArgv(p.health, f.values)
	}
	for _, d := range p.disks {
		c.DiskIO = append(c.DiskIO, DiskRate{d.device.fill(f), d.readBPS.fill(f), d.writeBPS.fill(f), d.readIOPS.fill(f), d.writeIOPS.fill(f)})
	}
	for _, n := range p.networks {
		c.Networks = append(c.Networks, Network{n.name.fill(f), n.fixed.Internal, n.subnet.fill(f), slices.Clone(n.fixed.Attach)})
	}
	p.fillMounts(f, &c)
	return c
}

// Proposed returns the container as it would be made, labels included, but with no environment.
// It fetches no secret, so it can inform the decision.
func (b *BoundProfile) Proposed() Container { return b.profile.fill(&filler{binding: b.binding}) }

// Hazards returns the hazards that the container would have, which the profile has all named.
func (b *BoundProfile) Hazards() []capability.Hazard { return hazard.Names(b.Proposed().findings()) }

// UsesSecrets reports whether rendering fetches a secret.
func (b *BoundProfile) UsesSecrets() bool { return len(b.profile.secrets) > 0 }

// Render is [BoundProfile.Proposed] with the environment and its secrets. Call it only once the
// call is allowed.
func (b *BoundProfile) Render(ctx context.Context, resolve Resolver) (Container, error) {
	c := b.Proposed()
	process, err := b.profile.render(ctx, resolve, b.binding, c.Process)
	if err != nil {
		return Container{}, err
	}
	c.Process = process
	return c, nil
}
