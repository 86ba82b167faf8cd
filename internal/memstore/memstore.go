// Package memstore keeps an enforcer's durable state in memory, for tests. It behaves as package
// sqlstore does, except that it never prunes and lasts only as long as the process.
package memstore

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
)

// A Store is an [enforce.Store] in memory. Several enforcers may share one.
type Store struct {
	mu         sync.Mutex
	revoked    []capability.ID // the cursor is an index into this
	isRevoked  map[capability.ID]bool
	used       map[string]int
	operations map[enforce.OperationKey]*record
}

var _ enforce.Store = (*Store)(nil)

type record struct {
	op        enforce.Operation // without its Request
	node      string
	request   []byte // encoded, so that it shares no map or slice with a caller
	executor  string // empty once finished
	leaseEnds time.Time
	cancelled bool
}

// New returns an empty store.
func New() *Store {
	return &Store{isRevoked: map[capability.ID]bool{}, used: map[string]int{}, operations: map[enforce.OperationKey]*record{}}
}

func (s *Store) atomically(ctx context.Context, do func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return do()
}

// Revoke implements [enforce.Store].
func (s *Store) Revoke(ctx context.Context, id capability.ID) error {
	return s.atomically(ctx, func() error {
		if !s.isRevoked[id] {
			s.isRevoked[id], s.revoked = true, append(s.revoked, id)
		}
		return nil
	})
}

// Revocations implements [enforce.Store].
func (s *Store) Revocations(ctx context.Context, after int64) (ids []capability.ID, next int64, err error) {
	err = s.atomically(ctx, func() error {
		rest := s.revoked[min(after, int64(len(s.revoked))):]
		ids = slices.Clone(rest[:min(len(rest), enforce.RevocationsPage)])
		return nil
	})
	return ids, after + int64(len(ids)), err
}

// Spend implements [enforce.Store].
func (s *Store) Spend(ctx context.Context, counters []enforce.Counter, intent *enforce.Operation, claim enforce.Claim) error {
	return s.atomically(ctx, func() error {
		if intent != nil && s.operations[intent.OperationKey] != nil {
			return enforce.ErrOperationTaken
		}
		if err := s.canSpend(counters); err != nil {
			return err
		}
		if intent != nil {
			request, err := json.Marshal(&intent.Request)
			if err != nil {
				return fmt.Errorf("encoding the request: %w", err)
			}
			r := &record{node: intent.Request.Node, request: request, op: enforce.Operation{
				OperationKey: intent.OperationKey, Input: intent.Input, Absent: intent.Absent, Approvals: intent.Approvals,
			}}
			r.attempt(claim, intent.RetrySafe)
			r.op.Started = r.op.Updated
			s.operations[intent.OperationKey] = r
		}
		for _, c := range counters {
			s.used[c.ID]++
		}
		return nil
	})
}

// CanSpend implements [enforce.Store].
func (s *Store) CanSpend(ctx context.Context, counters []enforce.Counter) error {
	return s.atomically(ctx, func() error { return s.canSpend(counters) })
}

func (s *Store) canSpend(counters []enforce.Counter) error {
	for _, c := range counters {
		if s.used[c.ID] >= c.Limit {
			return &enforce.SpentError{ID: c.ID}
		}
	}
	return nil
}

// Operation implements [enforce.Store].
func (s *Store) Operation(ctx context.Context, key enforce.OperationKey) (op enforce.Operation, err error) {
	err = s.atomically(ctx, func() error {
		r := s.operations[key]
		if r == nil {
			return enforce.ErrNoOperation
		}
		op = r.status()
		op.Result = bytes.Clone(op.Result)
		return json.Unmarshal(r.request, &op.Request)
	})
	return op, err
}

// Operations implements [enforce.Store].
func (s *Store) Operations(ctx context.Context, scope string, filter enforce.OperationFilter) (ops []enforce.Operation, err error) {
	err = s.atomically(ctx, func() error {
		for key, r := range s.operations {
			if key.Scope != scope || key.ID <= filter.After || r.node != filter.Node {
				continue
			}
			if op := r.status(); filter.Outcome == "" || op.Outcome == filter.Outcome {
				ops = append(ops, op)
			}
		}
		slices.SortFunc(ops, func(a, b enforce.Operation) int { return cmp.Compare(a.ID, b.ID) })
		ops = ops[:min(len(ops), filter.Limit)]
		for i := range ops {
			ops[i].Result = nil
			if err := json.Unmarshal(s.operations[ops[i].OperationKey].request, &ops[i].Request); err != nil {
				return err
			}
		}
		return nil
	})
	return ops, err
}

// Resume implements [enforce.Store].
func (s *Store) Resume(ctx context.Context, key enforce.OperationKey, attempts int, claim enforce.Claim, retrySafe bool) error {
	return s.atomically(ctx, func() error {
		r := s.operations[key]
		if r == nil {
			return enforce.ErrOperationTaken
		}
		if op := r.status(); op.Attempts != attempts || op.Running || op.Outcome.OK() || !op.RetrySafe {
			return enforce.ErrOperationTaken
		}
		r.attempt(claim, retrySafe)
		return nil
	})
}

// Renew implements [enforce.Store].
func (s *Store) Renew(ctx context.Context, key enforce.OperationKey, claim enforce.Claim, result []byte) (cancelled bool, err error) {
	err = s.asExecutor(ctx, key, claim, func(r *record) {
		r.leaseEnds, cancelled = time.Now().Add(claim.Lease), r.cancelled
		if result != nil {
			r.op.Result = bytes.Clone(result)
		}
	})
	return cancelled, err
}

// Finish implements [enforce.Store].
func (s *Store) Finish(ctx context.Context, key enforce.OperationKey, claim enforce.Claim, report enforce.Report) error {
	return s.asExecutor(ctx, key, claim, func(r *record) {
		report.Result = bytes.Clone(report.Result)
		r.op.Report, r.executor, r.leaseEnds = report, "", time.Time{}
	})
}

// Cancel implements [enforce.Store].
func (s *Store) Cancel(ctx context.Context, key enforce.OperationKey) error {
	return s.atomically(ctx, func() error {
		if r := s.operations[key]; r != nil {
			r.cancelled = true
		}
		return nil
	})
}

func (s *Store) asExecutor(ctx context.Context, key enforce.OperationKey, claim enforce.Claim, change func(*record)) error {
	return s.atomically(ctx, func() error {
		r := s.operations[key]
		if r == nil || r.executor == "" || r.executor != claim.Executor {
			return enforce.ErrOperationTaken
		}
		change(r)
		r.op.Updated = time.Now().UTC()
		return nil
	})
}

// attempt hands the operation to an executor, with the report that a crash would leave behind.
func (r *record) attempt(claim enforce.Claim, retrySafe bool) {
	now := time.Now()
	r.op.Attempts++
	r.op.Updated, r.op.Report = now.UTC(), enforce.Report{Outcome: enforce.Unknown, RetrySafe: retrySafe}
	r.executor, r.leaseEnds, r.cancelled = claim.Executor, now.Add(claim.Lease), false
}

func (r *record) status() enforce.Operation {
	op := r.op
	if op.Running = time.Now().Before(r.leaseEnds); op.Running {
		op.Outcome = ""
	}
	return op
}
