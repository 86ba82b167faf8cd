package enforce

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/ledger"
	"github.com/capdock/capdock/internal/verbs"
)

// ErrNoContainer says that there is no such container. It is also primitives.ErrNotFound.
var ErrNoContainer = errors.New("no such container")

// A Resolver looks up the container that a request names.
type Resolver func(context.Context) (Container, error)

// A finder looks a container up by its full ID.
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
// and it must pass the checks as it is now. If the name no longer leads to it, the record is the answer.
//
// Begin keeps the request's maps and slices. Do not change them afterwards.
func (e *Enforcer) Begin(ctx context.Context, token capability.Token, request Request, resolve Resolver) (*Permit, error) {
	permit, _, err := enforcerInternals{e}.Begin(ctx, token, request, resolve, nil)
	return permit, err
}

// Begin is [Enforcer.Begin] for the gate, which can also find a container by its ID. A repeated operation
// then follows its container through a rename, and gets a permit even if the container is gone. With an
// error, Begin also returns the outcome to report.
func (in enforcerInternals) Begin(ctx context.Context, token capability.Token, request Request, resolve Resolver, findByID finder) (*Permit, Outcome, error) {
	p := &Permit{decision: in.e.newDecision(&request), findByID: findByID}
	p.permitPart = inner.New(permitInternals{p})
	err := p.begin(ctx, token, resolve)
	switch _, denied := errors.AsType[*Denial](err); {
	case denied:
		err = p.auditDecision(ctx, err)
	case err != nil:
		err = cmp.Or(p.nameCall(p.finish(ctx, p.unsentReport(err))), err)
	case p.recorded != nil:
		err = p.nameCall(p.write(ctx, p.record(EventReplayed)))
	default:
		if err = p.allow(ctx); err != nil && p.attempt != nil {
			_ = p.e.keeper.finish(ctx, p.attempt, p.unsentReport(err)) // the caller needs the first error
		}
	}
	if err != nil && p.undecided && saysNothingOfTheCall(err) {
		return nil, Unknown, err
	}
	if err != nil {
		return nil, request.outcomeOf(err), err
	}
	p.watch(ctx)
	return p, "", nil
}

// saysNothingOfTheCall reports whether err is a denial that only kept the caller from learning more.
func saysNothingOfTheCall(err error) bool {
	denial, denied := errors.AsType[*Denial](err)
	return denied && slices.Contains([]Code{CodeStore, CodeAudit, CodeExpired, CodeRevoked}, denial.Code)
}

// hasNothingToDo reports whether err says that there is no container to stop or remove, which is a
// success.
func (r *Request) hasNothingToDo(err error) bool {
	return errors.Is(err, ErrNoContainer) && verbs.Of(r.Verb).Ends
}

// outcomeOf returns the outcome of a call that ended with err before it could run.
func (r *Request) outcomeOf(err error) Outcome {
	denial, denied := errors.AsType[*Denial](err)
	switch {
	case denied && denial.Code == CodeCancelled && r.Operation != "":
		return Unknown // the caller stopped waiting, and another executor may be running it
	case denied:
		return Failed
	case r.hasNothingToDo(err):
		return Unchanged
	case errors.Is(err, ledger.ErrInDoubt):
		return Unknown
	}
	return Failed
}

// unsentReport describes a call that ended with err before it could run. Nothing was sent, so a retry is
// safe.
func (p *Permit) unsentReport(err error) Report {
	report := Report{Outcome: Failed, RetrySafe: true, NothingSent: true, Error: err.Error()}
	switch {
	case p.request.hasNothingToDo(err):
		report.Outcome = Unchanged
	case permitInternals{p}.InDoubt() || errors.Is(err, ledger.ErrInDoubt):
		report.Outcome = Unknown
	}
	return report
}

// newDecision starts a decision whose container has yet to be looked up.
func (e *Enforcer) newDecision(request *Request) decision {
	return decision{e: e, request: request, named: request.Container.reference()}
}

// begin makes the checks, and spends what the call costs. Under an operation ID it also sets p.attempt
// or p.recorded.
func (p *Permit) begin(ctx context.Context, token capability.Token, resolve Resolver) error {
	if err := p.precheck(ctx, token, resolve); err != nil {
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

// allow writes the audit record of an allowed call. That takes time, so it then checks the lease and the
// token once more. If either has lapsed, a record of the denial follows.
func (p *Permit) allow(ctx context.Context) error {
	if err := p.auditDecision(ctx, nil); err != nil {
		return err
	}
	if p.attempt != nil {
		if err := p.e.keeper.confirm(ctx, p.attempt); err != nil {
			return p.auditDecision(ctx, err)
		}
	}
	return p.recheckLive(ctx)
}
