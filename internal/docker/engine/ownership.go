package engine

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"time"

	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"
)

// chownHelperPrefix, and a container's name, begin the name of the helper container that sets the owner of its volumes.
const chownHelperPrefix = "capdock-giver-"

// chownFolders makes a new container's user the owner of its home, and of the volumes with these names.
func (e *Engine) chownFolders(ctx context.Context, c *Container, volumes []string) error {
	if home, ok := c.homeVolume(); ok {
		volumes = append(volumes, home.Name)
	}
	spare := !c.host.ReadonlyRootfs && c.Variable("HOME") == spareHome
	if len(volumes) == 0 && !spare {
		return nil
	}
	a, err := e.account(ctx, c.ImageID, c.user)
	if err != nil || !a.exists || a.uid == 0 {
		return err
	}
	if spare {
		// If it exists, it may be a mount of something that is not ours to give.
		if _, err = e.mode(ctx, c.ID, spareHome); hasStatus(err, http.StatusNotFound) {
			err = e.chown(ctx, c.ID, a, spareHome, 0o755)
		}
	}
	if err == nil && len(volumes) > 0 {
		err = e.chownVolumes(ctx, c, a, volumes)
	}
	if err != nil {
		return fmt.Errorf("giving the user its folders: %w", err)
	}
	return nil
}

// chownVolumes sets the owner of each volume's top folder. The daemon makes that root's, or gives it the owner
// of the image's folder each time that it mounts an empty volume in a new container.
//
// The helper mounts nothing else. In the container itself, a link in the image could lead the daemon,
// which acts as root, to a folder of the host.
func (e *Engine) chownVolumes(ctx context.Context, c *Container, a account, volumes []string) error {
	var mounts []mount.Mount
	for _, name := range volumes {
		target := fmt.Sprint("/.capdock-volume-", len(mounts))
		mounts = append(mounts, mount.Mount{Type: mount.TypeVolume, Source: name, Target: target, VolumeOptions: &mount.VolumeOptions{NoCopy: true}})
	}
	return e.withHelper(ctx, chownHelperPrefix+c.Name, c.ImageID, mounts, func(helper string) error {
		for _, m := range mounts {
			mode, err := e.mode(ctx, helper, m.Target)
			if err == nil {
				err = e.chown(ctx, helper, a, m.Target, mode)
			}
			if err != nil {
				return fmt.Errorf("volume %s: %w", m.Source, err)
			}
		}
		return nil
	})
}

func (e *Engine) mode(ctx context.Context, id, at string) (fs.FileMode, error) {
	found, err := ask(ctx, e, (*client.Client).ContainerStatPath, id, client.ContainerStatPathOptions{Path: at})
	return found.Stat.Mode, err
}

// chown makes a folder the account's to write in. What the folder holds keeps its owners.
func (e *Engine) chown(ctx context.Context, id string, a account, folder string, mode fs.FileMode) error {
	header := &tar.Header{
		Typeflag: tar.TypeDir, Name: path.Base(folder) + "/", Uid: a.uid, Gid: a.gid, Mode: int64(mode.Perm() | 0o700), ModTime: time.Now(),
	}
	for flag, bit := range map[fs.FileMode]int64{fs.ModeSetgid: 0o2000, fs.ModeSticky: 0o1000} {
		if mode&flag != 0 {
			header.Mode |= bit
		}
	}
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	if err := errors.Join(w.WriteHeader(header), w.Close()); err != nil {
		return err
	}
	return e.dialect().extract(ctx, id, path.Dir(folder), &archive)
}
