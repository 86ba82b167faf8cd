package engine

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"path"

	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"github.com/capdock/capdock/internal/shim/wire"
)

// A shimFile is a build of the shim at a path in a container. It belongs to root.
type shimFile struct {
	build shimBuild
	path  string

	// Linux keeps other processes of the same user out of the memory of a program that they cannot
	// read, from its first instruction. So the file is readable only for gVisor, which cannot run it otherwise.
	readable bool
}

func (f shimFile) mode() int64 {
	if f.readable {
		return 0o555
	}
	return 0o111
}

// install makes sure that all of the file is there, and reports whether it had to be written.
func (e *Engine) install(ctx context.Context, c *Container, file shimFile) (wrote bool, err error) {
	if _, err := e.nodesBuild(ctx, file.build.of); err != nil {
		return false, err
	}
	// The first calls of several users share one upload, since a second would replace the file under them.
	_, err, shared := file.build.of.installs.Do(c.ID, func() (any, error) {
		if wrote = !e.holdsShim(ctx, c, file); !wrote {
			return nil, nil
		}
		if path.Dir(file.path) == wire.ShimDir {
			return nil, e.fillVolume(ctx, c, c.shimVolume(), file)
		}
		return nil, e.upload(ctx, c.ID, file)
	})
	if err != nil {
		return false, fmt.Errorf("installing it: %w", err)
	}
	return wrote || shared, nil
}

func (e *Engine) holdsShim(ctx context.Context, c *Container, file shimFile) bool {
	found, err := ask(ctx, e, (*client.Client).ContainerStatPath, c.ID, client.ContainerStatPathOptions{Path: file.path})
	return err == nil && found.Stat.Size == file.build.Size
}

// fillShimVolume puts the shim into the volume that c mounts, unless all of it is there. A crash
// can leave the volume empty, and a prune can remove it, so its existence proves nothing.
func (e *Engine) fillShimVolume(ctx context.Context, c *Container, s *Shim) error {
	build, err := e.nodesBuild(ctx, s)
	if err != nil {
		return err
	}
	return e.fillVolume(ctx, c, build.name(), shimFile{build: build, path: wire.MountedShim})
}

func (e *Engine) fillVolume(ctx context.Context, c *Container, volume string, file shimFile) error {
	e.removeHelpers(ctx)
	if e.holdsShim(ctx, c, file) {
		return nil
	}
	if err := e.filling.lock(ctx); err != nil {
		return err
	}
	defer e.filling.unlock()
	if e.holdsShim(ctx, c, file) {
		return nil
	}
	return e.withHelper(ctx, file.build.name(), c.ImageID, []mount.Mount{shimMount(volume, false)}, func(helper string) error {
		return e.upload(ctx, helper, file)
	})
}

func (e *Engine) upload(ctx context.Context, id string, file shimFile) error {
	content, err := file.build.Content()
	if err != nil {
		return err
	}
	const tarOverhead = 4 << 10
	archive := bytes.NewBuffer(make([]byte, 0, len(content)+tarOverhead))
	w := tar.NewWriter(archive)
	err = w.WriteHeader(&tar.Header{Name: path.Base(file.path), Mode: file.mode(), Size: file.build.Size})
	if err == nil {
		_, err = w.Write(content)
	}
	if err = errors.Join(err, w.Close()); err != nil {
		return err
	}
	return e.dialect().extract(ctx, id, path.Dir(file.path), archive)
}
