package primitives

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/engine"
	"github.com/capdock/capdock/internal/hazard"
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
	return t.inspect
}

// inspect is the one look-up of the caller's reference.
func (t *target) inspect(ctx context.Context) (enforce.Container, error) {
	c, err := t.engine.Inspect(ctx, t.reference())
	if errors.Is(err, engine.ErrBystander) && len(t.request.Container.Name) >= shortIDLen && names.IsHex(t.reference()) {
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

// reacquire finds the container of an operation that is being finished, by its recorded ID alone.
func (t *target) reacquire(ctx context.Context) (err error) {
	recorded := t.permit.Container()
	if recorded.ID == "" || t.container != nil && t.container.ID == recorded.ID {
		return nil
	}
	t.container, err = t.engine.Inspect(ctx, recorded.ID)
	if errors.Is(err, ErrNotFound) && t.request.Verb.Ends() {
		t.container, err = &engine.Container{ID: recorded.ID, Name: recorded.Name, Labels: recorded.Labels}, nil
	}
	return err
}
