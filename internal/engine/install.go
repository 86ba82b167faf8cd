package engine

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"path"
	"strings"

	"github.com/moby/moby/api/types/container"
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
	if e.suitedShim.Load() == s {
		return nil
	}
	var version client.ServerVersionResult
	_, err := e.call(ctx, 0, func(ctx context.Context) (err error) {
		version, err = e.docker.ServerVersion(ctx, client.ServerVersionOptions{})
		return err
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
	return e.fillVolume(ctx, c, s.name, wire.MountedShim, s)
}

func (e *Engine) fillVolume(ctx context.Context, c *Container, volume, program string, s *Shim) error {
	e.dismissPorters(ctx)
	if e.holdsShim(ctx, c, program, s) {
		return nil
	}
	e.filling.Lock()
	defer e.filling.Unlock()
	if e.holdsShim(ctx, c, program, s) {
		return nil
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	// Only a container can write to a volume. This one is never started. Its creation is seen through,
	// since the daemon would finish it even after a removal that had found nothing.
	name, uncancelled := s.name+"-"+strings.ToLower(rand.Text()), context.WithoutCancel(ctx)
	writable := s.mount(false)
	writable.Source = volume
	porter, err := e.create(uncancelled, name,
		&container.Config{Image: c.ImageID, Entrypoint: []string{program}},
		&container.HostConfig{NetworkMode: "none", Mounts: []mount.Mount{writable}})
	if err == nil {
		err = e.upload(ctx, porter, program, s)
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
	_, err = ask(ctx, e, e.docker.CopyToContainer, id, client.CopyToContainerOptions{
		DestinationPath: path.Dir(target),
		Content:         archive,
	})
	return err
}
