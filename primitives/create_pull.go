package primitives

import (
	"context"
	"errors"

	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/docker/engine"
)

// ErrPullFailed means that a profile's image could not be fetched, and so no container was made.
var ErrPullFailed = engine.ErrPullFailed

// pull fetches the profile's image, if it says to. Only then is the registry's credential resolved.
func (t *target) pull(ctx context.Context, profile *bound.Profile) error {
	spec := &profile.Proposed
	if needed, err := t.engine.NeedsPull(ctx, spec); !needed {
		return err
	}
	// A create that is bound to fail must not move a tag that other containers are made from.
	if _, err := t.engine.Inspect(ctx, t.request.Container.Name); err == nil {
		return ErrNameTaken
	} else if !errors.Is(err, ErrNotFound) {
		return engine.Settled(err)
	}
	login, err := profile.Login(ctx, t.fleet.secrets)
	if err != nil {
		return unsent.mark(err)
	}
	return t.engine.Pull(ctx, spec, login, func(_, _ int64) {})
}
