package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/hazard"
	"github.com/capdock/capdock/internal/names"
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
	fixed                    Container // the settings that take no slots
	hazards                  []capability.Hazard
	image, hostname, runtime setting[string]
	memory, cpus, pids       setting[int64]
	labels                   []variable
	health                   []template
	disks                    []diskLimit
	mounts                   []mount
	networks                 []network
}

type diskLimit struct {
	device                                 setting[string]
	readBPS, writeBPS, readIOPS, writeIOPS setting[int64]
}

type network struct {
	fixed        Network
	name, subnet setting[string]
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
		networks: k.networks(s),
	}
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
	if s.Healthcheck != nil {
		p.fixed.Healthcheck, p.health = new(*s.Healthcheck), k.healthcheck(*s.Healthcheck)
		p.fixed.Healthcheck.Argv = nil
	}
	k.hazards(p)
	s.Params = nil
	k.finish(s)
	return p
}

// constantCode lints an argv that has no effect to raise.
func (k *compiler) constantCode(at place, argv []template) {
	if k.lint(at, argv, false) {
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

func (k *compiler) loosenings(s Profile) Container {
	c := Container{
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

func (k *compiler) networks(s Profile) (list []network) {
	if s.HostNetwork && len(s.Networks) > 0 {
		k.Addf(k.at.Key("host_network"), "cannot be combined with networks; keep one of them")
	}
	for i, n := range s.Networks {
		at := k.at.Key("networks").Index(i)
		for j, container := range n.Attach {
			if !names.Valid(container) {
				k.Addf(at.Key("attach").Index(j), "must be a container's fixed name: %s", names.Rule)
			}
		}
		n.Attach = slices.Clone(n.Attach)
		list = append(list, network{n, required(k, at, "name", n.Name, inSetting, networkName), optional(k, at, "subnet", n.Subnet, inSetting, subnet)})
	}
	return list
}

// hazards refuses each hazard that the profile can be seen to make, but does not name.
func (k *compiler) hazards(p *profile) {
	for i, h := range p.hazards {
		if !h.Valid() {
			k.Addf(k.at.Key("hazards").Index(i), "unknown hazard %s; use one of %q", quote(string(h)), capability.Hazards())
		}
	}
	check := func(at place, s hazard.Settings) bool {
		unnamed := p.unnamed(hazard.Find(s))
		for _, f := range unnamed {
			k.Addf(at, "lets the container reach %s: %s; %s, or add %s to hazards:", f.What, f.Why, f.Alternative, f.Hazard)
		}
		return len(unnamed) == 0
	}
	check(k.at, p.fixed.exposure())
	for _, m := range p.mounts {
		if m.kind == bindMount && m.source.parse != nil {
			k.sample(m.source.template, func(source string) bool {
				_, err := mountPath(source)
				return err == nil && check(m.at, hazard.Settings{Binds: []hazard.Bind{{Source: source, ReadOnly: !m.writable}}})
			})
		}
	}
}

func (p *profile) unnamed(found []hazard.Finding) []hazard.Finding {
	return slices.DeleteFunc(found, func(f hazard.Finding) bool { return slices.Contains(p.hazards, f.Hazard) })
}

var imageSpelling = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._:/@-]*$`)

func imageReference(s string) (string, error) {
	const maxReference = 512 // a name, a tag and a digest
	if len(s) > maxReference || !imageSpelling.MatchString(s) || strings.Contains(s, "..") {
		return "", errors.New("must be an image reference, such as agent:1")
	}
	return s, nil
}

func hostname(s string) (string, error) {
	const maxHostname = 64 // the kernel's limit
	if len(s) > maxHostname || !isHostname(s) {
		return "", fmt.Errorf("must be a host name of at most %d bytes", maxHostname)
	}
	return s, nil
}

func objectName(s string) (string, error) {
	if !names.Valid(s) {
		return "", errors.New("must be " + names.Rule)
	}
	return s, nil
}

func networkName(s string) (string, error) {
	if has("host none default", strings.ToLower(s)) {
		return "", errors.New("must not be host, none or default, which are modes and not networks")
	}
	return objectName(s)
}

func subnet(s string) (string, error) {
	prefix, err := netip.ParsePrefix(s)
	if err != nil || prefix != prefix.Masked() {
		return "", errors.New("must be a subnet, such as 10.8.0.0/24")
	}
	return prefix.String(), nil
}

func size(s string) (int64, error) {
	var n Size
	err := n.UnmarshalText([]byte(s))
	return int64(n), err
}

func memoryLimit(s string) (int64, error) {
	const least = 6 << 20 // the engine's minimum
	n, err := size(s)
	if err != nil || n < least {
		return 0, errors.New("must be a size of at least 6m, such as 512m or 2g")
	}
	return n, nil
}

// count refuses 0, which the engine takes for no limit.
func count(s string) (int64, error) {
	n, err := strconv.ParseInt(s, 10, 32)
	if err != nil || n < 1 || strconv.FormatInt(n, 10) != s {
		return 0, errors.New("must be a whole number from 1 to 2147483647")
	}
	return n, nil
}

// nanoCPUs reads cores, or thousandths of one, so that an int parameter can pick a fraction.
func nanoCPUs(s string) (int64, error) {
	const least, most = 0.01, 4096
	number, milli := strings.CutSuffix(s, "m")
	cores, err := strconv.ParseFloat(number, 64)
	if milli {
		cores /= 1000
	}
	if inRange := cores >= least && cores <= most; err != nil || !inRange {
		return 0, errors.New("must be a number of cores from 0.01 to 4096, such as 2, 0.5 or 500m")
	}
	return int64(math.Round(cores * 1e9)), nil
}
