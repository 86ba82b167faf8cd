package model_test

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/ledger"
)

var errCrashed = errors.New("the process has crashed")

// A mortalStore is the store as one process sees it. Once that is dead, nothing more comes from it.
type mortalStore struct {
	ledger.Store
	dead *atomic.Bool
}

func mortal(store enforce.Store, dead *atomic.Bool) enforce.Store {
	return inner.New[ledger.Store](mortalStore{inner.Of(store), dead})
}

func (s mortalStore) Renew(ctx context.Context, executors []ledger.Executor, lease time.Duration) (ledger.Holds, error) {
	if s.dead.Load() {
		return nil, errCrashed
	}
	return s.Store.Renew(ctx, executors, lease)
}

func (s mortalStore) Finish(ctx context.Context, executor ledger.Executor, report ledger.Report, rest ledger.Update) error {
	if s.dead.Load() {
		return errCrashed
	}
	return s.Store.Finish(ctx, executor, report, rest)
}
