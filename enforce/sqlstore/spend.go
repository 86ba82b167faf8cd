package sqlstore

import (
	"cmp"
	"context"
	"slices"

	"github.com/capdock/capdock/enforce"
)

// Spend implements [enforce.Store].
func (s *Store) Spend(ctx context.Context, counters []enforce.Counter, intent *enforce.Operation, claim enforce.Claim) error {
	s.pruneIfDue(ctx)
	// Every transaction locks its intent first and then its counters in one order, so none can deadlock.
	sorted := slices.SortedFunc(slices.Values(counters), func(a, b enforce.Counter) int { return cmp.Compare(a.ID, b.ID) })
	return s.write(ctx, func(c conn) error {
		if intent != nil {
			if err := c.recordIntent(intent, claim); err != nil {
				return err
			}
		}
		spent := map[string]bool{}
		for _, counter := range sorted {
			// An expiry that the database thinks past is moved up to now, so that the row outlives a
			// token that an enforcer with a slow clock still accepts.
			changed, err := c.exec(`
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
				return &enforce.SpentError{ID: counter.ID}
			}
		}
		return nil
	})
}

// CanSpend implements [enforce.Store].
func (s *Store) CanSpend(ctx context.Context, counters []enforce.Counter) error {
	return s.read(ctx, func(c conn) error {
		for _, counter := range counters {
			var used int
			if err := c.row(`SELECT coalesce(max(used), 0) FROM capdock_counters WHERE id = $1`, counter.ID).Scan(&used); err != nil {
				return err
			}
			if used >= counter.Limit {
				return &enforce.SpentError{ID: counter.ID}
			}
		}
		return nil
	})
}
