package fakestore

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/capdock/capdock/internal/ledger"
)

type record struct {
	op        ledger.Operation
	leaseEnds time.Time // zero once there is a report
	cancelled bool
}

// attempt hands the operation to an executor, with the report that a crash would leave behind.
func (s *store) attempt(r *record, op *ledger.Operation, lease time.Duration) {
	now := time.Now()
	delete(s.executors, r.op.Executor)
	s.executors[op.Executor] = r
	r.op.Attempts++
	r.op.Executor, r.op.Payers, r.op.Updated, r.op.Output = op.Executor, op.Payers, now.UTC(), nil
	r.op.Report, r.leaseEnds, r.cancelled = ledger.Report{Outcome: "unknown", RetrySafe: op.RetrySafe}, now.Add(lease), false
}

// status returns the record without its output.
func (r *record) status() ledger.Operation {
	op := r.op
	op.Cancelled = r.cancelled
	if op.Running, op.Output = time.Now().Before(r.leaseEnds), nil; op.Running {
		op.Outcome = ""
	}
	return op
}

func (r *record) resumable() bool {
	op := r.status()
	return !op.Running && op.RetrySafe && op.Outcome != "done" && op.Outcome != "unchanged"
}

func (s *store) Operation(ctx context.Context, key ledger.Key, from *ledger.Position) (op ledger.Operation, err error) {
	err = s.atomically(ctx, func() error {
		r := s.operations[key]
		if r == nil {
			return ledger.ErrNoOperation
		}
		op = r.status()
		op.Result = bytes.Clone(op.Result)
		for i := 0; from != nil && i < len(r.op.Output); i++ {
			piece, rest := r.op.Output[i], r.op.Output[i+1:]
			if len(rest) == 0 || rest[0].Stream != piece.Stream || rest[0].Start > from[piece.Stream] {
				op.Output = append(op.Output, piece)
			}
		}
		return nil
	})
	return op, err
}

func (s *store) Operations(ctx context.Context, filter ledger.Filter) (ops []ledger.Operation, err error) {
	err = s.atomically(ctx, func() error {
		for key, r := range s.operations {
			op := r.status()
			if key.Scope == filter.Scope && key.ID > filter.After && op.Node == filter.Node && (filter.Outcome == "" || op.Outcome == filter.Outcome) {
				op.Result = nil
				ops = append(ops, op)
			}
		}
		return nil
	})
	slices.SortFunc(ops, func(a, b ledger.Operation) int { return cmp.Compare(a.ID, b.ID) })
	return ops[:min(len(ops), filter.Limit)], err
}

func (s *store) Held(ctx context.Context, executors []ledger.Executor) (ledger.Holds, error) {
	return s.eachHeld(ctx, executors, func(*record) {})
}

func (s *store) Renew(ctx context.Context, executors []ledger.Executor, lease time.Duration) (ledger.Holds, error) {
	return s.eachHeld(ctx, executors, func(r *record) { r.leaseEnds, r.op.Updated = time.Now().Add(lease), time.Now().UTC() })
}

func (s *store) eachHeld(ctx context.Context, executors []ledger.Executor, change func(*record)) (ledger.Holds, error) {
	holds := ledger.Holds{}
	return holds, s.atomically(ctx, func() error {
		for _, executor := range executors {
			if r := s.executors[executor]; r != nil && !r.leaseEnds.IsZero() {
				change(r)
				holds[executor] = r.cancelled
			}
		}
		return nil
	})
}

func (s *store) Append(ctx context.Context, updates map[ledger.Executor]ledger.Update) error {
	for executor, update := range updates {
		if _, err := s.eachHeld(ctx, []ledger.Executor{executor}, func(r *record) { r.update(update) }); err != nil {
			return err
		}
	}
	return nil
}

func (r *record) update(update ledger.Update) {
	for _, span := range update.Drop {
		r.op.Output = slices.DeleteFunc(r.op.Output, func(p ledger.Piece) bool {
			return p.Stream == span.Stream && p.Start >= span.Start && p.End() <= span.End
		})
	}
	for _, piece := range update.Add {
		piece.Data = bytes.Clone(piece.Data)
		switch i, found := slices.BinarySearchFunc(r.op.Output, piece, func(a, b ledger.Piece) int {
			return cmp.Or(cmp.Compare(a.Stream, b.Stream), cmp.Compare(a.Start, b.Start))
		}); {
		case !found:
			r.op.Output = slices.Insert(r.op.Output, i, piece)
		case piece.End() > r.op.Output[i].End():
			r.op.Output[i] = piece
		}
	}
}

func (s *store) Finish(ctx context.Context, executor ledger.Executor, report ledger.Report, rest ledger.Update) error {
	return s.atomically(ctx, func() error {
		r := s.executors[executor]
		if r == nil || r.leaseEnds.IsZero() && r.op.Outcome != report.Outcome {
			return ledger.ErrTaken
		}
		if report.Free && !r.leaseEnds.IsZero() {
			r.op.FreeAttempts++
		}
		report.Result, report.Free = bytes.Clone(report.Result), false
		r.op.Report, r.op.Updated, r.leaseEnds = report, time.Now().UTC(), time.Time{}
		r.update(rest)
		return nil
	})
}

func (s *store) Cancel(ctx context.Context, key ledger.Key) error {
	return s.atomically(ctx, func() error {
		if r := s.operations[key]; r != nil && !r.leaseEnds.IsZero() {
			r.cancelled = true
		}
		return nil
	})
}
