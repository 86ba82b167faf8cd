package enforce

import (
	"context"
	"errors"
	"time"

	"github.com/capdock/capdock/capability"
)

// storeTimeout turns a store that hangs, or stays locked, into a denial.
const storeTimeout = 5 * time.Second

// RevocationsPage is the most IDs that [Store.Revocations] returns at once. Pages let a set of any
// size load, however little of it fits in one timeout.
const RevocationsPage = 10_000

// A Store keeps the state that enforcers share. Package sqlstore implements it for SQLite and
// PostgreSQL. Each method is atomic, and durable once it returns nil. Leases run on the store's clock.
type Store interface {
	// Revoke adds id to the revoked set.
	Revoke(ctx context.Context, id capability.ID) error

	// Revocations returns the IDs revoked after a cursor, which starts at 0, and the next cursor. Unless
	// it returns a full [RevocationsPage], it has missed none that was committed before the call,
	// whatever order they committed in.
	Revocations(ctx context.Context, after int64) (ids []capability.ID, next int64, err error)

	// Spend adds one to each counter and, unless intent is nil, records it as held by claim. It does
	// all of that or none: it returns ErrOperationTaken if the intent's key is recorded already,
	// and otherwise a *SpentError for the first counter at its limit. The counters have distinct IDs.
	// The store sets the intent's times and counts its first attempt.
	Spend(ctx context.Context, counters []Counter, intent *Operation, claim Claim) error

	// CanSpend returns the *SpentError that Spend would, and changes nothing.
	CanSpend(ctx context.Context, counters []Counter) error

	// Operation returns a record, or ErrNoOperation.
	Operation(ctx context.Context, key OperationKey) (Operation, error)

	// Operations returns the records of a scope that pass the filter, in the order of their IDs and
	// without their Result. The filter's Node and Limit are always set.
	Operations(ctx context.Context, scope string, filter OperationFilter) ([]Operation, error)

	// Resume takes over an operation that nobody holds, whose Attempts is still as given, and whose
	// report is RetrySafe and not OK. It counts the attempt, clears the report and any cancellation,
	// and sets RetrySafe, which is what a crash would leave behind. Otherwise it returns
	// ErrOperationTaken.
	Resume(ctx context.Context, key OperationKey, attempts int, claim Claim, retrySafe bool) error

	// Renew extends claim's lease, stores result unless it is nil, and reports whether Cancel was
	// called. It returns ErrOperationTaken if the operation is finished or has another executor.
	// A lease that ran out can be renewed until another executor takes over.
	Renew(ctx context.Context, key OperationKey, claim Claim, result []byte) (cancelled bool, err error)

	// Finish stores the report and ends the lease. It returns ErrOperationTaken as Renew does.
	Finish(ctx context.Context, key OperationKey, claim Claim, report Report) error

	// Cancel asks the executor of an operation to end it. With no executor it does nothing.
	Cancel(ctx context.Context, key OperationKey) error
}

// Errors about the store and its records.
var (
	ErrNoStore        = errors.New("the enforcer has no store")
	ErrNoOperation    = errors.New("no such operation")
	ErrOperationTaken = errors.New("the operation belongs to another executor")
)

// ask runs one query. It passes on the errors that are a store's answers, and turns the rest into denials.
func ask(ctx context.Context, query func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	err := query(limited)
	_, spent := errors.AsType[*SpentError](err)
	switch {
	case err == nil || spent || errors.Is(err, ErrNoOperation) || errors.Is(err, ErrOperationTaken):
		return err
	case errors.Is(ctx.Err(), context.Canceled): // a deadline that passes here is the slow store's doing
		return givenUp(ctx)
	}
	return storeDenial(err)
}

// A Counter counts the uses of a link or an approval.
type Counter struct {
	ID      string
	Limit   int
	Expires time.Time // after this it can never be spent
}

// A SpentError names a counter that is at its limit.
type SpentError struct{ ID string }

func (e *SpentError) Error() string { return "used up: " + e.ID }

// A Claim is one executor's hold on an operation.
type Claim struct {
	Executor string
	Lease    time.Duration
}
