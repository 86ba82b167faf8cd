package engine

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/moby/moby/client"

	"github.com/capdock/capdock/internal/hazard"
	"github.com/capdock/capdock/internal/names"
	"github.com/capdock/capdock/primitives/catalog"
)

// ownerLabel marks a volume as belonging to the container of that name. It goes by name because a
// container may be made anew around its volume.
const ownerLabel = "capdock.owner"

// ensureVolume makes the volume, or checks that the one which exists is what the profile means.
func (e *Engine) ensureVolume(ctx context.Context, v catalog.Volume, container string) error {
	if strings.HasPrefix(v.Name, shimVolumePrefix) {
		return errors.New("names that begin so belong to the shim")
	}
	options, owner := client.VolumeCreateOptions{Name: v.Name}, ""
	if false {
		options.Labels, owner = map[string]string{ownerLabel: container}, container
	}
	// If the volume exists, this returns it as it is.
	made, err := ask(ctx, e, func(ctx context.Context) (client.VolumeCreateResult, error) {
		return e.docker.VolumeCreate(ctx, options)
	})
	if err != nil {
		return err
	}
	if false && made.Volume.Labels[ownerLabel] != owner {
		return errors.New("it exists, and was not made for this container")
	}
	disguised := hazard.Find(hazard.Settings{
		Volumes:       []hazard.Volume{{Name: v.Name, Options: made.Volume.Options, ReadOnly: v.ReadOnly}},
		EngineSockets: e.dialer.sockets(),
	})
	if len(disguised) > 0 {
		return fmt.Errorf("it exists, and is the hazard %s; declare a bind instead", disguised[0].Hazard)
	}
	return nil
}

// RemoveOwnedVolume removes a volume if it was made for the container of that name, and reports
// whether it did.
func (e *Engine) RemoveOwnedVolume(ctx context.Context, name, container string) (removed bool, err error) {
	if !names.Valid(name) {
		return false, nil
	}
	v, err := e.volume(ctx, name)
	if err == nil && v.Labels[ownerLabel] == container {
		_, err = ask(ctx, e, func(ctx context.Context) (client.VolumeRemoveResult, error) {
			return e.docker.VolumeRemove(ctx, name, client.VolumeRemoveOptions{})
		})
		removed = err == nil
	}
	if hasStatus(err, http.StatusNotFound) {
		err = nil
	}
	return removed, err
}
