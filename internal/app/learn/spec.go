package learn

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/docker/hazard"
	"github.com/capdock/capdock/internal/names"
	"github.com/capdock/capdock/primitives/catalog"
)

// slowCommand is half of a command's usual timeout. One that ran longer gets a timeout of its own.
const slowCommand = 150 * time.Second

// variables splits a call's into those that are written and those that are secrets.
func (c *call) variables() (env map[string]string, secrets map[string]catalog.Secret) {
	env, secrets = map[string]string{}, map[string]catalog.Secret{}
	for _, pair := range c.Env {
		if name, value, _ := strings.Cut(pair, "="); namedLikePassword(name) {
			secrets[name] = catalog.Secret{From: catalog.Caller}
		} else {
			env[name] = value
		}
	}
	return env, secrets
}

// commandNode returns the command that renders an exec and nothing else. Its braces are not yet escaped.
func commandNode(c *call) *yaml.Node {
	s := catalog.Command{Argv: c.Cmd, Effect: capability.Write, User: c.User, Dir: c.Dir, StdinData: c.fed, Detach: c.detached && !c.attached}
	s.Env, s.Secrets = c.variables()
	if c.longest > slowCommand {
		s.Timeout = (2 * c.longest).Truncate(time.Hour) + time.Hour
	}
	n := nodeOf(s)
	remark(n, "effect", "review: read, write or destructive?")
	return n
}

// hazards returns the ways in which a create's container could reach its host.
func (c *call) hazards(engineSockets []string) []hazard.Finding {
	_, hostNetwork := c.Networks["host"]
	container := bound.Container{
		Privileged: c.Privileged, HostNetwork: hostNetwork, HostPID: c.PIDMode == "host", HostIPC: c.IPCMode == "host",
		Capabilities: c.CapAdd, Devices: c.Devices, SecurityOpt: c.SecurityOpt,
	}
	for _, m := range c.Mounts {
		if m.Kind == "bind" {
			container.Binds = append(container.Binds, bound.Bind{Source: m.Source, Writable: !slices.Contains(m.Options, "ro")})
		}
	}
	return container.Hazards(engineSockets...)
}

// profileNode is [commandNode] for a create. Where the create says nothing, Docker's defaults are loose and a profile's are
// tight, so it writes out each of Docker's.
func profileNode(c *call, pulled bool, hazards []capability.Hazard) *yaml.Node {
	s := catalog.Profile{
		Image: c.Image, Args: c.Cmd, Hostname: c.Hostname, Labels: c.Labels, User: cmp.Or(c.User, c.ImageUser, "root"), Dir: c.Dir, Runtime: c.Runtime,
		Restart: c.Restart, AutoRemove: c.AutoRemove, StopSignal: c.StopSignal, StopGrace: c.StopGrace, Log: c.LogDriver, ExtraHosts: c.ExtraHosts,
		Hazards: hazards,
	}
	s.Env, s.Secrets = c.variables()
	if len(c.Entrypoint) > 0 {
		s.Argv, s.Args = slices.Concat(c.Entrypoint, c.Cmd), nil
	}
	if pulled {
		s.Pull = catalog.PullMissing
	}
	if c.Retries > 0 {
		s.Restart += ":" + strconv.Itoa(c.Retries)
	}
	if len(c.HealthArgv) > 0 {
		s.Healthcheck = &catalog.Healthcheck{
			Argv: c.HealthArgv, Interval: c.HealthInterval, Timeout: c.HealthTimeout, StartPeriod: c.HealthStartPeriod, Retries: c.HealthRetries,
		}
	}
	addLimits(&s, c)
	addMounts(&s, c)
	addNetworks(&s, c)
	addPrivileges(&s, c)
	n := nodeOf(s)
	remarkOnLoosenings(n, &s, c)
	return n
}

func remarkOnLoosenings(n *yaml.Node, s *catalog.Profile, c *call) {
	if name, _, _ := strings.Cut(s.User, ":"); name == "root" || name == "0" {
		remark(n, "user", "review: remove it, and it runs as 1000")
	} else if _, err := strconv.Atoi(s.User); err == nil {
		remark(n, "user", "review: this is now its group too; Docker took the image's group for that user, or 0")
	}
	remark(n, "writable_root", "review: remove it, and only /tmp, its home and its mounts can be written")
	remark(n, "new_privileges", "review: only sudo and other setuid programs need it")
	if len(c.CapDrop) == 0 {
		remark(n, "capabilities", "review: most programs need none")
	}
	if len(c.Networks) == 0 {
		remark(n, "networks", "review: remove it, and it has no network")
	}
	if slices.ContainsFunc(s.Ports, func(port string) bool { return strings.HasPrefix(port, "0.0.0.0:") }) {
		remark(n, "ports", "review: without 0.0.0.0, only this machine can connect")
	}
	if slices.ContainsFunc(c.Mounts, func(m bound.RequestedMount) bool { return m.Kind == "volume" && m.Source == "" }) {
		remark(n, "volumes", "review: one had no name, and is now shared by this profile's containers")
	}
	if s.Memory == "" || s.CPUs == "" || s.Pids == "" {
		remark(n, "image", "review: unless set, the limits are memory: 512m, cpus: 1, pids: 256")
	}
}

// size writes a number of bytes in the largest unit that keeps it whole. Zero was left out.
func size(bytes int64) string {
	for i, unit := range []string{"g", "m", "k"} {
		if shift := 30 - 10*i; bytes > 0 && bytes%(1<<shift) == 0 {
			return strconv.FormatInt(bytes>>shift, 10) + unit
		}
	}
	return count(bytes)
}

func count(n int64) string {
	if n == 0 {
		return ""
	}
	return strconv.FormatInt(n, 10)
}

func addLimits(s *catalog.Profile, c *call) {
	s.Memory, s.Pids, s.ShmSize, s.Ulimits = size(c.Memory), count(c.Pids), size(c.ShmSize), map[string]catalog.Ulimit{}
	if c.NanoCPUs != 0 {
		s.CPUs = strconv.FormatFloat(float64(c.NanoCPUs)/1e9, 'f', -1, 64)
	}
	for _, u := range c.Ulimits {
		s.Ulimits[u.Name] = catalog.Ulimit{Soft: strconv.FormatInt(u.Soft, 10), Hard: strconv.FormatInt(u.Hard, 10)}
	}
	for _, d := range c.DiskIO {
		s.DiskIO = append(s.DiskIO, catalog.DiskLimit{
			Device: d.Device, ReadBPS: size(d.ReadBPS), WriteBPS: size(d.WriteBPS), ReadIOPS: count(d.ReadIOPS), WriteIOPS: count(d.WriteIOPS),
		})
	}
}

func addMounts(s *catalog.Profile, c *call) {
	for _, m := range c.Mounts {
		switch readOnly := slices.Contains(m.Options, "ro"); m.Kind {
		case "tmpfs":
			s.Tmpfs = append(s.Tmpfs, m.Target)
		case "bind":
			s.Binds = append(s.Binds, catalog.Bind{Source: m.Source, Target: m.Target, Writable: !readOnly})
		default:
			name := cmp.Or(m.Source, imageName(c.Image)+"-"+cmp.Or(slug(path.Base(m.Target)), "data"))
			s.Volumes = append(s.Volumes, catalog.Volume{Name: name, Target: m.Target, ReadOnly: readOnly})
		}
	}
}

func addNetworks(s *catalog.Profile, c *call) {
	if len(c.Networks) == 0 {
		s.Networks = []catalog.Network{{Name: "bridge"}}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Networks)) {
		if s.HostNetwork = s.HostNetwork || name == "host"; name != "host" && name != "none" {
			s.Networks = append(s.Networks, catalog.Network{Name: name, Aliases: c.Networks[name]})
		}
	}
	for _, p := range c.Ports {
		port := strconv.Itoa(int(p.Container))
		// A port with neither address nor number may only have been exposed, so it stays on loopback.
		if p.Address.IsValid() || p.Host != 0 {
			address := cmp.Or(p.Address, netip.IPv4Unspecified())
			port = fmt.Sprint(strings.TrimSuffix(netip.AddrPortFrom(address, 0).String(), "0"), count(int64(p.Host)), ":", port)
		}
		s.Ports = append(s.Ports, strings.TrimSuffix(port+"/"+p.Protocol, "/tcp"))
	}
}

func addPrivileges(s *catalog.Profile, c *call) {
	s.Privileged, s.HostPID, s.HostIPC, s.Devices = c.Privileged, c.PIDMode == "host", c.IPCMode == "host", c.Devices
	s.WritableRoot, s.NewPrivileges = !c.ReadOnlyRoot, !slices.Contains(c.SecurityOpt, "no-new-privileges")
	for _, option := range c.SecurityOpt {
		if module, ok := strings.CutSuffix(option, "=unconfined"); ok {
			s.Unconfined = append(s.Unconfined, module)
		}
	}
	s.Capabilities = slices.DeleteFunc(hazard.DefaultCapabilities(), func(name string) bool {
		return slices.ContainsFunc(c.CapDrop, func(dropped string) bool { return slices.Contains([]string{name, "ALL"}, hazard.Capability(dropped)) })
	})
	for _, name := range c.CapAdd {
		if name = hazard.Capability(name); !slices.Contains(s.Capabilities, name) {
			s.Capabilities = append(s.Capabilities, name)
		}
	}
}

func sameImage(a, b string) bool {
	return strings.TrimSuffix(names.ShortImage(a), ":latest") == strings.TrimSuffix(names.ShortImage(b), ":latest")
}
