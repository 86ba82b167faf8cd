package enforce

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/ledger"
)

const (
	pollInterval = 50 * time.Millisecond

	// maxPayers bounds a record that many tokens retry. One that is forgotten pays again.
	maxPayers = 4 * capability.MaxLinks
)

// beginOperation records a new operation, or picks up the one that is recorded. While another executor has
// it, beginOperation polls.
func (p *Permit) beginOperation(ctx context.Context, resolve Resolver) error {
	call, err := p.describeCall()
	if err != nil {
		return err
	}
	// The digest is stored, so it leaves out the preview, which a later release may word differently.
	call.ContainerName, call.Entry.Preview = p.named, nil
	input, err := call.Digest()
	if err != nil {
		return badRequest("%v", err)
	}
	asked := *p.request
	for waited := false; ; waited = true {
		request := asked // each try fills in facts of its own
		p.request = &request
		op, err := p.find(ctx, asked.Operation, nil)
		if err == nil {
			err = p.checkOwner(&op)
		}
		switch {
		case errors.Is(err, ErrNoOperation):
			err = p.recordIntent(ctx, input, resolve)
		case err != nil:
		case op.stored().Input != input:
			err = conflict(op.ID, "was used for another call; choose a new one")
		default:
			err = p.replayOrResume(ctx, op, resolve, waited)
		}
		if !errors.Is(err, ErrOperationTaken) {
			return err
		}
		if err := pause(ctx); err != nil {
			return err
		}
	}
}

// recordIntent checks a call under a new ID, and records that it is about to be made.
func (p *Permit) recordIntent(ctx context.Context, input string, resolve Resolver) (err error) {
	// A stop or remove that finds no container is recorded too. Otherwise its repeat would act on a new
	// container of that name.
	lookUpErr := p.lookUp(ctx, resolve)
	absent := p.request.hasNothingToDo(lookUpErr)
	if lookUpErr != nil && !absent {
		// What stands in the way may be the work of the same call, made by another process a moment ago.
		if _, err := p.find(ctx, p.request.Operation, nil); err == nil {
			return ErrOperationTaken
		}
		return lookUpErr
	}
	op := ledger.Operation{
		Key: ledger.Key{Scope: p.ownerScope(), ID: p.request.Operation}, Node: p.request.Node, Input: input,
		Absent: absent, Authority: authority(p.token.Links), Approvals: len(p.approvals),
	}
	if op.Request, err = json.Marshal(p.request); err != nil {
		return badRequest("the container's facts cannot be recorded: they hold text that is not UTF-8, or an impossible time")
	}
	if absent { // nothing is sent, so nothing is spent
		op.Report = ledger.Report{Outcome: string(Unchanged), RetrySafe: true}
		if err := p.spend(ctx, p.e.store.Spend, nil, &op); err != nil {
			return err
		}
		return lookUpErr
	}
	next := p.nextAttempt(op)
	if err := p.spend(ctx, p.e.store.Spend, p.counters(), &next.op); err != nil {
		p.approvals = nil
		return err
	}
	p.attempt = next
	return nil
}

// nextAttempt returns the next attempt at op, under a new executor. It stores nothing.
func (d *decision) nextAttempt(op ledger.Operation) *attempt {
	next := &attempt{op: op, inDoubt: op.Outcome == string(Unknown), renewed: time.Now(), background: d.request.Background}
	next.op.Attempts++
	next.op.Executor, next.op.Running = ledger.Executor(rand.Text()), true
	next.op.Report, next.op.Payers = ledger.Report{RetrySafe: d.request.repeatable()}, slices.Clone(op.Payers)
	for _, counter := range d.useCounters() {
		if !slices.Contains(op.Payers, counter.ID) {
			next.op.Payers = append(next.op.Payers, counter.ID)
		}
	}
	next.op.Payers = next.op.Payers[max(0, len(next.op.Payers)-maxPayers):]
	return next
}

// pause waits between two polls of an operation's record.
func pause(ctx context.Context) error {
	select {
	case <-time.After(pollInterval):
		return nil
	case <-ctx.Done():
		return retryableDenial(CodeCancelled, "the operation is still running, and the wait was given up", context.Cause(ctx))
	}
}
