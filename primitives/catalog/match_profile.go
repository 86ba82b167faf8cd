package catalog

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/docker/hazard"
	"github.com/capdock/capdock/internal/names"
)

func (p *profile) namesImage(image string) step { return p.image.rendersOneOf(imageSpellings(image)) }

func (p *profile) hasImage(image string) bool { return p.admits(p.namesImage(image)) }

// match finds the arguments with which the profile renders all that r gives.
func (p *profile) match(r *bound.Request) (bound.Match, error) {
	if !p.hasImage(r.Image) {
		return bound.Match{}, bound.ErrUnrelated
	}
	m := &matching{entry: p.entry}
	m.add("its image", p.namesImage(r.Image))
	p.matchProcess(m, r)
	p.matchLimits(m, r)
	p.matchMounts(m, r)
	p.matchNetworks(m, r)
	p.matchLife(m, r)
	p.matchPrivileges(m, r)
	return m.result()
}

func (p *profile) matchProcess(m *matching, r *bound.Request) {
	switch {
	case len(r.Entrypoint) > 0:
		m.add("its argv", rendersArgv(p.argv, slices.Concat(r.Entrypoint, r.Cmd)))
	case len(r.Cmd) == 0:
	case len(p.argv) > 0: // the client may count on the image's entrypoint for the program
		m.add("its argv", firstOf(rendersArgv(p.argv, r.Cmd), rendersArgv(p.argv[1:], r.Cmd)))
	default:
		m.add("its args", rendersArgv(p.args, r.Cmd))
	}
	if r.User != "" {
		m.add("its user", firstOf(says(p.user, r.User), says(p.user, withGroup(r.User))))
	}
	m.setting("its directory", p.dir, r.Dir)
	m.setting("its hostname", p.hostname, r.Hostname)
	m.setting("its runtime", p.runtime, r.Runtime)
	m.env(&p.recipe, r.Env)
	for _, name := range sortedKeys(r.Labels) {
		i := slices.IndexFunc(p.labels, func(label variable) bool { return label.name == name })
		if i < 0 {
			m.add("the label "+quote(name)+", which it does not declare", never)
			return
		}
		m.add("the label "+quote(name), p.labels[i].value.renders(r.Labels[name]))
	}
}

func (p *profile) matchLimits(m *matching, r *bound.Request) {
	m.add("its memory", amounts(p.memory, r.Memory))
	m.add("its swap, of which it has none", amounts(p.memory, r.MemorySwap))
	m.add("its cpus", amounts(p.cpus, r.NanoCPUs))
	m.add("its pids", amounts(p.pids, r.Pids))
	m.add("its shm_size", amounts(p.shmSize, r.ShmSize))
	matchEach(m, "its ulimits", r.Ulimits, p.ulimits, func(g bound.RequestedUlimit, d ulimit) step {
		return allOf(holds(g.Name == d.name), limitIs(d.soft, g.Soft), limitIs(d.hard, g.Hard))
	})
	matchEach(m, "its disk_io", r.DiskIO, p.disks, func(g bound.RequestedRate, d diskLimit) step {
		return allOf(says(d.device, g.Device), amounts(d.readBPS, g.ReadBPS), amounts(d.writeBPS, g.WriteBPS),
			amounts(d.readIOPS, g.ReadIOPS), amounts(d.writeIOPS, g.WriteIOPS))
	})
}

// limitIs is amounts for a ulimit, whose zero is a limit like any other.
func limitIs(declared setting[int64], given int64) step {
	if given == 0 {
		return declared.renders("0")
	}
	return amounts(declared, given)
}

func (p *profile) matchMounts(m *matching, r *bound.Request) {
	declared := p.mounts
	tmp := mount{kind: tmpfsMount, target: setting[string]{template: template{{text: "/tmp"}}, parse: mountTarget}}
	if !p.fixed.WritableRoot && !slices.ContainsFunc(declared, func(d mount) bool { return p.admits(says(d.target, "/tmp")) }) {
		declared = append(slices.Clip(declared), tmp)
	}
	matchEach(m, "its volumes, binds or tmpfs", r.Mounts, declared, func(g bound.RequestedMount, d mount) step {
		kind, options := [...]string{tmpfsMount: "tmpfs", volumeMount: "volume", bindMount: "bind"}[d.kind], "ro"
		if d.kind == tmpfsMount {
			options = tmpfsOptions("")
		} else if d.writable {
			options = "rw"
		}
		source := always
		if g.Source != "" {
			source = says(d.source, g.Source)
		}
		return allOf(holds(g.Kind == kind && among(g.Options, strings.Split(options, ","))), says(d.target, g.Target), source)
	})
}

func (p *profile) matchNetworks(m *matching, r *bound.Request) {
	var joined []string
	for _, name := range sortedKeys(r.Networks) {
		switch plain := len(r.Networks[name]) == 0; name {
		case "none":
			m.add("its networks", holds(plain && len(p.networks) == 0 && !p.fixed.HostNetwork))
		case "host":
			m.add("host_network", holds(plain && p.fixed.HostNetwork))
		default:
			joined = append(joined, name)
		}
	}
	matchEach(m, "its networks or their aliases", joined, p.networks, func(name string, d network) step {
		if len(r.Networks[name]) > len(d.aliases) {
			return never
		}
		steps := []step{says(d.name, name)}
		for _, alias := range r.Networks[name] {
			steps = append(steps, oneOf(d.aliases, func(declared setting[string]) step { return says(declared, alias) }))
		}
		return allOf(steps...)
	})
	matchEach(m, "its ports", r.Ports, p.ports, func(g bound.RequestedPort, d port) step {
		return allOf(holds(g.Protocol == d.fixed.Protocol && same(g.Address, d.fixed.Address)), amounts(d.container, g.Container), amounts(d.host, g.Host))
	})
	matchEach(m, "its extra_hosts", r.ExtraHosts, p.extraHosts, func(g string, d extraHost) step {
		name, address, _ := strings.Cut(g, ":")
		return allOf(says(d.name, name), says(d.address, address))
	})
}

func (p *profile) matchLife(m *matching, r *bound.Request) {
	c := &p.fixed
	m.add("auto_remove", holds(same(r.AutoRemove, c.AutoRemove)))
	m.add("init", holds(same(r.Init, c.Init)))
	m.add("its restart", holds(same(r.Restart, c.Restart) && same(r.Retries, c.Retries)))
	m.add("its stop_signal", holds(r.StopSignal == "" || "SIG"+names.Signal(r.StopSignal) == c.StopSignal))
	m.add("its stop_grace", holds(same(r.StopGrace, c.StopGrace)))
	m.add("its log", holds(same(r.LogDriver, c.LogDriver)))
	h := cmp.Or(c.Healthcheck, &bound.Healthcheck{})
	m.add("its healthcheck", holds(same(r.HealthInterval, h.Interval) && same(r.HealthTimeout, h.Timeout) &&
		same(r.HealthStartPeriod, h.StartPeriod) && same(r.HealthRetries, h.Retries)))
	if len(r.HealthArgv) > 0 {
		m.add("its healthcheck", rendersArgv(p.health, r.HealthArgv))
	}
}

func (p *profile) matchPrivileges(m *matching, r *bound.Request) {
	c := &p.fixed
	mode := map[bool]string{true: "host", false: "private"}
	m.add("privileged", holds(same(r.Privileged, c.Privileged)))
	m.add("writable_root", holds(same(r.ReadOnlyRoot, !c.WritableRoot)))
	m.add("host_pid", holds(same(r.PIDMode, mode[c.HostPID])))
	m.add("host_ipc", holds(same(r.IPCMode, mode[c.HostIPC])))
	m.add("its devices", holds(among(r.Devices, c.Devices)))
	m.add("new_privileges or unconfined", holds(among(r.SecurityOpt, c.SecurityOpt)))
	lacks := func(name string) bool { return !slices.Contains(c.Capabilities, hazard.Capability(name)) }
	// Every profile drops all, and then adds its own.
	keeps := func(name string) bool { return hazard.Capability(name) != "ALL" && (!lacks(name) || !lacks("ALL")) }
	m.add("its capabilities", holds(!slices.ContainsFunc(r.CapAdd, lacks) && !slices.ContainsFunc(r.CapDrop, keeps)))
}

// match finds the arguments with which the root is a clean absolute path, or a folder above it.
func (r *root) match(absolute string) (bound.Match, error) {
	if len(absolute) > maxPathLength || !path.IsAbs(absolute) {
		return bound.Match{}, bound.ErrUnrelated
	}
	folders := []string{"/"}
	for folder := path.Clean(absolute); folder != "/"; folder = path.Dir(folder) {
		folders = append(folders, folder)
	}
	above := oneOf(folders, func(folder string) step { return says(r.path, folder) })
	if !r.admits(above) {
		return bound.Match{}, bound.ErrUnrelated
	}
	m := matching{entry: r.entry}
	m.add("its path", above)
	return m.result()
}
