package enforce

import (
	"context"
	"slices"

	"github.com/capdock/capdock/capability"
)

// maxPaidAttempts is how often one use or approval lets a command be tried. A caller can make an
// attempt fail, so without a bound "once" would mean nothing.
const maxPaidAttempts = 3

// replay answers a repeated call from its record, or takes the operation over to finish it. It
// returns ErrOperationTaken while the call is to wait for another executor.
func (p *Permit) replay(ctx context.Context, op Operation, background, waited bool) error {
	if err := p.checkLive(ctx); err != nil {
		return err
	}
	if err := p.judgeRecord(&op); err != nil {
		return err
	}
	if op.RetrySafe && !op.Running && !op.Outcome.OK() {
		op.RetrySafe = p.paidFor(&op)
	}
	// A call that waited for an attempt shares its outcome, or a cancellation would be undone at once.
	silent := op.Outcome == Unknown && op.Error == ""
	switch {
	case op.Absent && op.Outcome.OK():
		return ErrNoContainer
	case op.Running && !background:
		return ErrOperationTaken
	case op.Running || op.Outcome.OK() || !op.RetrySafe || waited && !silent:
		p.recorded = &op
		return nil
	}

	in := p.claim(op)
	in.inDoubt = op.Outcome == Unknown
	if err := ask(ctx, func(ctx context.Context) error {
		return p.e.store.Resume(ctx, op.OperationKey, op.Attempts, in.claim, in.RetrySafe)
	}); err != nil {
		return err
	}
	if p.intent = in; op.Absent {
		return ErrNoContainer
	}
	return nil
}

// paidFor reports whether what the first attempt spent covers another. A replay spends nothing, so
// it may finish a job, and must not become a way to keep an approval or to multiply a use.
func (d *decision) paidFor(op *Operation) bool {
	counted := slices.ContainsFunc(d.token.Links, func(l capability.Link) bool { return l.Uses > 0 })
	switch verb := op.Request.Verb; {
	case op.Approvals == 0 && !counted:
		return true
	case op.Approvals > 0 && d.at.Sub(op.Started) > MaxApprovalTTL:
		return false
	case verb.Ends() || verb == capability.Start:
		return true // these change the recorded container once, however often they are tried
	}
	return op.Attempts < maxPaidAttempts
}
