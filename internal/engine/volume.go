package engine

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/api/types/volume"
	"github.com/moby/moby/client"

	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/hazard"
	"github.com/capdock/capdock/internal/names"
)

// ownerLabel marks a volume as belonging to the container of that name. It goes by name because a
// container may be made anew around its volume.
const ownerLabel = "capdock.owner"

// volumeMount leaves a missing volume for the daemon to make along with the container, so that a
// create which it refuses leaves none behind.
func volumeMount(v bound.Volume, owner string) mount.Mount {
	m := mount.Mount{Type: mount.TypeVolume, Source: v.Name, Target: v.Target, ReadOnly: v.ReadOnly}
	if v.Owned {
		m.VolumeOptions = &mount.VolumeOptions{Labels: map[string]string{ownerLabel: owner}}
	}
	return m
}

// checkVolumes checks that the volumes which exist are what the profile means, and returns the
// names of the owned ones that do not exist.
func (e *Engine) checkVolumes(ctx context.Context, volumes []bound.Volume, owner string) (missing []string, err error) {
	for _, v := range volumes {
		if strings.HasPrefix(v.Name, shimVolumePrefix) {
			return nil, fmt.Errorf("volume %s: names that begin so belong to the shim", v.Name)
		}
		found, err := e.volume(ctx, v.Name)
		if hasStatus(err, http.StatusNotFound) {
			if v.Owned {
				missing = append(missing, v.Name)
			}
			continue
		}
		if err == nil {
			err = e.checkVolume(&found, v, owner)
		}
		if err != nil {
			return nil, fmt.Errorf("volume %s: %w", v.Name, err)
		}
	}
	return missing, nil
}

func (e *Engine) checkVolume(found *volume.Volume, v bound.Volume, owner string) error {
	if v.Owned && found.Labels[ownerLabel] != owner {
		return errors.New("it exists, and was not made for this container; remove it, or choose another name")
	}
	disguised := hazard.Find(hazard.Settings{
		Volumes:       []hazard.Volume{{Name: v.Name, Options: found.Options, ReadOnly: v.ReadOnly}},
		EngineSockets: e.dialer.sockets(),
	})
	if len(disguised) > 0 {
		return fmt.Errorf("it exists, and is the hazard %s; declare a bind instead", disguised[0].Hazard)
	}
	return nil
}

// RemoveOwnedVolume removes a volume if it was made for the container of that name, and reports
// whether it did. One that a new container of that name has taken over stays.
func (e *Engine) RemoveOwnedVolume(ctx context.Context, name, owner string) (removed bool, err error) {
	if !names.Valid(name) {
		return false, nil
	}
	v, err := e.volume(ctx, name)
	if err == nil && owner != "" && v.Labels[ownerLabel] == owner {
		_, err = ask(ctx, e, e.docker.VolumeRemove, name, client.VolumeRemoveOptions{})
		removed = err == nil
	}
	if hasStatus(err, http.StatusNotFound) || hasStatus(err, http.StatusConflict) && e.mounts(ctx, owner, name) {
		err = nil
	}
	return removed, err
}

// RemoveVolumesOf removes the volumes that were made for the container of that name, which is gone,
// and reports whether it removed any. One that some other container uses stays, and gives an error.
func (e *Engine) RemoveVolumesOf(ctx context.Context, name string) (removed bool, err error) {
	var listed struct{ Volumes []struct{ Name string } }
	if err := e.direct(ctx, http.MethodGet, "/volumes?"+filterQuery(labelFilters(map[string]string{ownerLabel: name})), nil, &listed); err != nil {
		return false, fmt.Errorf("listing its volumes: %w", Settled(err))
	}
	for _, v := range listed.Volumes {
		gone, failure := e.RemoveOwnedVolume(ctx, v.Name, name)
		if removed = removed || gone; failure != nil {
			err = errors.Join(err, fmt.Errorf("volume %s: %w", v.Name, failure))
		}
	}
	return removed, err
}

// mounts reports whether a container is known to mount a volume.
func (e *Engine) mounts(ctx context.Context, reference, volumeName string) bool {
	c, err := e.Inspect(ctx, reference)
	return err == nil && slices.ContainsFunc(c.mounts, func(m container.MountPoint) bool { return m.Name == volumeName })
}
