// Package ledger says what an enforcer asks of its store. Package sqlstore implements it for SQLite and
// PostgreSQL, and the test kit has one in memory.
package ledger

import (
	"context"
	"errors"
	"time"

	"github.com/capdock/capdock/capability"
)

// RevocationsPage is the most IDs that [Store.Revocations] returns.
const RevocationsPage = 10_000

// A Store keeps the state that enforcers share. Each method is atomic, and durable once it returns
// nil. Leases run on the store's clock.
type Store interface {
	// Revoke adds id to the revoked set. It may be dropped some time after expires, unless that is zero.
	Revoke(ctx context.Context, id capability.ID, expires time.Time) error

	// Revoked returns those of the IDs that are revoked.
	Revoked(ctx context.Context, ids []capability.ID) ([]capability.ID, error)

	// Revocations returns the IDs revoked after a cursor, and the cursor of the latest. Unless it returns a
	// full [RevocationsPage], it has missed none that was committed before the call. It fails if a later
	// release has upgraded the store, or the database has become a standby.
	Revocations(ctx context.Context, after int64) (ids []capability.ID, latest int64, err error)

	// Spend adds one to each counter and, unless it is nil, records op. It does all of that or none: it
	// returns ErrTaken if op's key is recorded already, and otherwise a *SpentError for the first
	// counter at its limit. The counters have distinct IDs. The store sets op's times and counts its
	// first attempt. An op with no executor is recorded as finished.
	Spend(ctx context.Context, counters []Counter, op *Operation, lease time.Duration) error

	// CanSpend returns the *SpentError that Spend would, and changes nothing.
	CanSpend(ctx context.Context, counters []Counter) error

	// Resume is Spend for another attempt. The operation must be held by nobody, be RetrySafe and not
	// have succeeded, and have one attempt fewer than op; otherwise Resume returns ErrTaken. It takes
	// op's Executor, Payers and RetrySafe, and clears the report, the output and any cancellation.
	Resume(ctx context.Context, counters []Counter, op *Operation, lease time.Duration) error

	// Operation returns a record, or ErrNoOperation. Unless from is nil, it has the output from there on.
	Operation(ctx context.Context, key Key, from *Position) (Operation, error)

	// Operations returns the records that pass the filter, in the order of their IDs and without their
	// results.
	Operations(ctx context.Context, filter Filter) ([]Operation, error)

	// Held returns those of the executors that still hold their operations.
	Held(ctx context.Context, executors []Executor) (Holds, error)

	// Renew is Held, and extends their leases. A lease that ran out can be renewed until another
	// executor takes over.
	Renew(ctx context.Context, executors []Executor, lease time.Duration) (Holds, error)

	// Append stores the new output of those executors that still hold their operations.
	Append(ctx context.Context, updates map[Executor]Update) error

	// Finish stores a report and the last of the output, and ends the lease. It returns ErrTaken if
	// the operation has another executor or another outcome. The same report may be given twice.
	Finish(ctx context.Context, executor Executor, report Report, rest Update) error

	// Cancel asks the executor of an operation to end it. With no executor it does nothing.
	Cancel(ctx context.Context, key Key) error
}

// A store's answers.
var (
	ErrNoOperation = errors.New("no such operation")
	ErrTaken       = errors.New("the operation belongs to another executor")
)

// ErrInDoubt marks the failure of a call whose operation has the outcome unknown.
var ErrInDoubt = errors.New("an earlier attempt may have succeeded, and this one did not")

// A Counter counts the uses of a link or an approval.
type Counter struct {
	ID      string
	Limit   int
	Expires time.Time // after this it can never be spent
}

// A SpentError names a counter that is at its limit.
type SpentError struct{ ID string }

func (e *SpentError) Error() string { return "used up: " + e.ID }
