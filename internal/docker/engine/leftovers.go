package engine

import (
	"context"
	"errors"
	"fmt"
)

// VolumesOf returns the names of the volumes that were made for the container of that name.
func (e *Engine) VolumesOf(ctx context.Context, name string) (volumes []string, err error) {
	var listed struct{ Volumes []struct{ Name string } }
	if err := e.get(ctx, "/volumes?"+filterQuery(labelFilters(map[string]string{ownerLabel: name})), &listed); err != nil {
		return nil, fmt.Errorf("listing its volumes: %w", err)
	}
	for _, v := range listed.Volumes {
		volumes = append(volumes, v.Name)
	}
	return volumes, nil
}

// RemoveVolumesOf removes the volumes that were made for the container of that name, which is gone,
// and reports whether it removed any. One that some other container uses stays, and gives an error.
func (e *Engine) RemoveVolumesOf(ctx context.Context, name string) (removed bool, err error) {
	volumes, err := e.VolumesOf(ctx, name)
	if err != nil {
		return false, Settled(err)
	}
	return e.RemoveOwnedVolumes(ctx, volumes, name)
}

// RemoveOwnedVolumes is [Engine.RemoveVolumesOf] for a list of its volumes that is known already.
func (e *Engine) RemoveOwnedVolumes(ctx context.Context, volumes []string, owner string) (removed bool, err error) {
	for _, volume := range volumes {
		gone, failure := e.RemoveOwnedVolume(ctx, volume, owner)
		if removed = removed || gone; failure != nil {
			err = errors.Join(err, fmt.Errorf("volume %s: %w", volume, failure))
		}
	}
	return removed, err
}
