package primitives

import (
	"context"
	"errors"

	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/docker/engine"
)

// ErrPullFailed means that a profile's image could not be fetched, and so no container was made.
var ErrPullFailed = engine.ErrPullFailed

// PullProgress says how far the pull of an image has come.
type PullProgress struct {
	Image string `json:"image"`

	// Bytes have been downloaded, of Total. That grows as layers begin, and leaves out those that the node has.
	Bytes int64 `json:"bytes"`
	Total int64 `json:"total"`

	// Done is set in the last report of a pull that succeeds.
	Done bool `json:"done"`
}

// OnPull gives Create a function to call when a pull begins, as it goes on, and once it has succeeded. It
// is called on the caller's goroutine, and the pull waits for it.
func OnPull(report func(PullProgress)) Option {
	return Option{name: "on-pull", kind: pulling, set: func(o *options) { o.onPull = report }}
}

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
	progress, report := PullProgress{Image: spec.Image}, t.onPull
	if report == nil {
		report = func(PullProgress) {}
	}
	report(progress)
	err = t.engine.Pull(ctx, spec, login, func(bytes, total int64) {
		progress.Bytes, progress.Total = bytes, total
		report(progress)
	})
	if err == nil {
		progress.Bytes, progress.Done = progress.Total, true
		report(progress)
	}
	return err
}
