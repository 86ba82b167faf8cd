package primitives

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
)

// An Operation is the record of a call that was made with an [OperationID], or by [Client.Launch].
type Operation struct {
	ID      string          `json:"id"`
	Verb    capability.Verb `json:"verb"`
	Command string          `json:"command,omitzero"`

	// Running says that it has no outcome yet. One whose process died is [Unknown] instead.
	Running  bool      `json:"running"`
	Attempts int       `json:"attempts"`
	Started  time.Time `json:"started"`
	Updated  time.Time `json:"updated"`
	Error    string    `json:"error,omitzero"`

	// Result is as the call returned it. For a running command it holds the output so far, at most
	// about half a second old. For other verbs, and in a listing, only Result.Result says anything.
	Result ExecResult `json:"result"`
}

// Launch is [Client.Exec] in the background. It returns the operation's ID once the call is allowed,
// and the command then runs until it ends, is cancelled, or the fleet closes. Without an
// [OperationID] it makes one up; with that of a running operation it starts nothing.
// It needs an enforcer with a store. See [OnEnd] and [ErrSecretsNotApplied].
func (c *Client) Launch(ctx context.Context, container, command string, args Args, opts ...Option) (id string, err error) {
	opts = slices.Concat([]Option{OperationID("op-" + strings.ToLower(rand.Text()))}, opts)
	allowed, ended := make(chan string, 1), make(chan error, 1)
	background, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	if ctx.Err() != nil {
		cancel(context.Cause(ctx))
	}
	untie := context.AfterFunc(ctx, func() { cancel(context.Cause(ctx)) })
	defer untie()

	launch := call{container: container, entry: command, given: opts, accepts: changing | launching | secretive}
	given, _ := readOptions(opts, launch.accepts) // the gate refuses a bad one
	var onEnd func(ExecResult, error)
	var notApplied error
	launch.launched = func(id string, replayed bool) {
		untie()
		if onEnd = given.onEnd; replayed && len(given.secrets) > 0 {
			notApplied = ErrSecretsNotApplied
		}
		allowed <- id
	}
	go func() {
		defer cancel(nil)
		defer close(allowed)
		result, err := c.exec(background, launch, args)
		if ended <- err; onEnd != nil {
			onEnd(result, err)
		}
	}()
	if id, ok := <-allowed; ok {
		return id, notApplied
	}
	return "", <-ended
}

// Operation returns an operation's record, or [enforce.ErrNoOperation]. This and the other methods
// on operations need a token with the same subjects, which would allow the same call.
// They spend nothing, and work from any process that shares the store.
func (c *Client) Operation(ctx context.Context, id string) (Operation, error) {
	return c.record(ctx, id, (*enforce.Enforcer).Operation)
}

// Wait is [Client.Operation], once the operation is no longer running. Its error is about the
// look-up: what became of the operation is in the record.
func (c *Client) Wait(ctx context.Context, id string) (Operation, error) {
	return c.record(ctx, id, (*enforce.Enforcer).AwaitOperation)
}

// Cancel ends a running operation, and waits for its record, which says whether that was confirmed.
func (c *Client) Cancel(ctx context.Context, id string) (Operation, error) {
	return c.record(ctx, id, func(e *enforce.Enforcer, ctx context.Context, token capability.Token, node, id string) (enforce.Operation, error) {
		if err := e.CancelOperation(ctx, token, node, id); err != nil {
			return enforce.Operation{}, err
		}
		return e.AwaitOperation(ctx, token, node, id)
	})
}

type recordFunc func(e *enforce.Enforcer, ctx context.Context, token capability.Token, node, id string) (enforce.Operation, error)

func (c *Client) record(ctx context.Context, id string, fetch recordFunc) (Operation, error) {
	ctx, held, leave, err := c.enter(ctx)
	if err != nil {
		return Operation{}, err
	}
	defer leave()
	record, err := fetch(c.fleet.enforcer, ctx, held.token, c.node, id)
	if err != nil {
		return Operation{}, err
	}
	return readOperation(&record)
}

// An OperationFilter selects a page of operations.
type OperationFilter struct {
	Outcome Outcome // empty means any; Unknown finds what a crash left undecided
	After   string  // the last ID of the page before
	Limit   int     // zero means 1,000, which is the most
}

// Operations lists the records that the token may see, in the order of their IDs, without output.
func (c *Client) Operations(ctx context.Context, filter OperationFilter) ([]Operation, error) {
	ctx, held, leave, err := c.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	records, err := c.fleet.enforcer.Operations(ctx, held.token,
		enforce.OperationFilter{Node: c.node, Outcome: filter.Outcome, After: filter.After, Limit: filter.Limit})
	operations := make([]Operation, len(records))
	for i := 0; i < len(records) && err == nil; i++ {
		operations[i], err = readOperation(&records[i])
	}
	if err != nil {
		return nil, err
	}
	return operations, nil
}

func readOperation(record *enforce.Operation) (Operation, error) {
	op := Operation{
		ID: record.ID, Verb: record.Request.Verb, Command: record.Request.Command, Running: record.Running,
		Attempts: record.Attempts, Started: record.Started, Updated: record.Updated, Error: record.Error,
		Result: ExecResult{ExitCode: -1},
	}
	_, err := restore(record, &op.Result, Cursor{})
	return op, err
}
