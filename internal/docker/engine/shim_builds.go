package engine

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/moby/moby/api/types/mount"
	"golang.org/x/sync/singleflight"

	shim "github.com/capdock/capdock/internal/shim/client"
	"github.com/capdock/capdock/internal/shim/wire"
)

const shimVolumePrefix = "capdock-shim-"

// A Shim is capdock-shim, in a checked build for each of one or more architectures.
type Shim struct {
	binaries shim.Binaries
	chosen   sync.Map           // an *Engine → the *shim.Binary of its architecture
	installs singleflight.Group // by container ID
}

// NewShim checks that each file is a shim that can run in any Linux container of its architecture.
func NewShim(paths ...string) (*Shim, error) {
	binaries, err := shim.OpenBinaries(paths)
	if err != nil {
		return nil, err
	}
	return &Shim{binaries: binaries}, nil
}

// Close releases the shim's files.
func (s *Shim) Close() { s.binaries.Close() }

// A shimBuild is one binary of a [Shim].
type shimBuild struct {
	*shim.Binary
	of *Shim
}

// name differs from build to build. It names the build's volume and its files.
func (b shimBuild) name() string { return fmt.Sprintf("%s%x", shimVolumePrefix, b.ID) }

func shimMount(volume string, readOnly bool) mount.Mount {
	// Without NoCopy, an image could plant a shim of its own in a volume that every container shares.
	return mount.Mount{Type: mount.TypeVolume, Source: volume, Target: wire.ShimDir, ReadOnly: readOnly, VolumeOptions: &mount.VolumeOptions{NoCopy: true}}
}

// nodesBuild returns the build for the daemon's architecture.
func (e *Engine) nodesBuild(ctx context.Context, s *Shim) (shimBuild, error) {
	if binary, ok := s.chosen.Load(e); ok {
		return shimBuild{binary.(*shim.Binary), s}, nil
	}
	var version struct{ Arch string }
	if err := e.get(ctx, "/version", &version); err != nil {
		return shimBuild{}, err
	}
	binary, err := s.binaries.For(version.Arch)
	if err != nil {
		return shimBuild{}, err
	}
	s.chosen.Store(e, binary)
	return shimBuild{binary, s}, nil
}

// containersBuild is nodesBuild without the request, which is slow, where there is no choice to make.
// The architecture is still checked before anything is installed.
func (e *Engine) containersBuild(ctx context.Context, c *Container, s *Shim) (shimBuild, error) {
	i := slices.IndexFunc(s.binaries, func(b *shim.Binary) bool {
		return len(s.binaries) == 1 || shimBuild{b, s}.name() == c.shimVolume()
	})
	if i < 0 {
		return e.nodesBuild(ctx, s)
	}
	return shimBuild{s.binaries[i], s}, nil
}

// shimMounts returns the mount that gives a new container the shim. s may be nil.
func (e *Engine) shimMounts(ctx context.Context, s *Shim) ([]mount.Mount, error) {
	if s == nil {
		return nil, nil
	}
	build, err := e.nodesBuild(ctx, s)
	if err != nil {
		return nil, err
	}
	return []mount.Mount{shimMount(build.name(), true)}, nil
}
