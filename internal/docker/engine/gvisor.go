package engine

import (
	"context"
	"slices"
	"strings"
)

// gVisorCannotLoad is in gVisor's refusal to start a program that it cannot find or read.
const gVisorCannotLoad = "in sandbox: failed to load"

// hostKernelRuntimes are the names under which engines run containers on the host's own kernel. Podman says "oci".
var hostKernelRuntimes = []string{"", "runc", "crun", "oci", "io.containerd.runc.v2"}

// underGVisor goes by the daemon's settings alone. The answer decides whether a readable shim is
// run, so nothing in a container may sway it, as by making the unreadable one fail.
func (e *Engine) underGVisor(ctx context.Context, c *Container) (bool, error) {
	name := c.host.Runtime
	if slices.Contains(hostKernelRuntimes, name) {
		return false, nil
	}
	if namesGVisor(name) {
		return true, nil
	}
	var info struct {
		Runtimes map[string]struct{ Path, RuntimeType string }
	}
	err := e.get(ctx, "/info", &info)
	return namesGVisor(info.Runtimes[name].Path) || namesGVisor(info.Runtimes[name].RuntimeType), err
}

// namesGVisor looks at a name, or at the last part of a path.
func namesGVisor(name string) bool {
	name = strings.ToLower(name[strings.LastIndex(name, "/")+1:])
	return strings.Contains(name, "runsc") || strings.Contains(name, "gvisor")
}
