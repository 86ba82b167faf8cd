package sqlstore

import (
	"context"
	"time"

	"github.com/capdock/capdock/internal/ledger"
	"github.com/capdock/capdock/internal/sqldb"
)

func (s *tables) Held(ctx context.Context, executors []ledger.Executor) (holds ledger.Holds, err error) {
	err = s.read(ctx, func(c conn) (err error) {
		holds, err = c.held(executors)
		return err
	})
	return holds, err
}

func (s *tables) Renew(ctx context.Context, executors []ledger.Executor, lease time.Duration) (holds ledger.Holds, err error) {
	list, args := sqldb.Among(executors, lease.Milliseconds())
	err = s.write(ctx, func(c conn) (err error) {
		holds, err = c.holds(`UPDATE capdock_operations SET lease_ends = {now} + $1, updated = {now}
			WHERE executor IN `+list+` AND lease_ends > 0 RETURNING executor, cancelled`, args)
		return err
	})
	return holds, err
}

func (c conn) held(executors []ledger.Executor) (ledger.Holds, error) {
	list, args := sqldb.Among(executors)
	return c.holds(`SELECT executor, cancelled FROM capdock_operations WHERE executor IN `+list+` AND lease_ends > 0`, args)
}

func (c conn) holds(query string, args []any) (ledger.Holds, error) {
	holds := ledger.Holds{}
	_, err := sqldb.Collect(c.Conn, func(row sqldb.Scanner) (executor ledger.Executor, err error) {
		var cancelled bool
		err = row.Scan(&executor, &cancelled)
		holds[executor] = cancelled
		return executor, err
	}, query, args...)
	return holds, err
}
