package enforce

import (
	"context"
	"errors"
	"time"

	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/ledger"
)

// storeTimeout turns a store that hangs, or stays locked, into a denial.
const storeTimeout = 5 * time.Second

// A Store keeps the state that enforcers share: revocations, counts of uses, spent approvals and
// operations. Get one from package sqlstore.
type Store interface{ storeHolder }

type storeHolder = inner.Holder[ledger.Store]

// Errors about the store and its records.
var (
	ErrNoStore        = errors.New("the enforcer has no store")
	ErrNoOperation    = ledger.ErrNoOperation
	ErrOperationTaken = ledger.ErrTaken // another process took the operation over while this one was cut off
)

// ask runs one query, with a timeout. It passes on the errors that are answers (used up, no such
// operation, taken), and turns the rest into denials.
func ask(ctx context.Context, query func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	err := query(limited)
	_, spent := errors.AsType[*ledger.SpentError](err)
	switch {
	case err == nil || spent || errors.Is(err, ErrNoOperation) || errors.Is(err, ErrOperationTaken):
		return err
	case errors.Is(ctx.Err(), context.Canceled): // a missed deadline counts as a slow store instead
		return cancelledDenial(ctx)
	}
	return storeDenial(err)
}

// askFor is ask for a query that returns a value.
func askFor[T any](ctx context.Context, query func(context.Context) (T, error)) (value T, err error) {
	err = ask(ctx, func(ctx context.Context) (err error) {
		value, err = query(ctx)
		return err
	})
	return value, err
}
