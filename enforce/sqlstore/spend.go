package sqlstore

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/capdock/capdock/internal/ledger"
	"github.com/capdock/capdock/internal/sqldb"
)

func (s *tables) Spend(ctx context.Context, counters []ledger.Counter, op *ledger.Operation, lease time.Duration) error {
	s.pruneIfDue(ctx)
	return s.write(ctx, func(c conn) error {
		if op != nil {
			if err := c.recordIntent(op, lease); err != nil {
				return err
			}
		}
		return c.spend(counters)
	})
}

func (s *tables) Resume(ctx context.Context, counters []ledger.Counter, op *ledger.Operation, lease time.Duration) error {
	return s.write(ctx, func(c conn) error {
		if err := c.takeOver(op, lease); err != nil {
			return err
		}
		return c.spend(counters)
	})
}

// spend comes after a transaction has locked its operation, and takes the counters in one order, so
// that no two can deadlock.
func (c conn) spend(counters []ledger.Counter) error {
	spent := map[string]bool{}
	for _, counter := range slices.SortedFunc(slices.Values(counters), func(a, b ledger.Counter) int { return cmp.Compare(a.ID, b.ID) }) {
		// An expiry that the database thinks past is moved up to now, so that the row outlives a
		// token that an enforcer with a slow clock still accepts.
		changed, err := c.Exec(`
			INSERT INTO capdock_counters AS c (id, used, expires) VALUES ($1, 1, {greatest}($2, {now}))
			ON CONFLICT (id) DO UPDATE SET used = c.used + 1 WHERE c.used < $3`,
			counter.ID, counter.Expires.UnixMilli(), counter.Limit)
		if err != nil {
			return err
		}
		spent[counter.ID] = changed == 0 || counter.Limit < 1
	}
	for _, counter := range counters {
		if spent[counter.ID] {
			return &ledger.SpentError{ID: counter.ID}
		}
	}
	return nil
}

func (s *tables) CanSpend(ctx context.Context, counters []ledger.Counter) error {
	return s.read(ctx, func(c conn) error {
		for _, counter := range counters {
			used, err := sqldb.ScanOne[int](c.Row(`SELECT coalesce(max(used), 0) FROM capdock_counters WHERE id = $1`, counter.ID))
			if err != nil {
				return err
			}
			if used >= counter.Limit {
				return &ledger.SpentError{ID: counter.ID}
			}
		}
		return nil
	})
}
