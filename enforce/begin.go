package enforce

import (
	"cmp"
	"context"
	"errors"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/caveat"
	"github.com/capdock/capdock/internal/ledger"
)

// ErrNoContainer is how a [Resolver] says that there is no such container. Package primitives does
// not pass it on: its calls give their own ErrNotFound.
var ErrNoContainer = errors.New("no such container")

// A Resolver looks up the container that a request names.
type Resolver func(context.Context) (Container, error)

type finder = func(ctx context.Context, id string) (Container, error)

// Begin is [Enforcer.Authorize] for a call whose container has yet to be looked up, and whose outcome
// is to be recorded. The request's Container holds only the name or ID that the caller gave. In
// order, Begin
//
//  1. verifies the token and checks all that it can without the container;
//  2. calls resolve, and checks the container;
//  3. checks expiry and revocation again;
//  4. spends approvals and uses, and records the operation's intent;
//  5. writes the audit record.
//
// If resolve returns [ErrNoContainer], so does Begin, provided that the token would have allowed a
// container so named. Its other errors are returned as they are. For list and events, which name no
// container, resolve is nil; filter them with [Permit.Allows]. Likewise a file-read with no paths is
// a search, to be filtered with [Permit.AllowsPath].
//
// With an operation ID that is recorded already, Begin checks the token against the recorded facts,
// and waits for any other executor. Then [Permit.Recorded] holds the answer and nothing is to run, or
// else the permit is to finish the job. For that, resolve must still find the recorded container,
// and it must pass the checks as it is now.
//
// Begin keeps the request's maps and slices. Do not change them afterwards.
func (e *Enforcer) Begin(ctx context.Context, token capability.Token, request Request, resolve Resolver) (*Permit, error) {
	return stages{e}.Begin(ctx, token, request, resolve, nil)
}

// Begin is [Enforcer.Begin] for a caller that can also find a container by its ID. An operation then
// goes on after a rename, and gets a permit even if its container is gone.
func (s stages) Begin(ctx context.Context, token capability.Token, request Request, resolve Resolver, findByID finder) (*Permit, error) {
	p := &Permit{decision: s.e.staged(&request), findByID: findByID}
	err := p.begin(ctx, token, resolve)
	if _, denied := errors.AsType[*Denial](err); denied {
		return nil, p.conclude(ctx, err)
	}
	if err != nil {
		if failure := p.finish(ctx, p.unsent(err)); failure != nil {
			return nil, p.explain(failure)
		}
		return nil, err
	}

	if p.recorded != nil {
		err = p.write(ctx, p.record(EventReplayed))
	} else if err = p.allow(ctx); err != nil && p.attempt != nil {
		_ = p.e.keeper.finish(ctx, p.attempt, p.unsent(err)) // the caller needs the first error
	}
	if err != nil {
		return nil, p.explain(err)
	}
	p.watch(ctx)
	return p, nil
}

// unsent is the report of a call that ended in the gate. Nothing ran, so a later attempt may.
func (p *Permit) unsent(err error) Report {
	report := Report{Outcome: Failed, RetrySafe: true, NothingSent: true, Error: err.Error()}
	switch {
	case errors.Is(err, ErrNoContainer) && p.request.Verb.Ends():
		report.Outcome = Unchanged
	case p.InDoubt() || errors.Is(err, ledger.ErrInDoubt):
		report.Outcome = Unknown
	}
	return report
}

// Rehearse is the dry run of [Enforcer.Begin], as if the operation ID were new. It spends nothing
// and records nothing.
func (e *Enforcer) Rehearse(ctx context.Context, token capability.Token, request Request, resolve Resolver) error {
	d := e.staged(&request)
	err := d.openStaged(ctx, token, resolve)
	if err == nil {
		err = d.lookUp(ctx, resolve)
	}
	if err == nil {
		err = d.canSpend(ctx)
	}
	return d.explain(err)
}

func (e *Enforcer) staged(request *Request) decision {
	return decision{e: e, request: request, named: request.Container.reference()}
}

func (p *Permit) begin(ctx context.Context, token capability.Token, resolve Resolver) error {
	if err := p.openStaged(ctx, token, resolve); err != nil {
		return err
	}
	if p.request.Operation != "" {
		return p.beginOperation(ctx, resolve)
	}
	if err := p.lookUp(ctx, resolve); err != nil {
		return err
	}
	return p.pay(ctx)
}

// allow writes the audit record. If the call cannot go ahead after all, the log says that too.
func (p *Permit) allow(ctx context.Context) error {
	if err := p.conclude(ctx, nil); err != nil {
		return err
	}
	if p.attempt != nil {
		if err := p.e.keeper.confirm(ctx, p.attempt); err != nil {
			return p.conclude(ctx, err)
		}
	}
	return p.lastLook(ctx)
}

// openStaged checks all that needs no daemon.
func (d *decision) openStaged(ctx context.Context, token capability.Token, resolve Resolver) error {
	first := beforeInspect
	if resolve == nil {
		first = beforeListing
	}
	if err := d.open(ctx, token, d.searching(first)); err != nil {
		return err
	}
	if resolve == nil && (!d.request.Verb.Lists() || d.request.Operation != "") {
		return badRequest("only list and events name no container, and they take no operation ID")
	}
	return d.unmeetable(d.demand())
}

// searching leaves the caveats on path to each path that a search finds.
func (d *decision) searching(s stage) stage {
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
	if err := d.judge(d.searching(s)); err != nil || d.request.Container.State != stateGone {
		return err
	}
	return d.checkLeftovers()
}
