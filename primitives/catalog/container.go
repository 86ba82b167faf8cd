package catalog

import (
	"context"
	"maps"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/bound"
)

func (p *profile) bind(args map[string]any) (*bound.Profile, error) {
	b, err := p.bindArgs(args)
	if err != nil {
		return nil, err
	}
	f := filler{binding: b}
	proposed := p.fill(&f)
	if f.err == nil {
		p.keepOffOwned(&f, &proposed)
	}
	if f.err != nil {
		return nil, f.err
	}
	return &bound.Profile{
		Call:         b.call(enforce.Entry{Preview: p.previewContainer(b.values, &proposed), Secrets: p.usesSecrets(), Egress: p.puller != nil, Idempotent: true}),
		Proposed:     proposed,
		CheckSecrets: p.checkSecrets,
		Login: func(ctx context.Context, resolve bound.Resolver) (bound.Login, error) {
			return p.fetchLogin(ctx, resolve, proposed.Pull)
		},
		Render: func(ctx context.Context, resolve bound.Resolver, given ...bound.Given) (c bound.Container, err error) {
			c = proposed
			c.Labels = maps.Clone(c.Labels)
			c.Process, err = p.render(ctx, resolve, given, b, c.Process)
			return c, err
		},
	}, nil
}

func (p *profile) usesSecrets() bool {
	return len(p.secrets) > 0 || p.puller != nil && p.puller.login != nil
}

// fill returns the container, with no environment yet.
func (p *profile) fill(f *filler) bound.Container {
	c := p.fixed
	c.Process = bound.Process{Argv: renderArgv(p.argv, f.values), User: p.user.fill(f), Dir: p.dir.fill(f)}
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
		c.DiskIO = append(c.DiskIO, bound.DiskRate{
			Device: d.device.fill(f), ReadBPS: d.readBPS.fill(f), WriteBPS: d.writeBPS.fill(f), ReadIOPS: d.readIOPS.fill(f), WriteIOPS: d.writeIOPS.fill(f),
		})
	}
	if p.args != nil {
		c.Args = renderArgv(p.args, f.values)
	}
	c.ShmSize = p.shmSize.fill(f)
	for _, u := range p.ulimits {
		c.Ulimits = append(c.Ulimits, u.fill(f))
	}
	p.fillPull(f, &c)
	p.fillNetworks(f, &c)
	p.fillMounts(f, &c)
	return c
}
