package engine

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"path"

	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"github.com/capdock/capdock/internal/shim/wire"
)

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
		if path.Dir(program) == wire.ShimDir {
			return nil, e.fillVolume(ctx, c, c.shimVolume(), program, s)
		}
		return nil, e.upload(ctx, c.ID, program, s)
	})
	return wrote || shared, err
}

func (e *Engine) holdsShim(ctx context.Context, c *Container, program string, s *Shim) bool {
	file, err := ask(ctx, e, e.docker.ContainerStatPath, c.ID, client.ContainerStatPathOptions{Path: program})
	return err == nil && file.Stat.Size == s.binary.Size
}

func (e *Engine) checkArchitecture(ctx context.Context, s *Shim) error {
	if e.checkedShim.Load() == s {
		return nil
	}
	var version struct{ Arch string }
	if err := e.get(ctx, "/version", &version); err != nil {
		return err
	}
	if err := s.binary.Suits(version.Arch); err != nil {
		return err
	}
	e.checkedShim.Store(s)
	return nil
}

// fillShimVolume puts the shim into the volume that c mounts, unless all of it is there. A crash
// can leave the volume empty, and a prune can remove it, so its existence proves nothing.
func (e *Engine) fillShimVolume(ctx context.Context, c *Container, s *Shim) error {
	return e.fillVolume(ctx, c, s.name, wire.MountedShim, s)
}

func (e *Engine) fillVolume(ctx context.Context, c *Container, volume, program string, s *Shim) error {
	e.removeHelpers(ctx)
	if e.holdsShim(ctx, c, program, s) {
		return nil
	}
	if err := e.filling.lock(ctx); err != nil {
		return err
	}
	defer e.filling.unlock()
	if e.holdsShim(ctx, c, program, s) {
		return nil
	}
	writable := s.mount(false)
	writable.Source = volume
	return e.withHelper(ctx, s.name, c.ImageID, []mount.Mount{writable}, func(helper string) error {
		return e.upload(ctx, helper, program, s)
	})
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
	_, err = ask(ctx, e, e.docker.CopyToContainer, id, client.CopyToContainerOptions{
		DestinationPath: path.Dir(target),
		Content:         archive,
	})
	return err
}
