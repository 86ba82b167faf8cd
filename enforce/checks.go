package enforce

import (
	"cmp"
	"context"
	"errors"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/caveat"
	"github.com/capdock/capdock/internal/verbs"
)

// decide makes all the checks of a call, for [Enforcer.Authorize], [Enforcer.Check] and dry runs.
// [Enforcer.Begin] makes the same two steps, and looks for the call's operation between them.
func (d *decision) decide(ctx context.Context, token capability.Token, resolve Resolver) error {
	if err := d.precheck(ctx, token, resolve); err != nil {
		return err
	}
	return d.lookUp(ctx, resolve)
}

func (d *decision) dryRun(ctx context.Context, token capability.Token, resolve Resolver) error {
	err := d.decide(ctx, token, resolve)
	if err == nil {
		err = d.canSpend(ctx)
	}
	return d.nameCall(err)
}

// precheck checks all that needs no daemon.
func (d *decision) precheck(ctx context.Context, token capability.Token, resolve Resolver) error {
	known := d.forSearch(beforeInspect)
	if d.given {
		known = fullyKnown
	} else if resolve == nil {
		known = d.forSearch(beforeListing)
	}
	switch err := d.checkCall(ctx, token, known); {
	case err != nil:
		return err
	case resolve != nil:
		return d.unmeetable(d.demand())
	case d.given && d.request.Operation != "":
		return badRequest("an operation ID needs its outcome recorded; use Begin")
	case !d.given && (verbs.Of(d.request.Verb).Target != verbs.Every || d.request.Operation != ""):
		return badRequest("only list and events name no container, and they take no operation ID")
	}
	return nil
}

// forSearch returns s with the path unknown, if the call is a search. Caveats on the path are then checked
// for each path that it finds.
func (d *decision) forSearch(s stage) stage {
	if d.request.Verb == capability.FileRead && len(d.request.Paths) == 0 {
		s.unknown |= caveat.Path
	}
	return s
}

// lookUp resolves the container, once, and makes the checks that remain.
func (d *decision) lookUp(ctx context.Context, resolve Resolver) error {
	if resolve == nil {
		return d.checkApprovals()
	}
	container, err := resolve(ctx)
	s := fullyKnown
	switch {
	case errors.Is(err, ErrNoContainer):
		s = containerAbsent
	case err != nil:
		return err
	default:
		d.request.Container = container
	}
	if denial := d.rejudge(ctx, s); denial != nil {
		return denial
	}
	if err != nil {
		// An absent container costs no use, but a token with none left is told nothing and records nothing.
		return cmp.Or(d.canSpend(ctx), err)
	}
	return d.checkApprovals()
}

// rejudge checks a request again, after time has passed.
func (d *decision) rejudge(ctx context.Context, s stage) error {
	if err := d.checkLive(ctx); err != nil {
		return err
	}
	if err := d.judge(d.forSearch(s)); err != nil || d.request.Container.State != stateGone {
		return err
	}
	return d.checkLeftovers()
}
