package engine

import (
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/capdock/capdock/internal/docker/hazard"
)

// maxRuntimeSpec is far above a seccomp profile and the largest environment that Linux takes.
const maxRuntimeSpec = 16 << 20

// A runtimeSpec is the part of a container's OCI configuration that neither of Podman's APIs shows.
type runtimeSpec struct {
	Linux *struct {
		Namespaces                 []runtimeNamespace
		MaskedPaths, ReadonlyPaths []string
		Devices                    []runtimeDevice
		Resources                  struct{ Devices []runtimeDevice }
	}
}

type runtimeNamespace struct{ Type, Path string }

// A runtimeDevice is a device, or a rule for devices. A rule with no number matches every number.
type runtimeDevice struct {
	Allow        bool
	Type         string
	Major, Minor *int64
}

func (d runtimeDevice) String() string {
	number := func(n *int64) string {
		if n == nil || *n < 0 {
			return "*"
		}
		return fmt.Sprint(*n)
	}
	return d.Type + " " + number(d.Major) + ":" + number(d.Minor)
}

func (p podman) completeSettings(ctx context.Context, c *Container, s *hazard.Settings) error {
	own, err := p.describe(ctx, c)
	if err != nil {
		return fmt.Errorf("asking Podman about the container: %w", err)
	}
	s.RootFolder = own.Rootfs
	own.addOverlays(s)
	if c.origin != nil {
		if c.origin.HostIPC {
			s.IPCMode = "host"
		}
		return nil
	}
	if spec, ok := p.readRuntimeSpec(c, own.OCIConfigPath); ok {
		spec.addTo(s)
	} else {
		s.Hidden = true
	}
	return nil
}

// addOverlays puts the host's folders in the place of each overlay, which Podman reports as a bind of
// a folder of its own.
func (d *podmanDescription) addOverlays(s *hazard.Settings) {
	for _, m := range d.Mounts {
		if m.Type != "bind" || d.StaticDir == "" || !within(m.Source, d.StaticDir+"/overlay") {
			continue
		}
		s.Binds = slices.DeleteFunc(s.Binds, func(b hazard.Bind) bool { return b.Source == m.Source })
		before := len(s.Binds)
		for _, option := range m.Options {
			key, folder, _ := strings.Cut(option, "=")
			if key == "lowerdir" || (key == "upperdir" || key == "workdir") && !within(folder, d.StaticDir) {
				s.Binds = append(s.Binds, hazard.Bind{Source: folder, ReadOnly: key == "lowerdir"})
			}
		}
		if len(s.Binds) == before { // as with fuse-overlayfs
			s.OpaqueMounts = append(s.OpaqueMounts, "overlay")
		}
	}
}

// readRuntimeSpec reads what Podman gave the runtime at the container's last start. With the container's
// ID in its path, a file on this machine cannot be mistaken for one on the daemon's.
func (p podman) readRuntimeSpec(c *Container, at string) (spec runtimeSpec, ok bool) {
	if len(p.e.Sockets()) == 0 || !path.IsAbs(at) || !strings.HasSuffix(at, "/"+c.ID+"/userdata/config.json") {
		return spec, false
	}
	if info, err := os.Stat(at); err != nil || !info.Mode().IsRegular() {
		return spec, false
	}
	file, err := os.Open(path.Clean(at))
	if err != nil {
		return spec, false
	}
	defer file.Close()
	err = decode(io.LimitReader(file, maxRuntimeSpec), &spec)
	return spec, err == nil && spec.Linux != nil
}

func (r runtimeSpec) addTo(s *hazard.Settings) {
	ownIPC := slices.Contains(r.Linux.Namespaces, runtimeNamespace{Type: "ipc"})
	if !ownIPC && !strings.HasPrefix(s.IPCMode, "container:") {
		s.IPCMode = "host"
	}
	// Here a missing list is an empty one, and not the default.
	s.PathsUnmasked = hazard.Unmasks(append([]string{}, r.Linux.MaskedPaths...), append([]string{}, r.Linux.ReadonlyPaths...))
	given := map[string]bool{} // those that an inspect lists
	for _, device := range r.Linux.Devices {
		given[device.String()] = true
	}
	for _, rule := range r.Linux.Resources.Devices {
		if rule.Allow && !s.Privileged && !given[rule.String()] {
			s.DeviceCgroupRules = append(s.DeviceCgroupRules, rule.String())
		}
	}
}
