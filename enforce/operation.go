package enforce

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/capdock/capdock/capability"
)

const (
	// maxOperationsPage bounds one listing.
	maxOperationsPage = 1000

	// minOperationsFetch keeps a short listing from costing a query for each record that it leaves out.
	minOperationsFetch = 100
)

// An OperationKey names an operation. Tokens share a scope if they have the same issuer and the
// same subjects, so a job that is given a fresh token finds its records again.
type OperationKey struct {
	Scope string `json:"-"`
	ID    string `json:"id"`
}

// An Operation is the record of a call that was made under an operation ID.
type Operation struct {
	OperationKey

	// Input is a digest of all that the caller asked for. Request holds the facts that were checked.
	Input     string  `json:"-"`
	Request   Request `json:"request"`
	Absent    bool    `json:"absent,omitzero"`    // there was no such container
	Approvals int     `json:"approvals,omitzero"` // how many were spent

	Started  time.Time `json:"started"`
	Updated  time.Time `json:"updated"`
	Attempts int       `json:"attempts"`

	// Running says that an executor holds the operation, which then has no Outcome yet. One whose
	// executor fell silent is not running, and its Outcome is [Unknown].
	Running bool `json:"running"`
	Report
}

// An OperationFilter selects a page of operations.
type OperationFilter struct {
	Node    string
	Outcome Outcome // empty means any, and running ones too
	After   string  // the last ID of the page before
	Limit   int     // zero means 1,000, which is the most
}

func (o Outcome) defined() bool {
	return o.OK() || o == Failed || o == TimedOut || o == Cancelled || o == Unknown
}

func (d *decision) operationKey(id string) OperationKey {
	// Subjects hold no control characters, so the joined text has one reading.
	sum := sha256.Sum256([]byte(strings.Join(append([]string{d.token.Issuer}, d.token.Subjects()...), "\n")))
	return OperationKey{Scope: hex.EncodeToString(sum[:]), ID: id}
}

// Operation returns the record of an operation on a node. It needs a token that would allow the
// same call, and spends nothing.
func (e *Enforcer) Operation(ctx context.Context, token capability.Token, node, id string) (Operation, error) {
	return e.accessOperation(ctx, token, node, id, EventRead)
}

// CancelOperation asks whichever executor holds an operation to end it, and does not wait. It needs
// what [Enforcer.Operation] needs.
func (e *Enforcer) CancelOperation(ctx context.Context, token capability.Token, node, id string) error {
	op, err := e.accessOperation(ctx, token, node, id, EventCancelled)
	// An executor that has fallen silent may come back, and must then find the request.
	if err != nil || !op.Running && op.Outcome != Unknown {
		return err
	}
	d := decision{e: e, request: &op.Request, named: "operation." + id}
	return d.explain(ask(ctx, func(ctx context.Context) error { return e.store.Cancel(ctx, op.OperationKey) }))
}

// AwaitOperation is [Enforcer.Operation], once the operation is no longer running.
func (e *Enforcer) AwaitOperation(ctx context.Context, token capability.Token, node, id string) (Operation, error) {
	d := decision{e: e, request: &Request{Node: node, Operation: id}}
	for {
		op, err := e.Operation(ctx, token, node, id)
		if err != nil || !op.Running {
			return op, err
		}
		if err := d.awaitEnd(ctx, token, op.OperationKey); err != nil {
			return op, d.explain(err)
		}
	}
}

// awaitEnd polls without filling the audit log, for as long as the token is live.
func (d *decision) awaitEnd(ctx context.Context, token capability.Token, key OperationKey) error {
	for {
		if err := pause(ctx); err != nil {
			return err
		}
		var op Operation
		err := d.verify(ctx, token)
		if err == nil {
			op, err = d.fetch(ctx, key)
		}
		// If the caller gave up during a query, the next pause says that the operation still runs.
		if !op.Running && ctx.Err() == nil {
			return err
		}
	}
}

func (e *Enforcer) accessOperation(ctx context.Context, token capability.Token, node, id string, event Event) (Operation, error) {
	d := decision{e: e, request: &Request{Node: node, Operation: id}}
	var op Operation
	err := d.openOperations(ctx, token)
	if err == nil {
		op, err = d.fetch(ctx, d.operationKey(id))
	}
	if errors.Is(err, ErrNoOperation) || err == nil && op.Request.Node != node {
		return Operation{}, fmt.Errorf("%w: %s", ErrNoOperation, plain(id))
	}
	if err == nil {
		d.named = "operation." + id // the record's container may be one that the token cannot see
		err = d.judgeRecord(&op)
	}
	if err != nil {
		err = d.conclude(ctx, err)
		if denial, ok := errors.AsType[*Denial](err); ok && op.ID != "" {
			// The log has the whole reason. The caller did not name the recorded verb, paths or values.
			denial.Verb, denial.Reason = "", "the token would not allow the recorded call"
		}
		return Operation{}, err
	}
	if err := d.write(ctx, d.record(event)); err != nil {
		return Operation{}, d.explain(err)
	}
	return op, nil
}

// Operations lists the records on filter.Node whose calls the token would allow, in the order of
// their IDs. Filter by [Unknown] to find what a crash left undecided.
func (e *Enforcer) Operations(ctx context.Context, token capability.Token, filter OperationFilter) ([]Operation, error) {
	d := decision{e: e, request: &Request{Node: filter.Node}}
	if err := d.openOperations(ctx, token); err != nil {
		return nil, d.conclude(ctx, err)
	}
	visible, err := d.visibleOperations(ctx, filter)
	if err != nil {
		return nil, d.conclude(ctx, err)
	}
	if err := d.write(ctx, d.record(EventRead)); err != nil {
		return nil, d.explain(err)
	}
	return visible, nil
}

func (d *decision) visibleOperations(ctx context.Context, filter OperationFilter) (visible []Operation, err error) {
	if filter.Outcome != "" && !filter.Outcome.defined() {
		return nil, badRequest("the outcome is none of done, unchanged, failed, timed-out, cancelled and unknown")
	}
	want := filter.Limit
	if want <= 0 || want > maxOperationsPage {
		want = maxOperationsPage
	}
	filter.Limit = max(want, minOperationsFetch)
	for {
		var page []Operation
		if err := ask(ctx, func(ctx context.Context) (err error) {
			page, err = d.e.store.Operations(ctx, d.operationKey("").Scope, filter)
			return err
		}); err != nil {
			return nil, err
		}
		for _, op := range page {
			if one := *d; len(visible) < want && one.judgeRecord(&op) == nil {
				visible = append(visible, op)
			}
		}
		if len(page) < filter.Limit || len(visible) == want {
			return visible, nil
		}
		filter.After = page[len(page)-1].ID
	}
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
	s := fullyKnown
	if op.Absent {
		s = containerAbsent
	}
	if err := d.judge(d.searching(s)); err != nil {
		return err
	}
	if need := d.demand(); !op.Absent && op.Approvals < need.quorum {
		return &Denial{Code: CodeApproval, Link: need.link, Reason: need.why + ", and the operation was begun without it"}
	}
	return nil
}

func (d *decision) fetch(ctx context.Context, key OperationKey) (op Operation, err error) {
	err = ask(ctx, func(ctx context.Context) (err error) {
		op, err = d.e.store.Operation(ctx, key)
		return err
	})
	if err != nil {
		return Operation{}, err
	}
	return op, nil
}
