// Package hazard says how a container can reach its host, from its settings alone. It touches no
// engine and no file system, so it cannot see through a symbolic link on the host.
package hazard

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/capdock/capdock/capability"
)

// Settings are the parts of a container's configuration that can open its host to it.
type Settings struct {
	Privileged bool

	// Each mode is as the engine spells it. For "container:ID", the caller looks at that container.
	NetworkMode, PIDMode, IPCMode, UTSMode, UsernsMode, CgroupnsMode string

	CapAdd            []string
	Devices           []string // paths on the host
	DeviceCgroupRules []string
	DeviceRequests    []string // one for each request: its driver, which may be empty
	SecurityOpt       []string
	PathsUnmasked     bool // as [Unmasks] says
	Binds             []Bind
	Volumes           []Volume
	OpaqueMounts      []string // one for each mount of another kind: its volume plugin, or its type
	RootFolder        string   // a host path that is the container's root, in place of an image

	// Hidden says that the engine does not show the IPC mode, device rules, masked paths or overlays.
	Hidden bool

	// EngineSockets are paths at which an engine is known to listen, beside the usual ones.
	EngineSockets []string
}

// A Bind is a host path that is mounted in the container.
type Bind struct {
	Source   string
	ReadOnly bool
}

// A Volume is a mounted volume of the local driver.
type Volume struct {
	Name     string
	Options  map[string]string // the driver's options: type, o and device
	ReadOnly bool
}

// A Finding is one way to the host. Settings appear in it quoted.
type Finding struct {
	Hazard      capability.Hazard `json:"hazard"`
	What        string            `json:"what"`        // what the container can reach
	Why         string            `json:"why"`         // why that matters
	Alternative string            `json:"alternative"` // the narrower way
}

// Find returns every way in which a container with these settings can reach its host.
func Find(s Settings) []Finding {
	var f findings
	if s.Privileged {
		f.add(capability.Privileged, "every device and kernel interface of the host",
			"it can mount the host's disks and load kernel code",
			"add only the capabilities and devices that it needs")
	}
	f.namespaces(s)
	f.capabilities(s)
	f.devices(s)
	f.confinement(s)
	for _, b := range s.Binds {
		f.bind(s, b, "")
	}
	for _, v := range s.Volumes {
		f.volume(s, v)
	}
	for _, kind := range s.OpaqueMounts {
		f.add(capability.HostMount, fmt.Sprintf("whatever a mount by %q holds", kind),
			"it may be any path of the host, and the engine does not say", "use a volume of the local driver")
	}
	if s.RootFolder != "" {
		f.add(capability.HostMount, fmt.Sprintf("the host folder %q, as its root", s.RootFolder),
			"it can read and change a system that the host keeps", "run it from an image")
		f.bind(s, Bind{Source: s.RootFolder}, "")
	}
	if s.Hidden {
		f.hidden()
	}
	return f
}

// hidden counts what cannot be seen as present.
func (f *findings) hidden() {
	const why, alternative = "the engine does not say whether it has that",
		"create it from a profile; or start it, and run capdock on the engine's machine as the engine's user"
	f.add(capability.HostNamespace, "perhaps the host's shared memory and message queues", why, alternative)
	f.add(capability.HostMount, "perhaps a host folder, through an overlay", why, alternative)
	f.add(capability.Devices, "perhaps host devices, through a rule", why, alternative)
	f.add(capability.Unconfined, "perhaps "+unmasked, why, alternative)
}

// Names returns the hazards among found, each once, in the order of [capability.Hazards].
func Names(found []Finding) []capability.Hazard {
	if len(found) == 0 {
		return nil
	}
	return slices.DeleteFunc(capability.Hazards(), func(h capability.Hazard) bool {
		return !slices.ContainsFunc(found, func(f Finding) bool { return f.Hazard == h })
	})
}

type findings []Finding

func (f *findings) add(h capability.Hazard, what, why, alternative string) {
	*f = append(*f, Finding{h, what, why, alternative})
}

// isHost counts a namespace that Podman is given by its path, since that may be the host's.
func isHost(mode string) bool {
	return strings.EqualFold(mode, "host") || strings.HasPrefix(mode, "ns:")
}

func (f *findings) namespaces(s Settings) {
	if isHost(s.NetworkMode) {
		f.add(capability.HostNetwork, "the host's network interfaces, loopback included",
			"services that trust localhost, and abstract sockets, are open to it",
			"use a bridge network, or none")
	}
	for _, ns := range []struct{ mode, what, why string }{
		{s.PIDMode, "the host's processes", "it can read their command lines, and signal those of its user"},
		{s.IPCMode, "the host's shared memory and message queues", "it can read and change what host programs keep there"},
		{s.UTSMode, "the host's name", "with SYS_ADMIN it can rename the host"},
		{s.UsernsMode, "the host's user IDs", "its root is the host's root, even where the engine remaps users"},
	} {
		if isHost(ns.mode) {
			f.add(capability.HostNamespace, ns.what, ns.why, "give it a namespace of its own")
		}
	}
	// Every container on a cgroup v1 host has this mode, and by itself it only shows names.
	if isHost(s.CgroupnsMode) && slices.ContainsFunc(s.Binds, func(b Bind) bool {
		return !b.ReadOnly && within(path.Clean(b.Source), "/sys/fs/cgroup")
	}) {
		f.add(capability.HostNamespace, "the host's control groups, writable",
			"it can lift its own limits, and freeze or kill host processes", "give it a cgroup namespace of its own")
	}
}

// Capability returns a Linux capability's name in upper case, without the CAP_ prefix.
func Capability(name string) string {
	return strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(name)), "CAP_")
}

func (f *findings) capabilities(s Settings) {
	for _, c := range s.CapAdd {
		if why := escape(Capability(c), isHost(s.NetworkMode)); why != "" {
			f.add(capability.Capabilities, fmt.Sprintf("the kernel, through capability %q", Capability(c)), why,
				"drop it, or do that step outside the container")
		}
	}
}

// DefaultCapabilities returns those that Docker gives a container unless it is told otherwise.
func DefaultCapabilities() []string {
	return []string{
		"AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE",
		"NET_RAW", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT",
	}
}

// escape says how a capability leads out of a container, or nothing if it does not. It lists the
// harmless ones, so that one which a later kernel adds counts as a hazard.
func escape(name string, hostNetwork bool) string {
	if slices.Contains(DefaultCapabilities(), name) {
		return ""
	}
	switch name {
	case "IPC_LOCK", "IPC_OWNER", "LEASE", "NET_BROADCAST", "SYS_NICE", "SYS_RESOURCE":
		return ""
	case "NET_ADMIN":
		if !hostNetwork {
			return ""
		}
		return "on the host's network it can change the host's routes and firewall"
	case "ALL":
		return "it holds every capability, SYS_ADMIN and SYS_MODULE among them"
	case "SYS_ADMIN":
		return "it can mount file systems and enter namespaces"
	case "SYS_MODULE":
		return "it can load code into the host's kernel"
	case "DAC_READ_SEARCH":
		return "it can open host files by handle"
	case "SYS_PTRACE":
		return "it can take over any process that it sees, including those that the engine starts inside it"
	}
	return "it is not known to stay within the container"
}

func (f *findings) devices(s Settings) {
	const why, alternative = "a device's driver runs in the host's kernel, and a disk holds the host's files",
		"pass the data through a volume, or leave the device out"
	for _, d := range s.Devices {
		if !harmlessDevice(path.Clean(d)) {
			f.add(capability.Devices, fmt.Sprintf("the host device %q", d), why, alternative)
		}
	}
	for _, rule := range s.DeviceCgroupRules {
		f.add(capability.Devices, fmt.Sprintf("every host device that matches %q", rule), why, "name single devices")
	}
	for _, driver := range s.DeviceRequests {
		f.add(capability.Devices, fmt.Sprintf("host devices such as GPUs, by request to driver %q", driver), why, alternative)
	}
}

// harmlessDevice reports whether a device holds nothing of the host. The tun device makes
// interfaces only in the network namespace of the process that opens it.
func harmlessDevice(p string) bool {
	return slices.Contains([]string{"/dev/net/tun", "/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"}, p)
}
