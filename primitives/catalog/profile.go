package catalog

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/docker/hazard"
	"github.com/capdock/capdock/internal/strictyaml"
)

// The defaults suit a small tool or test run. The shim's threads count against the pids limit.
const (
	defaultUser   = "1000:1000"
	defaultMemory = "512m"
	defaultCPUs   = "1"
	defaultPids   = "256"
)

// reservedLabels begins the labels that say which volumes a container owns and which operation made it.
const reservedLabels = "capdock."

type profile struct {
	*entry
	recipe
	catalog                  *compiled
	fixed                    bound.Container // the settings that take no slots
	hazards                  []capability.Hazard
	image, hostname, runtime setting[string]
	memory, cpus, pids       setting[int64]
	labels                   []variable
	health                   []template
	disks                    []diskLimit
	mounts                   []mount
	networks                 []network
	ports                    []port
	extraHosts               []extraHost
	args                     []template
	shmSize                  setting[int64]
	ulimits                  []ulimit
	puller                   *puller
}

type diskLimit struct {
	device                                 setting[string]
	readBPS, writeBPS, readIOPS, writeIOPS setting[int64]
}

func (k *compiler) profile(s Profile) *profile {
	k.start(s.Description, s.Params, s.Secrets)
	s.User, s.Memory = withGroup(cmp.Or(s.User, defaultUser)), cmp.Or(s.Memory, defaultMemory)
	s.CPUs, s.Pids = cmp.Or(s.CPUs, defaultCPUs), cmp.Or(s.Pids, defaultPids)
	p := &profile{
		entry: k.entry, recipe: k.recipe(s.Argv, s.Env, "", s.User, s.Dir), fixed: k.loosenings(s), hazards: slices.Clone(s.Hazards),
		image:    required(k, k.at, "image", s.Image, inVariable, imageReference),
		hostname: optional(k, k.at, "hostname", s.Hostname, inSetting, hostname),
		runtime:  optional(k, k.at, "runtime", s.Runtime, inSetting, objectName),
		memory:   optional(k, k.at, "memory", s.Memory, inNumber, memoryLimit),
		cpus:     optional(k, k.at, "cpus", s.CPUs, inNumber, nanoCPUs),
		pids:     optional(k, k.at, "pids", s.Pids, inNumber, count),
		mounts:   k.mounts(s),
		networks: k.networks(s), ports: k.ports(s), extraHosts: k.extraHosts(s),
		args: k.args(s), shmSize: k.shmSize(s), ulimits: k.ulimits(s),
	}
	p.fixed.Life, p.puller = k.life(s), k.puller(s, p.image)
	k.constantCode(k.at.Key("argv"), p.argv)
	for _, name := range sortedKeys(s.Labels) {
		at := k.at.Key("labels").Key(name)
		if name == "" || strings.ContainsAny(name, "={} ") || strings.ContainsFunc(name, isControl) {
			k.Addf(at, "a label's name is fixed text with no spaces, braces or =")
		}
		if strings.HasPrefix(strings.ToLower(name), reservedLabels) {
			k.Addf(at, "labels that begin %s are capdock's own; choose another name", reservedLabels)
		}
		p.labels = append(p.labels, variable{name, k.template(at, s.Labels[name], inVariable)})
	}
	for i, d := range s.DiskIO {
		at := k.at.Key("disk_io").Index(i)
		if d == (DiskLimit{Device: d.Device}) {
			k.Addf(at, "limits nothing; add read_bps, write_bps, read_iops or write_iops")
		}
		p.disks = append(p.disks, diskLimit{
			required(k, at, "device", d.Device, inSetting, absolutePath),
			optional(k, at, "read_bps", d.ReadBPS, inNumber, size), optional(k, at, "write_bps", d.WriteBPS, inNumber, size),
			optional(k, at, "read_iops", d.ReadIOPS, inNumber, count), optional(k, at, "write_iops", d.WriteIOPS, inNumber, count),
		})
	}
	if h := s.Healthcheck; h != nil {
		p.fixed.Healthcheck = &bound.Healthcheck{Interval: h.Interval, Timeout: h.Timeout, StartPeriod: h.StartPeriod, Retries: h.Retries}
		p.health = k.healthcheck(*h)
	}
	k.profileSecrets(p)
	k.hazards(p)
	p.share()
	p.catalog, k.catalog.owned = k.catalog, append(k.catalog.owned, p.ownedNames()...)
	s.Params = nil
	k.finish(s)
	return p
}

// constantCode lints an argv that has no effect to raise.
func (k *compiler) constantCode(at place, argv []template) {
	if k.lint(at, argv, nil, noInput).runsInput {
		k.Addf(at, "a parameter picks the code that an interpreter runs; declare a profile for each program")
	}
}

func (k *compiler) healthcheck(h Healthcheck) []template {
	at := k.at.Key("healthcheck")
	if len(h.Argv) == 0 {
		k.Addf(at.Key("argv"), "is required; list the program and its arguments")
	}
	if h.Retries < 0 || slices.ContainsFunc([]time.Duration{h.Interval, h.Timeout, h.StartPeriod}, func(d time.Duration) bool { return d != 0 && d < time.Millisecond }) {
		k.Addf(at, "durations must be at least 1ms, and retries not negative")
	}
	argv := k.argv(at.Key("argv"), h.Argv)
	k.constantCode(at.Key("argv"), argv)
	return argv
}

const linuxCapabilities = `ALL AUDIT_CONTROL AUDIT_READ AUDIT_WRITE BLOCK_SUSPEND BPF CHECKPOINT_RESTORE CHOWN DAC_OVERRIDE
	DAC_READ_SEARCH FOWNER FSETID IPC_LOCK IPC_OWNER KILL LEASE LINUX_IMMUTABLE MAC_ADMIN MAC_OVERRIDE MKNOD NET_ADMIN
	NET_BIND_SERVICE NET_BROADCAST NET_RAW PERFMON SETFCAP SETGID SETPCAP SETUID SYSLOG SYS_ADMIN SYS_BOOT SYS_CHROOT
	SYS_MODULE SYS_NICE SYS_PACCT SYS_PTRACE SYS_RAWIO SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG WAKE_ALARM`

func (k *compiler) loosenings(s Profile) bound.Container {
	c := bound.Container{
		Shim: s.Shim == nil || *s.Shim, Init: s.Init == nil || *s.Init, WritableRoot: s.WritableRoot,
		Privileged: s.Privileged, HostNetwork: s.HostNetwork, HostPID: s.HostPID, HostIPC: s.HostIPC,
	}
	if !s.NewPrivileges {
		c.SecurityOpt = []string{"no-new-privileges"}
	}
	for i, name := range s.Capabilities {
		if name = hazard.Capability(name); !has(linuxCapabilities, name) {
			k.Addf(k.at.Key("capabilities").Index(i), "unknown capability %s; %s", quote(name), strictyaml.Hint(name, strings.Fields(linuxCapabilities)))
			continue
		}
		c.Capabilities = append(c.Capabilities, name)
	}
	for i, device := range s.Devices {
		if set := compileSetting(k, k.at.Key("devices").Index(i), "device", cmp.Or(device, " "), inFixed, mountPath); set.constant() {
			c.Devices = append(c.Devices, set.fill(&filler{binding: binding{entry: k.entry}}))
		}
	}
	for i, module := range s.Unconfined {
		if module != "seccomp" && module != "apparmor" {
			k.Addf(k.at.Key("unconfined").Index(i), "must be seccomp or apparmor")
		}
		c.SecurityOpt = append(c.SecurityOpt, module+"=unconfined")
	}
	return c
}

// hazards refuses each hazard that the profile can be seen to make, but does not name.
func (k *compiler) hazards(p *profile) {
	for i, h := range p.hazards {
		if !h.Valid() {
			k.Addf(k.at.Key("hazards").Index(i), "unknown hazard %s; use one of %q", quote(string(h)), capability.Hazards())
		}
	}
	check := func(at place, c *bound.Container) bool {
		unnamed := p.unnamed(c)
		for _, f := range unnamed {
			k.Addf(at, "lets the container reach %s: %s; %s, or add %s to hazards:", f.What, f.Why, f.Alternative, f.Hazard)
		}
		return len(unnamed) == 0
	}
	check(k.at, &p.fixed)
	for _, m := range p.mounts {
		if m.kind == bindMount && m.source.parse != nil {
			k.sample(m.source.template, func(source string) bool {
				_, err := mountPath(source)
				return err == nil && check(m.at, &bound.Container{Binds: []bound.Bind{{Source: source, Writable: m.writable}}})
			})
		}
	}
}

// unnamed returns the hazards of c that the profile does not name.
func (p *profile) unnamed(c *bound.Container) []hazard.Finding {
	return slices.DeleteFunc(c.Hazards(), func(f hazard.Finding) bool { return slices.Contains(p.hazards, f.Hazard) })
}
