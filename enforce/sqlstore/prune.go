package sqlstore

import (
	"context"
	"time"

	"github.com/capdock/capdock/internal/ledger"
	"github.com/capdock/capdock/internal/sqldb"
)

const (
	// expiryGrace keeps a counter or a revocation long after its expiry, so that no likely clock skew
	// revives a use or a token.
	expiryGrace = 7 * 24 * time.Hour

	// pruneBatch is more rows than one Spend can add, so pruning always catches up.
	pruneBatch = 200

	// prunePieces ends a batch early, where its operations printed much.
	prunePieces = 500

	pruneInterval = time.Minute

	// pruneTimeout bounds what pruning adds to the call that pays for it.
	pruneTimeout = time.Second
)

// pruneIfDue deletes one batch of what has expired. Spend calls it, as Spend adds most such rows. A
// failure waits for the next turn: if the database is in trouble, Spend is about to say so.
func (s *tables) pruneIfDue(ctx context.Context) {
	due, now := s.nextPrune.Load(), time.Now()
	if now.Before(*due) || !s.nextPrune.CompareAndSwap(due, new(now.Add(pruneInterval))) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, pruneTimeout)
	defer cancel()
	var more bool
	err := s.write(ctx, func(c conn) (err error) {
		if more, err = c.pruneOperations(s.retention); err != nil {
			return err
		}
		for _, table := range []string{"capdock_counters", "capdock_revocations"} {
			pruned, err := c.Exec(`DELETE FROM `+table+` WHERE id IN (
				SELECT id FROM `+table+` WHERE expires < {now} - $1 ORDER BY expires LIMIT $2 {skip locked})`,
				expiryGrace.Milliseconds(), pruneBatch)
			if err != nil {
				return err
			}
			more = more || pruned == pruneBatch
		}
		return nil
	})
	if err == nil && more {
		s.nextPrune.Store(&now)
	}
}

func (c conn) pruneOperations(retention time.Duration) (more bool, err error) {
	old, err := sqldb.Collect(c.Conn, func(row sqldb.Scanner) (op ledger.Operation, err error) {
		err = row.Scan(&op.Scope, &op.ID, &op.Executor)
		return op, err
	}, `SELECT scope, id, coalesce(executor, '') FROM capdock_operations WHERE settled < {now} - $1 ORDER BY settled LIMIT $2 {skip locked}`,
		retention.Milliseconds(), pruneBatch)
	var deleted int64
	for _, op := range old {
		if err != nil || deleted >= prunePieces {
			return true, err
		}
		var pieces int64
		if pieces, err = c.deleteOutput(op.Executor); err == nil {
			_, err = c.Exec(`DELETE FROM capdock_operations WHERE scope = $1 AND id = $2`, keyed(op.Key)...)
		}
		deleted += pieces
	}
	return len(old) == pruneBatch, err
}
