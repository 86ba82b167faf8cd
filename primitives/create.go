package primitives

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/docker/engine"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/ledger"
)

const (
	// volumesLabel lists a container's owned volumes. Labels are in an operation's record, so a removal can be
	// finished once the container is gone. A volume is removed only if its own label names the same owner.
	volumesLabel = "capdock.volumes"

	// operationLabel lets a repeated create tell its own container from another of the same name.
	operationLabel = "capdock.operation"
)

// Create makes a container from a profile, with its volumes and networks if they are missing, and
// does not start it. The token is checked against the container as proposed: its name, and the
// profile's labels and hazards.
//
// If the profile says to, the image is pulled first; see [OnPull] and [ErrPullFailed].
//
// A name that is in use gives [ErrNameTaken]. With an [OperationID], a repeat after [Unknown] finds
// the container that it made, and never takes another of that name for it.
func (c *Client) Create(ctx context.Context, name, profile string, args Args, opts ...Option) (res Result, err error) {
	var declared *bound.Profile
	create := call{verb: capability.Create, container: name, entry: profile, given: opts, accepts: changing | pulling | secretive, into: &res}
	create.bind = func(d *draft) (err error) {
		if d.request.Container.ID != "" {
			return errors.New("a name of 64 hex digits would pass for an ID")
		}
		if declared, err = d.fleet.catalog.Profile(profile, args); err != nil {
			return err
		}
		declared.Proposed.Profile, d.proposed = profile, &declared.Proposed
		d.declare(declared.Call)
		return d.checkSecrets(declared.CheckSecrets)
	}
	err = c.guard(ctx, create, func(ctx context.Context, t *target) (Outcome, error) {
		made, err := t.create(ctx, declared)
		if err != nil {
			return "", err
		}
		res.Container = describe(made)
		return Done, nil
	})
	return res, err
}

func (t *target) create(ctx context.Context, profile *bound.Profile) (*engine.Container, error) {
	if made, err := t.resumeCreate(ctx, profile); made != nil || err != nil {
		return made, err
	}
	spec, err := profile.Render(ctx, t.fleet.secrets, t.secrets...)
	if err != nil {
		return nil, unsent.mark(err)
	}
	spec.Profile = profile.Proposed.Profile
	t.labelSecrets(&spec)
	var owned []string
	for _, v := range spec.Volumes {
		if v.Owned {
			owned = append(owned, v.Name)
		}
	}
	if len(owned) > 0 {
		spec.Labels[volumesLabel] = strings.Join(owned, ",")
	}
	if op := inner.Of(t.permit).Operation(); op != nil {
		spec.Labels[operationLabel] = operationMark(op)
	}
	var made *engine.Container
	if err = t.pull(ctx, profile); err == nil {
		made, err = t.engine.Create(ctx, t.request.Container.Name, &spec, t.shimFor(&spec))
	}
	if errors.Is(err, ErrNameTaken) {
		// The daemon may have been slow to act on an earlier attempt's request.
		if made, err := t.resumeCreate(ctx, profile); made != nil || err != nil {
			return made, err
		}
	}
	return made, redactError(err, slices.Concat(spec.Private().Secrets, spec.Private().Given))
}

// resumeCreate finishes the container that an earlier attempt of this operation made. It returns nothing
// if there is none. Its errors never say that nothing happened, since that container may exist.
func (t *target) resumeCreate(ctx context.Context, profile *bound.Profile) (*engine.Container, error) {
	op := inner.Of(t.permit).Operation()
	if op == nil || op.Attempts == 1 {
		return nil, nil
	}
	earlier, err := t.engine.Inspect(ctx, t.request.Container.Name)
	if errors.Is(err, ErrNotFound) || err == nil && earlier.Labels[operationLabel] != operationMark(op) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("%w: finishing an earlier attempt: %w", engine.ErrUncertain, err)
	}
	made, err := t.engine.Complete(ctx, earlier, &profile.Proposed, t.shimFor(&profile.Proposed))
	if err != nil {
		// Complete has removed the container again, unless its own error is uncertain.
		return nil, tookEffect.mark(fmt.Errorf("finishing an earlier attempt: %w", err))
	}
	t.result.SecretsNotApplied = t.secretNames()
	return made, nil
}

func operationMark(op *ledger.Operation) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(op.Scope+op.ID+op.Input)))
}

func (t *target) shimFor(spec *bound.Container) *engine.Shim {
	if !spec.Shim {
		return nil
	}
	return t.fleet.shim
}
