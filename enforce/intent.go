package enforce

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
)

const (
	// minLease leaves a busy machine time for several renewals.
	minLease = 500 * time.Millisecond

	// maxRenewalGap bounds how stale the stored progress is, and how long a cancellation waits.
	maxRenewalGap = 500 * time.Millisecond

	pollInterval = 50 * time.Millisecond
)

// An intent is an operation that this executor holds.
type intent struct {
	Operation
	claim    Claim
	inDoubt  bool      // an earlier attempt may have happened
	claimed  time.Time // on the monotonic clock, from before the store was asked
	progress atomic.Pointer[func() []byte]
}

func (d *decision) claim(op Operation) *intent {
	op.Attempts++
	op.Running, op.Report = true, Report{RetrySafe: d.request.repeatable()}
	return &intent{Operation: op, claim: Claim{Executor: rand.Text(), Lease: d.e.lease}, claimed: time.Now()}
}

// Progress gives the permit a function that encodes the result so far, or returns nil if it has not
// changed. Under an operation ID it is stored a few times a second, for other processes to read.
func (p *Permit) Progress(encode func() []byte) {
	if p.intent != nil {
		p.intent.progress.Store(&encode)
	}
}

// beginOperation records a new intent, or picks up the one that is recorded.
func (p *Permit) beginOperation(ctx context.Context, resolve Resolver) error {
	call, err := p.call()
	if err != nil {
		return err
	}
	// The digest is stored, and a preview may be worded otherwise by the release that reads it.
	call.ContainerName, call.Entry.Preview = p.named, nil
	input, err := call.Digest()
	if err != nil {
		return badRequest("%v", err)
	}
	key := p.operationKey(p.request.Operation)
	background := p.request.Background // a replay puts the recorded request in its place
	for waited := false; ; waited = true {
		op, err := p.fetch(ctx, key)
		switch {
		case errors.Is(err, ErrNoOperation):
			err = p.recordIntent(ctx, Operation{OperationKey: key, Input: input}, resolve)
		case err != nil:
		case op.Input != input:
			err = &Denial{Code: CodeConflict, Reason: "the operation ID " + key.ID + " was used for another call; choose a new one"}
		default:
			err = p.replay(ctx, op, background, waited)
		}
		if !errors.Is(err, ErrOperationTaken) {
			return err
		}
		if err := pause(ctx); err != nil {
			return err
		}
	}
}

func (p *Permit) recordIntent(ctx context.Context, op Operation, resolve Resolver) error {
	// That a container was gone is recorded too, so that a repeat leaves a new one of its name alone.
	found := p.lookUp(ctx, resolve)
	if op.Absent = errors.Is(found, ErrNoContainer) && p.request.Verb.Ends(); found != nil && !op.Absent {
		return found
	}
	op.Request, op.Approvals = *p.request, len(p.approvals)
	op.Request.Data, op.Request.Approvals = nil, nil
	if _, err := json.Marshal(&op.Request); err != nil {
		// The store would fail too, and that would read as a fault that may pass.
		return badRequest("the container's facts cannot be recorded: they hold text that is not UTF-8, or an impossible time")
	}
	in := p.claim(op)
	spender := p.decision
	if op.Absent {
		spender.token.Links = nil // nothing is sent, so nothing is spent
	}
	if err := spender.spend(ctx, in); err != nil {
		p.approvals = nil
		return err
	}
	p.intent, p.spent = in, true
	return found
}

// confirmLease makes sure that work starts with most of a lease. Waiting for the store or the audit
// log may have used it up, and another executor may have the operation by now.
func (p *Permit) confirmLease(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	for in := p.intent; in != nil && time.Since(in.claimed) > in.claim.Lease/2; {
		in.claimed = time.Now()
		if _, err := p.e.store.Renew(ctx, in.OperationKey, in.claim, nil); err != nil {
			return passing(CodeStore, "the operation's lease could not be kept", err)
		}
	}
	return nil
}

// keepLease holds the operation until Finish, and cancels the work as soon as it may not.
func (p *Permit) keepLease() {
	in := p.intent
	lapse := time.AfterFunc(time.Until(in.claimed.Add(in.claim.Lease)), func() {
		p.cancel(fmt.Errorf("the store could not be reached for %v, so the operation may pass to another executor", in.claim.Lease))
	})
	defer lapse.Stop()
	ticks := time.NewTicker(min(in.claim.Lease/5, maxRenewalGap))
	defer ticks.Stop()
	var unsaved []byte
	for {
		select {
		case <-p.finished:
			return
		case <-ticks.C:
		}
		if encode := in.progress.Load(); encode != nil {
			if latest := (*encode)(); latest != nil {
				unsaved = latest
			}
		}
		asked := time.Now()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(p.ctx), storeTimeout)
		cancelled, err := p.e.store.Renew(ctx, in.OperationKey, in.claim, unsaved)
		cancel()
		if err == nil {
			unsaved = nil
			lapse.Reset(time.Until(asked.Add(in.claim.Lease)))
		}
		switch {
		case errors.Is(err, ErrOperationTaken):
			p.cancel(err)
			return
		case cancelled:
			p.cancel(ErrOperationCancelled)
		}
	}
}

func (p *Permit) storeReport(ctx context.Context, report Report) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	if err := p.e.store.Finish(ctx, p.intent.OperationKey, p.intent.claim, report); err != nil {
		return storeDenial(err)
	}
	return nil
}

func pause(ctx context.Context) error {
	select {
	case <-time.After(pollInterval):
		return nil
	case <-ctx.Done():
		return passing(CodeCancelled, "the operation is still running, and the wait was given up", context.Cause(ctx))
	}
}
