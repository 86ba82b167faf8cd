package engine

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"
	"golang.org/x/sync/singleflight"

	"github.com/capdock/capdock/internal/shim"
)

const (
	shimVolumePrefix = "capdock-shim-"
	shimDir          = "/.capdock"

	// BuiltInShimHeader in the reply to a ping says that an engine plays [MountedShim] in every
	// container, and needs no binary. The in-memory engine does.
	BuiltInShimHeader = "Capdock-Shim"

	// MountedShim is where a container that was made from a profile has the shim.
	MountedShim = shimDir + "/shim"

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
	return mount.Mount{Type: mount.TypeVolume, Source: s.name, Target: shimDir, ReadOnly: readOnly, VolumeOptions: &mount.VolumeOptions{NoCopy: true}}
}

// HasBuiltInShim reports whether the engine, which must have been called before, plays the shim itself.
func (e *Engine) HasBuiltInShim() bool { return e.builtInShim.Load() }

// ShimPath returns where the container has the shim or can be given it, or "" if neither. s may be nil.
func (e *Engine) ShimPath(c *Container, s *Shim) string {
	switch {
	case e.HasBuiltInShim():
		return MountedShim
	case s == nil || c.host == nil:
		return ""
	case c.shimVolume() != "":
		return MountedShim
	case c.host.ReadonlyRootfs:
		return ""
	}
	return "/." + s.name
}

// shimVolume names the volume from which the container has a shim of any build, if it does.
func (c *Container) shimVolume() string {
	for _, m := range c.mounts {
		if m.Destination == shimDir && strings.HasPrefix(m.Name, shimVolumePrefix) {
			return m.Name
		}
	}
	return ""
}

// OpenShim starts the shim as user, after putting it in place if it is missing or cut short. An error
// means that nothing of the caller's has run.
func (e *Engine) OpenShim(ctx context.Context, c *Container, s *Shim, user string) (*shim.Session, error) {
	// It is nearly always there, so it is tried before it is looked for.
	program := e.ShimPath(c, s)
	session, err := e.startShim(ctx, c, program, user)
	ours := s != nil && !e.HasBuiltInShim() && (program != MountedShim || c.shimVolume() == s.name)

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

// mayLackShim reports whether the daemon took the exec, and no shim came of it. A file that is cut
// short does start, and then crashes.
func mayLackShim(ctx context.Context, err error) bool {
	return ctx.Err() == nil && (errors.Is(err, ErrNotStarted) || errors.Is(err, shim.ErrNotDone))
}

// install makes sure that all of the shim is at program, and reports whether it had to be written.
func (e *Engine) install(ctx context.Context, c *Container, program string, s *Shim) (wrote bool, err error) {
	if err := e.checkArchitecture(ctx, s); err != nil {
		return false, err
	}
	// The first calls of several users share one upload, since a second would replace the file under them.
	_, err, shared := s.installs.Do(c.ID, func() (any, error) {
		if wrote = !e.holdsShim(ctx, c, program, s); !wrote {
			return nil, nil
		}
		if program == MountedShim {
			return nil, e.fillShimVolume(ctx, c, s)
		}
		return nil, e.upload(ctx, c.ID, program, s)
	})
	return wrote || shared, err
}

func (e *Engine) holdsShim(ctx context.Context, c *Container, program string, s *Shim) bool {
	file, err := ask(ctx, e, func(ctx context.Context) (client.ContainerStatPathResult, error) {
		return e.docker.ContainerStatPath(ctx, c.ID, client.ContainerStatPathOptions{Path: program})
	})
	return err == nil && file.Stat.Size == s.binary.Size
}

func (e *Engine) startShim(ctx context.Context, c *Container, program, user string) (*shim.Session, error) {
	attachment, err := e.Attach(ctx, c, Process{Argv: []string{program}, User: user}, true, io.Discard)
	if err != nil {
		return nil, err
	}
	opening := &opening{Reader: attachment.Reader}
	attachment.Reader = opening
	session, err := shim.Open(ctx, attachment)
	if err != nil {
		if _, ended := e.exitCode(ctx, c, attachment.id); errors.Is(ended, ErrNotStarted) {
			return nil, fmt.Errorf("%w: %q", ended, bytes.TrimSpace(opening.bytes))
		}
	}
	return session, err
}

// An opening keeps the first bytes of a stream, where Docker says why a program did not start.
type opening struct {
	io.Reader
	bytes []byte
}

func (o *opening) Read(p []byte) (int, error) {
	const kept = 400
	n, err := o.Reader.Read(p)
	o.bytes = append(o.bytes, p[:min(n, kept-len(o.bytes))]...)
	return n, err
}

func (e *Engine) checkArchitecture(ctx context.Context, s *Shim) error {
	if e.suitedShim.Load() == s {
		return nil
	}
	version, err := ask(ctx, e, func(ctx context.Context) (client.ServerVersionResult, error) {
		return e.docker.ServerVersion(ctx, client.ServerVersionOptions{})
	})
	if err != nil {
		return err
	}
	if err := s.binary.Suits(version.Arch); err != nil {
		return err
	}
	e.suitedShim.Store(s)
	return nil
}

// fillShimVolume puts the shim into the volume that c mounts, unless all of it is there. A crash
// can leave the volume empty, and a prune can remove it, so its existence proves nothing.
func (e *Engine) fillShimVolume(ctx context.Context, c *Container, s *Shim) error {
	e.dismissPorters(ctx)
	if e.holdsShim(ctx, c, MountedShim, s) {
		return nil
	}
	e.filling.Lock()
	defer e.filling.Unlock()
	if e.holdsShim(ctx, c, MountedShim, s) {
		return nil
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	// Only a container can write to a volume. This one is never started. Its creation is seen through,
	// since the daemon would finish it even after a removal that had found nothing.
	name, uncancelled := s.name+"-"+strings.ToLower(rand.Text()), context.WithoutCancel(ctx)
	porter, err := e.create(uncancelled, name,
		&container.Config{Image: c.ImageID, Entrypoint: []string{MountedShim}},
		&container.HostConfig{NetworkMode: "none", Mounts: []mount.Mount{s.mount(false)}})
	if err == nil {
		err = e.upload(ctx, porter, MountedShim, s)
	}
	e.porters.Store(cmp.Or(porter, name), nil)
	e.dismissPorters(uncancelled)
	return err
}

// dismissPorters removes the containers that have filled a shim's volume. One that a restarting daemon
// does not let go is kept for the next try.
func (e *Engine) dismissPorters(ctx context.Context) {
	for porter := range e.porters.Range {
		if _, err := e.Remove(ctx, &Container{ID: porter.(string)}, true, true); err == nil {
			e.porters.Delete(porter)
		}
	}
}

func (e *Engine) upload(ctx context.Context, id, target string, s *Shim) error {
	content, err := s.binary.Content()
	if err != nil {
		return err
	}
	const tarOverhead = 4 << 10
	archive := bytes.NewBuffer(make([]byte, 0, len(content)+tarOverhead))
	w := tar.NewWriter(archive)
	// Root's, and unreadable: that keeps other processes of the same user out of its memory.
	err = w.WriteHeader(&tar.Header{Name: path.Base(target), Mode: 0o111, Size: s.binary.Size})
	if err == nil {
		_, err = w.Write(content)
	}
	if err = errors.Join(err, w.Close()); err != nil {
		return err
	}
	_, err = ask(ctx, e, func(ctx context.Context) (client.CopyToContainerResult, error) {
		return e.docker.CopyToContainer(ctx, id, client.CopyToContainerOptions{
			DestinationPath: path.Dir(target),
			Content:         archive,
		})
	})
	return err
}
