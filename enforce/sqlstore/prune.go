package sqlstore

import (
	"context"
	"time"
)

const (
	// counterGrace keeps a counter long after its expiry, so that no likely clock skew revives a use.
	counterGrace = 7 * 24 * time.Hour

	// pruneBatch is more rows than one Spend can add, so pruning always catches up.
	pruneBatch = 200

	pruneInterval = time.Minute

	// pruneTimeout bounds what pruning adds to the call that pays for it.
	pruneTimeout = time.Second
)

// pruneIfDue deletes one batch of what has expired. Spend calls it, as only Spend adds such rows. A
// failure waits for the next turn: if the database is in trouble, Spend is about to say so.
func (s *Store) pruneIfDue(ctx context.Context) {
	due, now := s.nextPrune.Load(), time.Now()
	if now.Before(*due) || !s.nextPrune.CompareAndSwap(due, new(now.Add(pruneInterval))) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, pruneTimeout)
	defer cancel()
	var counters, operations int64
	err := s.write(ctx, func(c conn) (err error) {
		counters, err = c.exec(`
			DELETE FROM capdock_counters WHERE id IN (
				SELECT id FROM capdock_counters WHERE expires < {now} - $1 ORDER BY expires LIMIT $2 {skip locked})`,
			counterGrace.Milliseconds(), pruneBatch)
		if err != nil {
			return err
		}
		operations, err = c.exec(`
			DELETE FROM capdock_operations WHERE (scope, id) IN (
				SELECT scope, id FROM capdock_operations WHERE settled < {now} - $1 ORDER BY settled LIMIT $2 {skip locked})`,
			s.retention.Milliseconds(), pruneBatch)
		return err
	})
	if err == nil && max(counters, operations) == pruneBatch {
		s.nextPrune.Store(&now)
	}
}
