package hazard

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/capdock/capdock/capability"
)

// bind judges a host path. via names the volume that disguises it, if one does.
func (f *findings) bind(s Settings, b Bind, via string) {
	p := canonical(b.Source)
	socket := isSocket(p)
	if socket || holdsSocket(p) || slices.ContainsFunc(s.EngineSockets, func(known string) bool { return within(canonical(known), p) }) {
		f.add(capability.EngineSocket, fmt.Sprintf("a container engine's socket, through %q%s", b.Source, via),
			"whoever can connect can start a privileged container, and a read-only mount does not stop that",
			"give it a capdock token for the calls that it needs")
	}
	if socket || slices.ContainsFunc(s.EngineSockets, func(known string) bool { return canonical(known) == p }) {
		return
	}
	if kind := sensitive(p, b.ReadOnly); kind != "" {
		why := "it can read credentials there, and change what the host runs"
		if b.ReadOnly {
			why = "it can read credentials there, and connect to sockets"
		}
		f.add(capability.HostMount, fmt.Sprintf("%s, %q%s", kind, b.Source, via), why,
			"mount one project folder, or use a named volume")
	}
}

func (f *findings) volume(s Settings, v Volume) {
	via := fmt.Sprintf(" (as volume %q)", v.Name)
	device, bound := v.Options["device"], false
	for option := range strings.SplitSeq(v.Options["o"], ",") {
		switch key, dirs, _ := strings.Cut(strings.TrimSpace(option), "="); key {
		case "bind", "rbind":
			bound = true
		case "lowerdir", "upperdir", "workdir":
			for dir := range strings.SplitSeq(dirs, ":") {
				f.bind(s, Bind{dir, v.ReadOnly || key == "lowerdir"}, via)
			}
		}
	}
	switch kind := v.Options["type"]; {
	case bound:
		f.bind(s, Bind{device, v.ReadOnly}, via)
	case kind == "" && device == "":
	case slices.Contains([]string{"tmpfs", "ramfs", "overlay", "nfs", "nfs4", "cifs", "smb3", "ceph", "glusterfs"}, kind):
	case path.IsAbs(device):
		f.add(capability.Devices, fmt.Sprintf("the host disk %q%s", device, via),
			"it holds every file on that disk, which may be the host's own", "use a volume without a device")
	default:
		f.add(capability.HostMount, fmt.Sprintf("a host file system of type %q%s", kind, via),
			"the engine mounts it on the host, so it shows the host's side of the kernel", "use a volume without options")
	}
}

func isSocket(p string) bool {
	return slices.Contains([]string{
		"docker.sock", "docker.sock.raw", "docker.raw.sock", "docker.proxy.sock", "dockershim.sock", "cri-dockerd.sock",
		"containerd.sock", "containerd.sock.ttrpc", "podman.sock", "crio.sock", "buildkitd.sock", "docker_engine",
	}, path.Base(p))
}

// holdsSocket reports whether p is a folder in or under which an engine usually listens.
func holdsSocket(p string) bool {
	if _, rest, ok := home(p); ok {
		return slices.Contains([]string{
			".docker", ".docker/run", ".docker/desktop", ".colima", ".colima/default", ".rd", ".orbstack", ".orbstack/run",
		}, rest)
	}
	if rest, ok := strings.CutPrefix(p, "/run/user/"); ok {
		_, rest, _ = strings.Cut(rest, "/") // a rootless engine's folder is laid out as /run is
		p = path.Join("/run", rest)
	}
	return slices.Contains([]string{
		"/", "/var", "/run", "/run/user", "/run/docker", "/run/docker/containerd", "/run/containerd", "/run/podman",
		"/run/crio", "/run/buildkit", "/run/k3s", "/run/k3s/containerd",
	}, p)
}
