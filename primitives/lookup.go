package primitives

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/docker/engine"
	"github.com/capdock/capdock/internal/docker/hazard"
	"github.com/capdock/capdock/internal/names"
)

// shortIDLen is the length at which Docker prints IDs.
const shortIDLen = 12

func (t *target) reference() string { return cmp.Or(t.request.Container.Name, t.request.Container.ID) }

func (t *target) resolver() enforce.Resolver {
	switch {
	case t.request.Verb.Lists():
		return nil
	case t.proposed != nil:
		return func(context.Context) (enforce.Container, error) { return *t.proposed, nil }
	}
	return t.resolve
}

// resolve is the one look-up of the caller's reference.
func (t *target) resolve(ctx context.Context) (enforce.Container, error) {
	found, err := t.inspect(ctx, t.reference())
	if name := t.request.Container.Name; errors.Is(err, enforce.ErrNoContainer) && t.volumes && name != "" {
		// A container that was removed without its volumes leaves them to this call.
		switch left, err := t.engine.VolumesOf(ctx, name); {
		case err != nil:
			return enforce.Container{}, err
		case len(left) > 0:
			t.container = &engine.Container{Name: name, State: string(Gone)}
			return enforce.Container{Name: name, State: string(Gone)}, nil
		}
	}
	return found, err
}

func (t *target) inspect(ctx context.Context, reference string) (enforce.Container, error) {
	t.container = nil
	c, err := t.engine.Inspect(ctx, reference)
	if errors.Is(err, engine.ErrBystander) && len(reference) >= shortIDLen && names.IsHex(reference) && !names.IsID(reference) {
		// To call it absent would tell the caller that a running container is stopped. That outweighs
		// confirming, before the labels are checked, 48 bits that the caller must have had already.
		return enforce.Container{}, fmt.Errorf("%w by that name; a short ID is not enough, so give the name or the full ID", ErrNotFound)
	}
	if errors.Is(err, ErrNotFound) {
		return enforce.Container{}, enforce.ErrNoContainer
	}
	var hazards []hazard.Finding
	if verb := t.request.Verb; err == nil && (verb == capability.Exec || verb.OnFiles()) {
		hazards, err = t.engine.Hazards(ctx, c)
	}
	if err != nil {
		return enforce.Container{}, err
	}
	t.container = c
	found := facts(c)
	found.Hazards = hazard.Names(hazards)
	return found, nil
}

// checkedContainer settles which container the call acts on. That of an operation which is being
// finished may be gone, and another may have its name.
func (t *target) checkedContainer() error {
	checked := t.permit.Container()
	switch {
	case t.request.Verb.Lists() || t.proposed != nil || t.container != nil && t.container.ID == checked.ID:
		return nil
	case !t.request.Verb.Ends():
		t.container = nil
		return ErrNotFound
	}
	t.container = &engine.Container{ID: checked.ID, Name: checked.Name, Labels: checked.Labels, State: string(Gone)}
	return nil
}
