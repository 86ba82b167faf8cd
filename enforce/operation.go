package enforce

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/ledger"
)

// An Operation is the record of a call that was made under an operation ID.
//
// It belongs to the subjects of the token that made it, by position, so a job that is given a fresh
// token finds its records again.
type Operation struct {
	ID      string  `json:"id"`
	Request Request `json:"request"`         // the facts that were checked
	Absent  bool    `json:"absent,omitzero"` // there was no such container

	Started  time.Time `json:"started"`
	Updated  time.Time `json:"updated"`
	Attempts int       `json:"attempts"`

	// Running says that an executor holds the operation, which then has no Outcome yet. One whose
	// executor fell silent is not running, and its Outcome is [Unknown].
	Running bool `json:"running"`
	Report

	storedPart `json:"-"`
}

type storedPart = inner.Part[*ledger.Operation]

func (op *Operation) stored() *ledger.Operation { return inner.Of(op) }

// fromSchema1 reports whether the first release made the record.
func (op *Operation) fromSchema1() bool { return op.stored().Authority == "" }

func readOperation(stored *ledger.Operation) (Operation, error) {
	op := Operation{
		ID: stored.ID, Absent: stored.Absent, Started: stored.Started, Updated: stored.Updated, Attempts: stored.Attempts,
		Running: stored.Running, storedPart: inner.New(stored),
		Report: Report{Outcome: Outcome(stored.Outcome), RetrySafe: stored.RetrySafe, Error: stored.Error, Result: stored.Result},
	}
	if err := json.Unmarshal(stored.Request, &op.Request); err != nil {
		return Operation{}, storeDenial(fmt.Errorf("the record of operation %q is damaged: %w", stored.ID, err))
	}
	if op.Request.Container.Hazards == nil {
		op.Request.Container.Hazards = []capability.Hazard{} // a record leaves an empty list out
	}
	return op, nil
}

// Operation returns the record of an operation on a node. It needs a token that would allow the
// same call, and spends nothing.
func (e *Enforcer) Operation(ctx context.Context, token capability.Token, node, id string) (Operation, error) {
	return enforcerInternals{e}.Operation(ctx, token, node, id, ledger.Position{})
}

// Operation is [Enforcer.Operation], and loads only the output from a position on.
func (in enforcerInternals) Operation(ctx context.Context, token capability.Token, node, id string, from ledger.Position) (Operation, error) {
	d := decision{e: in.e, request: &Request{Node: node, Operation: id}}
	op, err := d.access(ctx, token, &from)
	if err == nil {
		err = d.nameCall(d.write(ctx, d.record(EventRead)))
	}
	if err != nil {
		return Operation{}, err
	}
	return op, nil
}

// CancelOperation asks whichever executor holds an operation to end it, and does not wait. It needs
// what [Enforcer.Operation] needs.
func (e *Enforcer) CancelOperation(ctx context.Context, token capability.Token, node, id string) error {
	d := decision{e: e, request: &Request{Node: node, Operation: id}}
	op, err := d.access(ctx, token, nil)
	if err != nil {
		return err
	}
	if err := d.checkOwner(&op); err != nil {
		return d.auditDecision(ctx, err)
	}
	// An executor that has fallen silent may come back, and must then find the request.
	if err = d.write(ctx, d.record(EventCancelled)); err == nil && (op.Running || op.Outcome == Unknown) {
		err = ask(ctx, func(ctx context.Context) error { return e.store.Cancel(ctx, op.stored().Key) })
	}
	return d.nameCall(err)
}

// AwaitOperation is [Enforcer.Operation], once the operation is no longer running.
func (e *Enforcer) AwaitOperation(ctx context.Context, token capability.Token, node, id string) (Operation, error) {
	d := decision{e: e, request: &Request{Node: node, Operation: id}}
	for {
		op, err := e.Operation(ctx, token, node, id)
		if err != nil || !op.Running {
			return op, err
		}
		if err := d.awaitEnd(ctx, token, op.stored().Key); err != nil {
			return op, d.nameCall(err)
		}
	}
}

// awaitEnd polls without filling the audit log, for as long as the token is live.
func (d *decision) awaitEnd(ctx context.Context, token capability.Token, key ledger.Key) error {
	for {
		if err := pause(ctx); err != nil {
			return err
		}
		var op Operation
		err := d.verify(ctx, token)
		if err == nil {
			op, err = d.fetch(ctx, key, nil)
		}
		// If the caller gave up during a query, the next pause says that the operation still runs.
		if !op.Running && ctx.Err() == nil {
			return err
		}
	}
}

// access returns the record that the request names, if the token would allow its call.
func (d *decision) access(ctx context.Context, token capability.Token, from *ledger.Position) (Operation, error) {
	var op Operation
	node, id := d.request.Node, d.request.Operation
	err := d.openOperations(ctx, token)
	if err == nil {
		op, err = d.find(ctx, id, from)
	}
	if errors.Is(err, ErrNoOperation) || err == nil && op.Request.Node != node {
		return Operation{}, fmt.Errorf("%w: %s", ErrNoOperation, plain(id))
	}
	if err == nil {
		d.named = "operation." + id // the record's container may be one that the token cannot see
		err = d.judgeRecord(&op)
	}
	if err != nil {
		err = d.auditDecision(ctx, err)
		if denial, ok := errors.AsType[*Denial](err); ok && op.ID != "" {
			// The log has the whole reason. The caller did not name the recorded verb, paths or values.
			denial.Verb, denial.Reason = "", "the token would not allow the recorded call"
		}
		return Operation{}, err
	}
	return op, nil
}

func (d *decision) openOperations(ctx context.Context, token capability.Token) error {
	if err := d.verify(ctx, token); err != nil {
		return err
	}
	if d.e.store == nil {
		return needsStore("an operation")
	}
	return d.checkNode()
}

// judgeRecord checks the token against the facts that an operation recorded.
func (d *decision) judgeRecord(op *Operation) error {
	request := op.Request
	d.request = &request
	if op.Absent {
		return d.judge(d.forSearch(containerAbsent))
	}
	if err := d.judge(d.forSearch(fullyKnown)); err != nil {
		return err
	}
	return d.checkApproved(op)
}

// checkApproved refuses a record that has fewer approvals than the token demands of its call.
func (d *decision) checkApproved(op *Operation) error {
	if need := d.demand(); op.stored().Approvals < need.quorum {
		return &Denial{Code: CodeApproval, Link: need.link, Reason: need.why + ", and the operation was begun without it"}
	}
	return nil
}

// find returns the token's operation with this ID.
func (d *decision) find(ctx context.Context, id string, from *ledger.Position) (op Operation, err error) {
	for _, scope := range d.scopes() {
		if op, err = d.fetch(ctx, ledger.Key{Scope: scope, ID: id}, from); !errors.Is(err, ErrNoOperation) {
			break
		}
	}
	return op, err
}

func (d *decision) fetch(ctx context.Context, key ledger.Key, from *ledger.Position) (Operation, error) {
	ours := d.e.keeper.executorOf(key)
	stored, err := askFor(ctx, func(ctx context.Context) (ledger.Operation, error) { return d.e.store.Operation(ctx, key, from) })
	if err != nil {
		return Operation{}, err
	}
	// If the store took no writes for a while, the lease has run out and the record looks abandoned. But this
	// process holds the attempt, and knows that it still runs.
	if ours != "" && ours == stored.Executor && stored.Outcome == string(Unknown) && stored.Error == "" {
		stored.Running, stored.Outcome = true, ""
	}
	return readOperation(&stored)
}
