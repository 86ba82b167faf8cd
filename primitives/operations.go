package primitives

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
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
// It needs an enforcer with a store. See [OnEnd].
func (c *Client) Launch(ctx context.Context, container, command string, args Args, opts ...Option) (id string, err error) {
	opts = slices.Concat([]Option{OperationID("op-" + strings.ToLower(rand.Text()))}, opts)
	allowed, ended := make(chan string, 1), make(chan error, 1)
	background, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	if ctx.Err() != nil {
		cancel(context.Cause(ctx))
	}
	untie := context.AfterFunc(ctx, func() { cancel(context.Cause(ctx)) })
	defer untie()

	launch := call{container: container, entry: command, given: opts, accepts: changing | launching}
	given, _ := readOptions(opts, launch.accepts) // the gate refuses a bad one
	var onEnd func(ExecResult, error)
	launch.launched = func(id string) { untie(); onEnd = given.onEnd; allowed <- id }
	go func() {
		defer cancel(nil)
		defer close(allowed)
		result, err := c.exec(background, launch, args)
		if ended <- err; onEnd != nil {
			onEnd(result, err)
		}
	}()
	if id, ok := <-allowed; ok {
		return id, nil
	}
	return "", <-ended
}

// Operation returns an operation's record, or [enforce.ErrNoOperation]. This and the other methods
// on operations need a token with the same issuer and subjects, which would allow the same call.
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
	ctx, leave, err := c.enter(ctx)
	if err != nil {
		return Operation{}, err
	}
	defer leave()
	record, err := fetch(c.fleet.enforcer, ctx, c.token, c.node, id)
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
	ctx, leave, err := c.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	records, err := c.fleet.enforcer.Operations(ctx, c.token,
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
	return op, restore(record, &op.Result)
}

// restore fills in a result from an operation's record.
func restore(record *enforce.Operation, into outcomeHolder) error {
	res, checked := into.result(), record.Request.Container
	res.Container = Container{ID: checked.ID, Name: checked.Name}
	if len(record.Result) > 0 {
		if err := decode(record.Result, into); err != nil {
			res.Outcome, res.RetrySafe = Unknown, false
			return fmt.Errorf("the stored result of operation %s cannot be read: %w", record.ID, err)
		}
	}
	res.Outcome, res.RetrySafe, res.Operation = record.Outcome, record.RetrySafe, record.ID
	return nil
}

// encode gives a result the form in which an operation's record keeps it.
func encode(result outcomeHolder) []byte {
	if res, ok := result.(*ExecResult); ok {
		short := *res
		short.Stdout, short.StdoutGap = abridge(res.Stdout, res.StdoutGap)
		short.Stderr, short.StderrGap = abridge(res.Stderr, res.StderrGap)
		result = &short
	}
	encoded, _ := json.Marshal(result) // results hold nothing that can fail to encode
	return encoded
}

// decode also refuses a gap that is not in its stream, since readers slice at it.
func decode(stored []byte, into outcomeHolder) error {
	if err := json.Unmarshal(stored, into); err != nil {
		return err
	}
	outside := func(gap Gap, kept []byte) bool { return gap.At < 0 || gap.At > len(kept) || gap.Dropped < 0 }
	if res, ok := into.(*ExecResult); ok && (outside(res.StdoutGap, res.Stdout) || outside(res.StderrGap, res.Stderr)) {
		res.Output = Output{}
		return errors.New("a gap lies outside its output")
	}
	return nil
}

// replay answers a repeated call from its record.
func replay(record *enforce.Operation, into outcomeHolder) error {
	err := restore(record, into)
	into.result().Replayed = true
	switch {
	case err != nil || record.Running || record.Outcome.OK():
		return err
	case record.Error == "":
		return fmt.Errorf("%s: operation %s was begun and its end was never recorded; it is not safe to repeat", Unknown, record.ID)
	}
	return errors.New(record.Error)
}
