package enforce

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/verbs"
)

// watchInterval is how often a running call looks for its revocation. Most looks cost no query.
const watchInterval = 200 * time.Millisecond

// ErrOperationCancelled is the cause of a permit's context after [Enforcer.CancelOperation].
var ErrOperationCancelled = errors.New("the operation was cancelled")

// ErrUnrecorded says that a call's outcome is as reported, but did not reach the store or the audit log.
var ErrUnrecorded = errors.New("the outcome is not on record")

// A Permit is an allowed call in progress. Act on [Permit.Container] under [Permit.Context], and
// then call [Permit.Finish]. Its methods are safe for concurrent use.
type Permit struct {
	decision
	findByID  finder
	undecided bool       // the operation was last seen running, or unknown
	attempt   *attempt   // if the call holds an operation
	recorded  *Operation // if it is answered from a record
	files     changedFiles

	renewal atomic.Pointer[renewal]             // if a stream has a source of tokens
	renewed atomic.Pointer[capability.Contents] // the latest that it has taken

	caller   context.Context
	ctx      context.Context
	cancel   context.CancelCauseFunc
	watchers sync.WaitGroup
	ended    atomic.Bool
	permitPart
}

// Container returns the container that was checked. Act on its ID, never on the caller's reference.
func (p *Permit) Container() Container { return p.request.Container }

// Context returns the context of [Enforcer.Begin], which is now also cancelled if the token is
// revoked, or the operation is cancelled or lost to another executor. Expiry ends only the verbs that
// can stream: events, logs, stats and inspect. [context.Cause] says which it was.
func (p *Permit) Context() context.Context { return p.ctx }

// Recorded returns the record that answers a repeated operation. If it is not nil, run nothing.
func (p *Permit) Recorded() *Operation { return p.recorded }

// Allows reports whether a container that a list or an event names passes the same check.
func (p *Permit) Allows(container Container) bool {
	request := *p.request
	request.Container = container
	return p.passes(&request)
}

// AllowsPath reports whether a path that a search found passes the same check.
func (p *Permit) AllowsPath(path string) bool {
	request := *p.request
	request.Paths = []string{path}
	return !unclean(path) && p.passes(&request)
}

func (p *Permit) passes(request *Request) bool {
	if p.renewal.Load() != nil && p.Live() != nil { // which may put a narrower token in force
		return false
	}
	d := decision{e: p.e, request: request, token: p.inForce(), at: p.e.now()}
	return d.judge(fullyKnown) == nil
}

// Live returns nil if the token is still current and known not to be revoked. A stream calls it
// before it gives out each item.
func (p *Permit) Live() error {
	err := p.checkInForce()
	if !hasExpired(err) || p.renewal.Load() == nil {
		return err
	}
	refused := p.renew()
	switch err = p.checkInForce(); {
	case err == nil || refused == nil:
		return err
	case errors.Is(refused, ErrDenied):
		return refused
	}
	if denial, ok := errors.AsType[*Denial](err); ok {
		denial.Reason, denial.Cause = denial.Reason+"; "+printable(refused.Error()), refused
	}
	return err
}

// Finish records the outcome and ends the permit. Its error matches [ErrUnrecorded]. Only the
// first call counts, and a report with no valid outcome counts as [Unknown].
func (p *Permit) Finish(report Report) error {
	if p.ended.Swap(true) {
		return fmt.Errorf("%w: the permit is finished already", ErrUnrecorded)
	}
	if !report.Outcome.defined() {
		report.Outcome = Unknown
	}
	p.cancel(nil)
	p.watchers.Wait()
	if p.recorded != nil {
		return nil
	}
	return unrecorded(p.finish(p.caller, report))
}

// unrecorded turns a failure of the store or the audit log into [ErrUnrecorded]. The action has happened,
// so the error must not be a denial.
func unrecorded(err error) error {
	if denial, ok := errors.AsType[*Denial](err); ok {
		return fmt.Errorf("%w: %w", ErrUnrecorded, denial.Cause)
	}
	return nil
}

func (p *Permit) finish(ctx context.Context, report Report) error {
	var stored error
	if p.attempt != nil {
		stored = p.e.keeper.finish(ctx, p.attempt, report)
	}
	if p.e.audit == nil {
		return stored
	}
	last := p.decision
	last.token = p.inForce()
	record := last.record(EventOutcome)
	record.Outcome, record.Reason = report.Outcome, report.Error
	p.files.addTo(&record)
	if err := p.write(ctx, record); err != nil {
		return err
	}
	return stored
}

// watch gives the permit its context, and starts watching the token and renewing the operation's lease.
func (p *Permit) watch(ctx context.Context) {
	p.ctx, p.cancel = context.WithCancelCause(ctx)
	p.caller = ctx
	stream := verbs.Of(p.request.Verb).Streams
	if p.e.store != nil || stream || p.e.own.issued(p.token) {
		p.watchers.Go(func() { p.watchToken(stream) })
	}
	if p.attempt != nil {
		p.e.keeper.hold(p.attempt, p.cancel)
	}
}

// watchToken ends a stream once its token cannot be shown to be live. Other work is ended only by
// revocation, since a migration that is killed half way does more harm than one that finishes.
func (p *Permit) watchToken(stream bool) {
	ticks := time.NewTicker(watchInterval)
	defer ticks.Stop()
	for {
		select {
		case <-p.ctx.Done():
			return
		case <-ticks.C:
		}
		if denial, ok := errors.AsType[*Denial](p.Live()); ok && (stream || denial.Code == CodeRevoked) {
			p.cancel(denial)
		} else if ok {
			if denial := p.checkSuccessor(); denial != nil {
				p.cancel(denial)
			}
		}
	}
}
