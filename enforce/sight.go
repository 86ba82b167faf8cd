package enforce

import (
	"context"
	"errors"
	"slices"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/caveat"
)

// openDetails are the facts of a call that a look at its container does not settle.
const openDetails = caveat.Args | caveat.Path | caveat.Options

// A sighting asks whether a token allows any of some calls on one container.
type sighting struct {
	calls   []Request
	unnamed bool
	resolve func(ctx context.Context, possible []Request) (Container, error)
}

// MayAllow reports whether a call passes the checks that need no daemon. It records nothing.
func (in enforcerInternals) MayAllow(ctx context.Context, token capability.Token, request Request) bool {
	d := in.e.newDecision(&request)
	return d.checkCall(ctx, token, beforeInspect) == nil
}

// Sight lets a token learn which container a reference means, if it could make one of the calls there. It spends
// nothing, and records the answer.
//
// The calls have no arguments, and name the container as the caller did. unnamed says that the reference may be a short ID,
// which no grant can be matched with. resolve is told which calls are still possible.
func (in enforcerInternals) Sight(
	ctx context.Context, token capability.Token, calls []Request, unnamed bool, resolve func(context.Context, []Request) (Container, error),
) error {
	s := sighting{calls, unnamed, resolve}
	d := in.e.newDecision(&Request{Node: s.calls[0].Node, Container: s.calls[0].Container})
	err := d.sight(ctx, token, s)
	if errors.Is(err, ErrDenied) {
		return d.auditDecision(ctx, err)
	}
	if err != nil && !errors.Is(err, ErrNoContainer) {
		return err
	}
	if unwritten := d.write(ctx, d.record(EventResolved)); unwritten != nil {
		return d.nameCall(unwritten)
	}
	if lapsed := d.recheckLive(ctx); lapsed != nil {
		return lapsed
	}
	return err
}

func (d *decision) sight(ctx context.Context, token capability.Token, s sighting) error {
	if err := d.verify(ctx, token); err != nil {
		return err
	}
	if err := d.checkNode(); err != nil {
		return err
	}
	if err := d.canSpend(ctx); err != nil { // a token with no use left is told nothing
		return err
	}
	// One denial serves for absent and for hidden, or short IDs could be guessed digit by digit.
	unseen := &Denial{Code: CodeContainer, Reason: "the token allows no call on a container of this name or ID"}
	early := stage{onlyNamed, caveat.Container | openDetails}
	if s.unnamed {
		early.container = anyContainer
	}
	var why error
	possible := slices.DeleteFunc(s.calls, func(call Request) bool { return !d.allows(call, early, &why) })
	if len(possible) == 0 {
		return unseen
	}
	container, err := s.resolve(ctx, possible)
	known := stage{inspected, openDetails}
	switch {
	case errors.Is(err, ErrNoContainer) && s.unnamed:
		return unseen
	case errors.Is(err, ErrNoContainer) && d.request.Container.ID != "":
		return err // nobody can guess a full ID, so whoever asks has seen that container
	case errors.Is(err, ErrNoContainer):
		known, container = stage{notFound, caveat.Container | openDetails}, d.request.Container
	case err != nil:
		return err
	}
	for _, call := range possible {
		if call.Container = container; d.allows(call, known, &why) {
			d.request.Container = container
			return err
		}
	}
	if s.unnamed {
		return unseen
	}
	return why
}

// allows reports whether d's token passes another call. If not, it sets why.
func (d *decision) allows(call Request, s stage, why *error) bool {
	other := decision{e: d.e, request: &call, token: d.token, at: d.at}
	err := other.judge(s)
	if err != nil {
		*why = err
	}
	return err == nil
}
