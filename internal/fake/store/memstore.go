// Package fakestore keeps an enforcer's durable state in memory, for tests. It behaves as package
// sqlstore does, except that it never prunes and lasts only as long as the process.
package fakestore

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/ledger"
)

type store struct {
	mu         sync.Mutex
	revoked    []capability.ID // the cursor is an index into this
	isRevoked  map[capability.ID]bool
	used       map[string]int
	operations map[ledger.Key]*record
	executors  map[ledger.Executor]*record
}

// New returns an empty store. Several enforcers may share it.
func New() inner.Holder[ledger.Store] {
	return inner.New[ledger.Store](&store{
		isRevoked: map[capability.ID]bool{}, used: map[string]int{},
		operations: map[ledger.Key]*record{}, executors: map[ledger.Executor]*record{},
	})
}

func (s *store) atomically(ctx context.Context, do func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return do()
}

func (s *store) Revoke(ctx context.Context, id capability.ID, _ time.Time) error {
	return s.atomically(ctx, func() error {
		if !s.isRevoked[id] {
			s.isRevoked[id], s.revoked = true, append(s.revoked, id)
		}
		return nil
	})
}

func (s *store) Revoked(ctx context.Context, ids []capability.ID) (revoked []capability.ID, err error) {
	err = s.atomically(ctx, func() error {
		revoked = slices.DeleteFunc(slices.Clone(ids), func(id capability.ID) bool { return !s.isRevoked[id] })
		return nil
	})
	return revoked, err
}

func (s *store) Revocations(ctx context.Context, after int64) (ids []capability.ID, latest int64, err error) {
	err = s.atomically(ctx, func() error {
		latest = int64(len(s.revoked))
		rest := s.revoked[min(after, latest):]
		ids = slices.Clone(rest[:min(len(rest), ledger.RevocationsPage)])
		return nil
	})
	return ids, latest, err
}

func (s *store) Spend(ctx context.Context, counters []ledger.Counter, op *ledger.Operation, lease time.Duration) error {
	return s.atomically(ctx, func() error {
		if op != nil && s.operations[op.Key] != nil {
			return ledger.ErrTaken
		}
		if err := s.spend(counters); err != nil || op == nil {
			return err
		}
		r := &record{op: *op}
		r.op.Started, r.op.Attempts, r.op.FreeAttempts = time.Now().UTC(), 0, 0
		s.operations[op.Key] = r
		if s.attempt(r, op, lease); op.Executor == "" {
			r.op.Outcome, r.leaseEnds = op.Outcome, time.Time{}
		}
		return nil
	})
}

func (s *store) Resume(ctx context.Context, counters []ledger.Counter, op *ledger.Operation, lease time.Duration) error {
	return s.atomically(ctx, func() error {
		r := s.operations[op.Key]
		if r == nil || !r.resumable() || r.op.Attempts+1 != op.Attempts {
			return ledger.ErrTaken
		}
		if err := s.spend(counters); err != nil {
			return err
		}
		s.attempt(r, op, lease)
		return nil
	})
}

func (s *store) spend(counters []ledger.Counter) error {
	if err := s.canSpend(counters); err != nil {
		return err
	}
	for _, c := range counters {
		s.used[c.ID]++
	}
	return nil
}

func (s *store) CanSpend(ctx context.Context, counters []ledger.Counter) error {
	return s.atomically(ctx, func() error { return s.canSpend(counters) })
}

func (s *store) canSpend(counters []ledger.Counter) error {
	for _, c := range counters {
		if s.used[c.ID] >= c.Limit {
			return &ledger.SpentError{ID: c.ID}
		}
	}
	return nil
}
