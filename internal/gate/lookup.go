package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/docker/engine"
	"github.com/capdock/capdock/internal/docker/hazard"
	"github.com/capdock/capdock/internal/ledger"
	"github.com/capdock/capdock/internal/names"
	"github.com/capdock/capdock/internal/verbs"
)

// errShortID must not look like "no such container" to the enforcer, or a stop by short ID would report a
// running container as gone. The price is that it confirms, before labels are checked, that some container
// has the 12 digits which the caller gave.
var errShortID = errors.New("no such container by that name; a short ID is not enough, so give the name or the full ID")

// A lookup finds one call's container for the enforcer, and remembers it for the action.
type lookup struct {
	enforcer *enforce.Enforcer
	engine   *engine.Engine
	call     *Call
	found    *engine.Container
	renewing bool // the call goes on under later tokens, which may ask anything about an image
}

func (l *lookup) resolver() enforce.Resolver {
	switch verbs.Of(l.call.Request.Verb).Target {
	case verbs.Every:
		return nil
	case verbs.Proposed:
		return l.propose
	}
	return l.resolve
}

func (l *lookup) propose(ctx context.Context) (enforce.Container, error) {
	spec := l.call.Proposed
	return l.imageNeeds().propose(ctx, l.engine, enforce.Container{
		Name: l.call.Request.Container.Name, Image: spec.Image, Labels: spec.Labels, Hazards: known(spec.Hazards(l.engine.Sockets()...)),
	})
}

// resolve is the one look-up of the caller's reference.
func (l *lookup) resolve(ctx context.Context) (enforce.Container, error) {
	request := &l.call.Request
	name := request.Container.Name
	facts, err := l.inspect(ctx, cmp.Or(name, request.Container.ID))
	if !errors.Is(err, enforce.ErrNoContainer) || name == "" || request.Options["volumes"] != "true" {
		return facts, err
	}
	// The container is gone, but a remove with Volumes still deletes the volumes that it left.
	if left, failure := l.engine.VolumesOf(ctx, name); len(left) == 0 {
		return facts, cmp.Or(failure, err)
	}
	return enforce.Container{Name: name, State: Gone}, nil
}

func (l *lookup) inspect(ctx context.Context, reference string) (facts enforce.Container, err error) {
	l.found, err = l.engine.Inspect(ctx, reference)
	if errors.Is(err, engine.ErrBystander) && len(reference) >= names.ShortIDLen && names.IsHex(reference) && !names.IsID(reference) {
		return facts, errShortID
	}
	if errors.Is(err, enforce.ErrNoContainer) {
		return facts, enforce.ErrNoContainer // without the daemon's words, which repeat the reference
	}
	if err == nil {
		facts, err = l.imageNeeds().Facts(ctx, l.engine, l.found)
	}
	if err != nil {
		return facts, err
	}
	if !verbs.Of(l.call.Request.Verb).StaysOutside {
		findings, err := l.engine.Hazards(ctx, l.found)
		if err != nil {
			return enforce.Container{}, err
		}
		facts.Hazards = known(findings)
	}
	return facts, nil
}

// known returns the names of the hazards, and never nil, which to the enforcer means that they are not
// known.
func known(findings []hazard.Finding) []capability.Hazard {
	return append([]capability.Hazard{}, hazard.Names(findings)...)
}

// checked returns the container that the enforcer has allowed. For a repeated operation that container may
// be gone, and another may have its name, so the ID decides.
func (l *lookup) checked(allowed enforce.Container) *engine.Container {
	switch {
	case verbs.Of(l.call.Request.Verb).Target != verbs.Existing:
		return nil
	case l.found != nil && l.found.ID == allowed.ID:
		return l.found
	}
	return &engine.Container{ID: allowed.ID, Name: allowed.Name, Labels: allowed.Labels, State: Gone}
}

// explain turns the error of a look-up into that of the call. A short ID is not found. An inspect whose
// reply was lost means that the action was never sent.
func (l *lookup) explain(err error) error {
	switch {
	case errors.Is(err, errShortID):
		return notFound{err}
	case errors.Is(err, engine.ErrUncertain) && !errors.Is(err, ledger.ErrInDoubt):
		return fmt.Errorf("%w: %w", engine.ErrUnreachable, engine.Settled(err)) // only the inspect is in doubt
	}
	return err
}

type notFound struct{ error }

func (notFound) Is(target error) bool { return target == enforce.ErrNoContainer }
