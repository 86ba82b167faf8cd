package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/api/types/network"

	"github.com/capdock/capdock/internal/bound"
)

// ErrNameTaken means that another container has the name.
var ErrNameTaken = errors.New("a container of that name exists")

// Create makes a container and its missing volumes and networks, and does not start it. If it fails
// and the error does not match [ErrUncertain], there is no new container, and no new volume that
// nothing else uses. shim may be nil.
func (e *Engine) Create(ctx context.Context, name string, spec *bound.Container, shim *Shim) (*Container, error) {
	var user account
	_, err := e.checkVolumes(ctx, spec, name)
	if err == nil {
		user, err = e.account(ctx, spec.Image, spec.User)
	}
	var shimMounts []mount.Mount
	if err == nil {
		shimMounts, err = e.shimMounts(ctx, shim)
	}
	if err == nil {
		err = e.ensureNetworks(ctx, spec)
	}
	if err != nil {
		return nil, Settled(err)
	}
	attempt := rand.Text()
	config, host := containerConfig(spec), hostConfig(spec, volumeMounts(spec, name, attempt))
	applyService(spec, config, host)
	config.User = cmp.Or(user.number, config.User)
	user.makeWritable(name, spec, config, host)
	host.Mounts = append(host.Mounts, shimMounts...)
	made, err := e.dialect().create(ctx, createRequest{name, config, host, firstEndpoint(spec), user, attempt})
	switch {
	case hasStatus(err, http.StatusConflict):
		return nil, ErrNameTaken
	case errors.Is(err, ErrUncertain):
		return nil, err
	case err == nil:
		err = checkWarnings(made.Warnings)
	}
	if err == nil {
		var c *Container
		if c, err = e.complete(ctx, made.ID, spec, shim); err == nil {
			return c, nil
		}
	}
	return nil, e.undo(ctx, made.ID, spec, attempt, err)
}

func (e *Engine) ensureNetworks(ctx context.Context, spec *bound.Container) error {
	routed := false
	for _, n := range spec.Networks {
		found, err := e.ensureNetwork(ctx, n)
		if err != nil {
			return fmt.Errorf("network %s: %w", n.Name, err)
		}
		routed = routed || !found.Internal
	}
	if len(spec.Ports) > 0 && !routed { // the daemon would publish nothing, and not say so
		return errors.New("ports need a network that is not internal, and the profile's networks exist as internal ones; name another")
	}
	return nil
}

// Complete finishes the container of a Create that was cut short. It is safe to repeat. If its error
// does not match [ErrUncertain], it has removed the container, as Create would have.
func (e *Engine) Complete(ctx context.Context, earlier *Container, spec *bound.Container, shim *Shim) (*Container, error) {
	c, err := e.complete(ctx, earlier.ID, spec, shim)
	switch {
	case err == nil:
		return c, nil
	case errors.Is(err, errNotAsDeclared) && earlier.Started.IsZero(): // one that has run may hold data
		return nil, e.undo(ctx, earlier.ID, spec, earlier.attempt(), err)
	}
	return nil, uncertain(err)
}

// complete does what is left to do once the container exists.
func (e *Engine) complete(ctx context.Context, id string, spec *bound.Container, shim *Shim) (*Container, error) {
	c, err := e.Inspect(ctx, id)
	if err == nil && !e.simulated.Load() {
		err = checkLimits(c, spec)
	}
	if err == nil {
		err = e.dialect().checkCreated(ctx, c, spec)
	}
	if err != nil {
		return nil, err
	}
	// Another caller may have made one since the first check. Now that they are in use, they cannot change.
	usersOwn, err := e.checkVolumes(ctx, spec, c.Name)
	if err == nil {
		err = e.chownFolders(ctx, c, usersOwn)
	}
	if err != nil {
		return nil, err
	}
	for _, n := range spec.Networks[min(1, len(spec.Networks)):] {
		if slices.Contains(c.networks, n.Name) {
			continue
		}
		if err := e.connect(ctx, n.Name, c, n.Aliases...); err != nil {
			return nil, fmt.Errorf("network %s: %w", n.Name, err)
		}
	}
	if shim != nil {
		if err := e.fillShimVolume(ctx, c, shim); err != nil {
			return nil, fmt.Errorf("installing the shim: %w", err)
		}
	}
	return c, nil
}

// undo removes what a failed create made, and returns the error to report. Half a container would
// block the name, and pass for a whole one.
func (e *Engine) undo(ctx context.Context, id string, spec *bound.Container, attempt string, cause error) error {
	ctx, cancel := context.WithTimeoutCause(context.WithoutCancel(ctx), replyTimeout, errReplyTimeout)
	defer cancel()
	if id != "" {
		c, err := e.Inspect(ctx, id) // which names its home
		if err != nil {
			c = &Container{ID: id}
		}
		if _, err := e.Remove(ctx, c, true, true); err != nil {
			return uncertain(fmt.Errorf("%w; removing the unfinished container: %w", cause, err))
		}
	}
	for _, v := range spec.Volumes {
		// One that is in use has been taken up by another container meanwhile.
		if _, err := e.removeVolumeIf(ctx, v.Name, attemptLabel, attempt); err != nil && !hasStatus(err, http.StatusConflict) {
			cause = fmt.Errorf("%w; a new volume %s may be left: %s", cause, v.Name, err.Error())
		}
	}
	return Settled(cause)
}

// A createRequest asks for a container. A helper container has no user or attempt.
type createRequest struct {
	name    string
	config  *container.Config
	host    *container.HostConfig
	network *network.NetworkingConfig
	user    account
	attempt string
}
