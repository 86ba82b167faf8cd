package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/moby/moby/api/types/mount"
	"golang.org/x/sync/singleflight"

	shim "github.com/capdock/capdock/internal/shim/client"
	"github.com/capdock/capdock/internal/shim/wire"
)

const (
	shimVolumePrefix = "capdock-shim-"

	// installRounds allows for another process that uploads the shim at the same moment.
	installRounds = 2
)

// A Shim is a checked capdock-shim binary.
type Shim struct {
	binary *shim.Binary
	name   string // differs from build to build

	installs singleflight.Group // by container ID
}

// NewShim checks that the file at path is a shim that can run in any Linux container of its architecture.
func NewShim(path string) (*Shim, error) {
	binary, err := shim.OpenBinary(path)
	if err != nil {
		return nil, err
	}
	return &Shim{binary: binary, name: fmt.Sprintf("%s%x", shimVolumePrefix, binary.ID)}, nil
}

// Close releases the shim's file.
func (s *Shim) Close() { s.binary.Close() }

func (s *Shim) mount(readOnly bool) mount.Mount {
	// Without NoCopy, an image could plant a shim of its own in a volume that every container shares.
	return mount.Mount{Type: mount.TypeVolume, Source: s.name, Target: wire.ShimDir, ReadOnly: readOnly, VolumeOptions: &mount.VolumeOptions{NoCopy: true}}
}

// ShimPath returns where the container has the shim or can be given it, or "" if neither. s may be nil.
func (e *Engine) ShimPath(c *Container, s *Shim) string {
	switch {
	case e.builtInShim.Load():
		return wire.MountedShim
	case s == nil || c.host == nil:
		return ""
	case c.shimVolume() != "":
		return wire.MountedShim
	case c.host.ReadonlyRootfs:
		return ""
	}
	return "/." + s.name
}

// shimVolume names the volume from which the container has a shim of any build, if it does.
func (c *Container) shimVolume() string {
	for _, m := range c.mounts {
		if m.Destination == wire.ShimDir && strings.HasPrefix(m.Name, shimVolumePrefix) {
			return m.Name
		}
	}
	return ""
}

// OpenShim starts the shim as user, after putting it in place if it is missing or cut short. An error
// means that nothing of the caller's has run.
func (e *Engine) OpenShim(ctx context.Context, c *Container, s *Shim, user string) (*shim.Session, error) {
	session, err := e.openShimAt(ctx, c, e.ShimPath(c, s), s, user)
	// A container keeps the volume that it was made with, so a newer shim goes beside the one in it.
	if _, other := errors.AsType[shim.OtherProtocol](err); other && s != nil && c.shimVolume() != "" && c.shimVolume() != s.name {
		return e.openShimAt(ctx, c, wire.ShimDir+"/"+s.name, s, user)
	}
	return session, err
}

func (e *Engine) openShimAt(ctx context.Context, c *Container, program string, s *Shim, user string) (*shim.Session, error) {
	ours := s != nil && !e.builtInShim.Load() && (program != wire.MountedShim || c.shimVolume() == s.name)

	// A look costs a fifth of a failed start, so it comes first only where the shim is likely missing.
	if ours && program != wire.MountedShim && e.firstSightOfNew(c) {
		_, _ = e.install(ctx, c, program, s) // if the shim is missing after all, the rounds below say why
	}
	session, err := e.startShim(ctx, c, program, user)

	// A start also fails while another process is writing the file, so one more always follows the
	// look that finds it whole.
	for round, wrote := 0, true; ours && wrote && round < installRounds && mayLackShim(ctx, err); round++ {
		if wrote, err = e.install(ctx, c, program, s); err != nil {
			return nil, fmt.Errorf("installing the shim: %w", Settled(err))
		}
		session, err = e.startShim(ctx, c, program, user)
	}
	switch {
	case mayLackShim(ctx, err):
		return nil, fmt.Errorf("starting the shim: %w; check that the user exists, and that the container is below its pids limit", Settled(err))
	case err != nil:
		return nil, fmt.Errorf("starting the shim: %w", Settled(err))
	}
	return session, nil
}

// firstSightOfNew reports whether the container was made after this Engine, and is seen for the first
// time. It then probably lacks the shim. A wrong answer, as when the daemon's clock is off, costs only time.
func (e *Engine) firstSightOfNew(c *Container) bool {
	if c.Created.Before(e.began) {
		return false
	}
	_, seen := e.seenNew().Get(c.ID)
	e.seenNew().Put(c.ID, struct{}{})
	return !seen
}

// mayLackShim reports whether the daemon took the exec, and no shim came of it. A file that is cut
// short does start, and then crashes.
func mayLackShim(ctx context.Context, err error) bool {
	return ctx.Err() == nil && (errors.Is(err, ErrNotStarted) || errors.Is(err, shim.ErrNotDone))
}

func (e *Engine) startShim(ctx context.Context, c *Container, program, user string) (*shim.Session, error) {
	stream, err := e.attach(ctx, c, Process{Argv: []string{program}, User: user}, true, io.Discard)
	if err != nil {
		return nil, err
	}
	session, err := shim.Open(ctx, stream)
	if err != nil {
		if _, ended := e.exitCode(ctx, c, stream.id); errors.Is(ended, ErrNotStarted) {
			why, _ := errors.AsType[shim.OtherOutput](err)
			return nil, fmt.Errorf("%w: %q", ended, string(why))
		}
	}
	return session, err
}
