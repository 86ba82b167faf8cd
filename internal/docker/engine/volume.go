package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/docker/hazard"
	"github.com/capdock/capdock/internal/names"
)

// The labels that a volume gets from the create that makes it. They can never change.
const (
	// ownerLabel marks a volume as belonging to the container of that name. It goes by name because a
	// container may be made anew around its volume.
	ownerLabel = "capdock.owner"

	// profileLabel, and the container's labels under inheritedPrefix, say whose data an owned volume
	// holds. A name does not, since tenants can take turns with one.
	profileLabel    = "capdock.profile"
	inheritedPrefix = "capdock.label."

	// userLabel names the user for whom a volume was made.
	userLabel = "capdock.user"

	// attemptLabel tells a failed create which volumes are its to take back.
	attemptLabel = "capdock.attempt"
)

// A volumeInfo is the part of an inspected volume that is used.
type volumeInfo struct{ Labels, Options map[string]string }

func (e *Engine) volume(ctx context.Context, name string) (found volumeInfo, err error) {
	err = e.get(ctx, "/volumes/"+url.PathEscape(name), &found)
	return found, err
}

// volumeMounts leaves a missing volume for the daemon to make along with the container, so that a
// create which it refuses leaves none behind.
func volumeMounts(spec *bound.Container, owner, attempt string) (mounts []mount.Mount) {
	for _, v := range spec.Volumes {
		labels := map[string]string{attemptLabel: attempt, userLabel: spec.User}
		if v.Owned {
			labels[ownerLabel], labels[profileLabel] = owner, spec.Profile
			for key, value := range spec.Labels {
				if !strings.HasPrefix(key, "capdock.") {
					labels[inheritedPrefix+key] = value
				}
			}
		}
		mounts = append(mounts, mount.Mount{
			Type: mount.TypeVolume, Source: v.Name, Target: v.Target, ReadOnly: v.ReadOnly, VolumeOptions: &mount.VolumeOptions{Labels: labels},
		})
	}
	return mounts
}

// attempt returns the attemptLabel of the create that made the container, or "" if that is not known.
func (c *Container) attempt() (mark string) {
	if c.origin != nil {
		return c.origin.Attempt
	}
	for _, m := range c.host.Mounts {
		mark = cmp.Or(mark, m.VolumeOptions.Labels[attemptLabel])
	}
	return mark
}

// checkVolumes checks that the volumes which exist are what the profile means. It returns the names
// of the writable ones that belong to the container, or were made for its user.
func (e *Engine) checkVolumes(ctx context.Context, spec *bound.Container, owner string) (usersOwn []string, err error) {
	for _, v := range spec.Volumes {
		if strings.HasPrefix(v.Name, shimVolumePrefix) {
			return nil, fmt.Errorf("volume %s: names that begin so belong to the shim", v.Name)
		}
		found, err := e.volume(ctx, v.Name)
		if hasStatus(err, http.StatusNotFound) {
			continue
		}
		if err == nil {
			err = cmp.Or(checkOwner(found.Labels, v, spec, owner), e.checkNotHazard(found, v))
		}
		if err != nil {
			return nil, fmt.Errorf("volume %s: %w", v.Name, err)
		}
		if user, made := found.Labels[userLabel]; !v.ReadOnly && (v.Owned || made && user == spec.User) {
			usersOwn = append(usersOwn, v.Name)
		}
	}
	return usersOwn, nil
}

// checkOwner never says whose a volume is, since that may be another tenant.
func checkOwner(labels map[string]string, v bound.Volume, spec *bound.Container, name string) error {
	const inherited = "it holds the data of an earlier container of this name, %s; " +
		"create this one as that was, or give it or its volume another name"
	owner := labels[ownerLabel]
	switch profile, recorded := labels[profileLabel]; {
	case owner == "" && v.Owned:
		return errors.New("it exists, and was not made for this container; to keep its data, leave out owned: true, " +
			"which mounts it as a shared volume that is never deleted, or give the owned volume another name")
	case owner == "":
		return nil
	case owner != name:
		return errors.New("it was not made for this container, and another container owns it; choose another name")
	case recorded && profile != spec.Profile:
		return fmt.Errorf(inherited, "which was made from another profile")
	}
	for _, label := range slices.Sorted(maps.Keys(labels)) {
		key, ok := strings.CutPrefix(label, inheritedPrefix)
		if value, has := spec.Labels[key]; ok && (!has || value != labels[label]) {
			return fmt.Errorf(inherited, fmt.Sprintf("which had another value for the label %q", key))
		}
	}
	return nil
}

func (e *Engine) checkNotHazard(found volumeInfo, v bound.Volume) error {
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
	removed, err = e.removeVolumeIf(ctx, name, ownerLabel, owner)
	switch {
	case !hasStatus(err, http.StatusConflict):
	case e.mounts(ctx, owner, name):
		return false, nil
	case e.removeStrayHelpers(ctx, chownHelperPrefix+owner):
		return e.removeVolumeIf(ctx, name, ownerLabel, owner)
	}
	return removed, err
}

// removeVolumeIf removes a volume if it exists, and has that value for the label.
func (e *Engine) removeVolumeIf(ctx context.Context, name, label, value string) (removed bool, err error) {
	if !names.Valid(name) || value == "" {
		return false, nil
	}
	v, err := e.volume(ctx, name)
	if err == nil && v.Labels[label] == value {
		_, err = ask(ctx, e, (*client.Client).VolumeRemove, name, client.VolumeRemoveOptions{})
		removed = err == nil
	}
	if hasStatus(err, http.StatusNotFound) {
		err = nil
	}
	return removed, err
}

// mounts reports whether a container is known to mount a volume.
func (e *Engine) mounts(ctx context.Context, reference, volumeName string) bool {
	c, err := e.Inspect(ctx, reference)
	return err == nil && slices.ContainsFunc(c.mounts, func(m container.MountPoint) bool { return m.Name == volumeName })
}
