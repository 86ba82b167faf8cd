package enforce

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/ledger"
	"github.com/capdock/capdock/internal/names"
)

// maxPaidAttempts is how often one use or approval lets a call be sent. A caller can make an attempt
// fail, so without a bound "once" would mean nothing.
const maxPaidAttempts = 3

// replayOrResume answers a repeated call from its record, or takes the operation over to finish it. It
// returns ErrOperationTaken while the call is to wait for another executor.
func (p *Permit) replayOrResume(ctx context.Context, op Operation, resolve Resolver, waited bool) error {
	asked := p.request
	if err := p.checkLive(ctx); err != nil {
		return err
	}
	if err := p.judgeRecord(&op); err != nil {
		return err
	}
	if p.undecided = op.Running || op.Outcome == Unknown; op.Absent {
		if err := p.checkAbsence(ctx, &op, resolve); err != nil {
			return err
		}
	}
	if op.Running && !asked.Background {
		return ErrOperationTaken
	}
	if op.Running || op.Outcome.OK() {
		return p.answer(ctx, &op, op.RetrySafe)
	}
	again := op.RetrySafe && p.paidFor(&op)
	// A call that waited for an attempt shares its outcome. If it tried again, it would undo a cancellation at
	// once. But an executor that crashed left no outcome to share, unless it had been told to cancel.
	if crashed := op.Outcome == Unknown && op.Error == "" && !op.stored().Cancelled; !again || waited && !crashed {
		return p.answer(ctx, &op, again)
	}
	p.request = asked
	return p.resume(ctx, &op, resolve)
}

// answer makes the record, with its output, the answer to the call.
func (p *Permit) answer(ctx context.Context, judged *Operation, retrySafe bool) error {
	op, err := p.fetch(ctx, judged.stored().Key, new(ledger.Position))
	if errors.Is(err, ErrNoOperation) || err == nil && (op.Attempts != judged.Attempts || op.Outcome != judged.Outcome) {
		return ErrOperationTaken // it has moved on, so look again
	}
	if err != nil {
		return err
	}
	op.RetrySafe, p.recorded = retrySafe, &op
	return nil
}

// checkAbsence guards a record that says that there was no such container. That record has no labels to
// check a token against, and children with no subject share their parent's records. So once such a
// container exists, the record answers only a token with the same grants and caveats.
func (p *Permit) checkAbsence(ctx context.Context, op *Operation, resolve Resolver) error {
	if op.fromSchema1() || op.stored().Authority == authority(p.token.Links) {
		return nil
	}
	_, err := resolve(ctx)
	switch {
	case errors.Is(err, ErrNoContainer):
		return nil
	case err != nil:
		return err
	}
	return conflict(op.ID, "was used by a token with other grants or caveats, before there was such a container; choose a new one")
}

// resume takes over an operation, if its container passes the gate as it is now.
func (p *Permit) resume(ctx context.Context, op *Operation, resolve Resolver) error {
	// If the container is gone, only its recorded facts are left, and judgeRecord has checked those.
	p.request.Container = op.Request.Container
	now, lookUpErr := p.lookAgain(ctx, op.Request.Container, resolve)
	switch {
	case lookUpErr == nil:
		p.request.Container = now
		if err := p.rejudge(ctx, fullyKnown); err != nil {
			return err
		}
		if err := p.checkApproved(op); err != nil {
			return err
		}
		if p.wouldActTwice(op) {
			return p.answer(ctx, op, false)
		}
	case !errors.Is(lookUpErr, ErrNoContainer) && op.Outcome == Unknown:
		return fmt.Errorf("%w: %w", ledger.ErrInDoubt, lookUpErr)
	case !errors.Is(lookUpErr, ErrNoContainer):
		return lookUpErr
	case p.findByID == nil && !names.IsID(p.named):
		return p.answer(ctx, op, true) // it may only have been renamed, and cannot be checked
	}
	next := p.nextAttempt(*op.stored())
	if err := p.spend(ctx, p.e.store.Resume, p.unpaid(op), &next.op); err != nil {
		return err
	}
	if p.attempt = next; p.findByID == nil {
		return lookUpErr
	}
	return nil
}

// lookAgain returns the recorded container as it is now. A new one of the same name does not count.
func (p *Permit) lookAgain(ctx context.Context, recorded Container, resolve Resolver) (now Container, err error) {
	if recorded.ID != "" && p.findByID != nil {
		return p.findByID(ctx, recorded.ID)
	}
	if now, err = resolve(ctx); err == nil && now.ID != recorded.ID {
		return Container{}, ErrNoContainer
	}
	return now, err
}

// wouldActTwice reports whether the container has been started since an attempt that may have taken
// effect. Another start would then run a job again, and another stop or pause would halt a second run for free.
func (p *Permit) wouldActTwice(op *Operation) bool {
	before, now := op.Request.Container.Started, &p.request.Container
	if op.fromSchema1() {
		before = op.Started // schema 1 did not record it
	}
	if op.Attempts == op.stored().FreeAttempts || !now.Started.After(before) {
		return false
	}
	stopped := now.State == "exited" || now.State == "dead"
	halts := p.request.Verb == capability.Stop || p.request.Verb == capability.Pause
	return p.request.Verb == capability.Start && stopped || halts && !stopped && p.prepaid(op)
}

// paidFor reports whether another attempt is within what a use or an approval pays for. Retries are for
// finishing a job, and must not keep an approval alive or multiply a use.
func (d *decision) paidFor(op *Operation) bool {
	if op.stored().Approvals > 0 && d.at.Sub(op.Started) > MaxApprovalTTL {
		return false
	}
	return !d.prepaid(op) || op.Attempts-op.stored().FreeAttempts < maxPaidAttempts
}

// prepaid reports whether another attempt would rest on a use or an approval that is spent already.
func (d *decision) prepaid(op *Operation) bool {
	return op.stored().Approvals > 0 || len(d.unpaid(op)) < len(d.useCounters())
}

// unpaid returns the token's use counters that have not paid for the operation, for another attempt to
// spend. Otherwise a token with no uses left could go on acting, by retrying the failed operations of
// other tokens with the same subjects.
func (d *decision) unpaid(op *Operation) []ledger.Counter {
	if op.fromSchema1() {
		return nil // schema 1 did not record who paid
	}
	return slices.DeleteFunc(d.useCounters(), func(c ledger.Counter) bool { return slices.Contains(op.stored().Payers, c.ID) })
}
