package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"

	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/names"
)

const (
	// spareHome is the home of a user for whom the image has none.
	spareHome = "/.home"

	// homeLabel holds the path at which a container has a copy of the image's home, in a volume with no name.
	homeLabel = "capdock.home"
)

// makeWritable changes a container's settings so that its user can write in each tmpfs, and has a home to
// write in. A profile that sets HOME or mounts something there has made its own choice.
func (a account) makeWritable(name string, spec *bound.Container, config *container.Config, host *container.HostConfig) {
	if !a.exists {
		return
	}
	// A tmpfs takes the mode of the folder that it covers, so only its owner can be sure to write.
	owner := fmt.Sprintf(",uid=%d,gid=%d", a.uid, a.gid)
	host.Tmpfs = map[string]string{}
	for target, options := range spec.Tmpfs {
		if host.Tmpfs[target] = options; !strings.Contains(options, "uid=") {
			host.Tmpfs[target] += owner
		}
	}

	home := a.home
	if variable(config.Env, "HOME") != "" || spec.WritableRoot && (a.uid == 0 || a.homeOwned) {
		return
	}
	if home == "" || spec.WritableRoot && !a.homeFiles && !onMount(host, home) {
		home = spareHome
		config.Env = slices.Concat(config.Env, []string{"HOME=" + home})
	}
	hidden := slices.ContainsFunc(slices.Collect(maps.Keys(spec.Tmpfs)), func(target string) bool { return within(home, target) })
	switch {
	case onMount(host, home) || host.Tmpfs[home] != "":
	case home == spareHome && spec.WritableRoot: // chownFolders makes it
	case home == spareHome || !a.homeFiles || hidden:
		host.Tmpfs[home] = "rw,exec,nosuid,nodev,mode=755" + owner
	default:
		// A tmpfs would hide the image's files. The daemon copies them into a new volume.
		host.Mounts = append(host.Mounts, mount.Mount{
			Type: mount.TypeVolume, Target: home, VolumeOptions: &mount.VolumeOptions{Labels: map[string]string{ownerLabel: name, homeLabel: home}},
		})
		config.Labels = known(maps.Clone(config.Labels))
		config.Labels[homeLabel] = home
	}
}

func onMount(host *container.HostConfig, folder string) bool {
	return slices.ContainsFunc(host.Mounts, func(m mount.Mount) bool { return within(folder, m.Target) })
}

func within(folder, top string) bool { return strings.HasPrefix(folder+"/", top+"/") }

// homeVolume returns the volume that holds the copy of the image's home, if there is one. The label
// may have come with the image, so it never counts for a bind or a named volume.
func (c *Container) homeVolume() (container.MountPoint, bool) {
	for _, m := range c.mounts {
		if m.Destination == c.Labels[homeLabel] && m.Type == mount.TypeVolume && names.IsID(m.Name) {
			return m, true
		}
	}
	return container.MountPoint{}, false
}

// removeHome removes the home of a container that is gone. Like a tmpfs, it is no place to keep data.
func (e *Engine) removeHome(ctx context.Context, c *Container) error {
	home, ok := c.homeVolume()
	if !ok {
		return nil
	}
	_, err := e.removeVolumeIf(ctx, home.Name, homeLabel, home.Destination)
	if err == nil || hasStatus(err, http.StatusConflict) {
		return nil
	}
	return uncertain(fmt.Errorf("%w in the volume %s: %w", ErrHomeLeft, home.Name, err))
}

// environment returns the variables for a process. Programs run what they find in their home, so
// another user must not have the spare one. With HOME empty, the runtime looks up that user's own.
func (c *Container) environment(p Process) []string {
	account := func(user string) string { name, _, _ := strings.Cut(user, ":"); return name }
	if p.User == "" || account(p.User) == account(c.user) || c.Variable("HOME") != spareHome || variable(p.Env, "HOME") != "" {
		return p.Env
	}
	return slices.Concat([]string{"HOME="}, p.Env)
}

// ErrHomeLeft is the failure of a removal's last step. Only the container knew the volume's name, so
// another removal cannot finish it.
var ErrHomeLeft = errors.New("the container is removed, but its home may be left")
