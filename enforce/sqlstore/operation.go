package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"time"

	"github.com/capdock/capdock/internal/ledger"
	"github.com/capdock/capdock/internal/sqldb"
)

// columns is what scanOperation reads, but for the result.
const columns = `scope, id, node, input_digest, request, absent, authority, approvals, payers, started, updated,
	attempts, free_attempts, coalesce(executor, ''), lease_ends > {now}, cancelled, outcome, retryable, error`

func scanOperation(row sqldb.Scanner) (op ledger.Operation, err error) {
	var started, updated int64
	var payers string
	var failure []byte
	err = row.Scan(&op.Scope, &op.ID, &op.Node, &op.Input, &op.Request, &op.Absent, &op.Authority, &op.Approvals, &payers, &started, &updated,
		&op.Attempts, &op.FreeAttempts, &op.Executor, &op.Running, &op.Cancelled, &op.Outcome, &op.RetrySafe, &failure, &op.Result)
	if err != nil {
		return ledger.Operation{}, err
	}
	op.Started, op.Updated, op.Error = time.UnixMilli(started).UTC(), time.UnixMilli(updated).UTC(), string(failure)
	if payers != "" {
		op.Payers = strings.Fields(payers)
	}
	if op.Running {
		op.Outcome = ""
	}
	return op, nil
}

// keyed returns a statement's arguments, with the key as $1 and $2.
func keyed(key ledger.Key, rest ...any) []any {
	return append([]any{[]byte(key.Scope), []byte(key.ID)}, rest...)
}

func (c conn) recordIntent(op *ledger.Operation, lease time.Duration) error {
	state := `'unknown', NULL, $11, {now} + $12`
	args := keyed(op.Key, []byte(op.Node), []byte(op.Input), op.Request, op.Absent, op.Authority, op.Approvals,
		strings.Join(op.Payers, " "), op.RetrySafe)
	if op.Executor == "" {
		state, args = `$11, {now}, NULL, 0`, append(args, op.Outcome)
	} else {
		args = append(args, string(op.Executor), lease.Milliseconds())
	}
	return c.Change(ledger.ErrTaken, `
		INSERT INTO capdock_operations (scope, id, node, input_digest, request, absent, authority, approvals, payers, retryable,
			started, updated, attempts, cancelled, outcome, settled, executor, lease_ends)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, {now}, {now}, 1, FALSE, `+state+`)
		ON CONFLICT (scope, id) DO NOTHING`, args...)
}

func (c conn) takeOver(op *ledger.Operation, lease time.Duration) error {
	earlier, err := c.executorOf(op.Key)
	if errors.Is(err, sql.ErrNoRows) {
		return ledger.ErrTaken
	}
	if err == nil {
		err = c.Change(ledger.ErrTaken, `
			UPDATE capdock_operations SET attempts = $3, executor = $4, lease_ends = {now} + $5, retryable = $6, payers = $7,
				updated = {now}, settled = NULL, cancelled = FALSE, outcome = 'unknown', error = NULL, result = NULL
			WHERE scope = $1 AND id = $2 AND attempts + 1 = $3 AND lease_ends <= {now}
				AND retryable AND outcome NOT IN ('done', 'unchanged')`,
			keyed(op.Key, op.Attempts, string(op.Executor), lease.Milliseconds(), op.RetrySafe, strings.Join(op.Payers, " "))...)
	}
	if err == nil {
		_, err = c.deleteOutput(earlier)
	}
	return err
}

func (c conn) executorOf(key ledger.Key) (ledger.Executor, error) {
	return sqldb.ScanOne[ledger.Executor](c.Row(`SELECT coalesce(executor, '') FROM capdock_operations WHERE scope = $1 AND id = $2`, keyed(key)...))
}

func (s *tables) Operation(ctx context.Context, key ledger.Key, from *ledger.Position) (op ledger.Operation, err error) {
	err = s.read(ctx, func(c conn) (err error) {
		for {
			op, err = scanOperation(c.Row(`SELECT `+columns+`, result FROM capdock_operations WHERE scope = $1 AND id = $2`, keyed(key)...))
			if err != nil || from == nil || op.Executor == "" {
				return err
			}
			if op.Output, err = c.output(op.Executor, from); err != nil {
				return err
			}
			// A new attempt would have deleted this one's output.
			if now, err := c.executorOf(key); err != nil || now == op.Executor {
				return err
			}
		}
	})
	if errors.Is(err, sql.ErrNoRows) {
		return ledger.Operation{}, ledger.ErrNoOperation
	}
	return op, err
}

func (s *tables) Operations(ctx context.Context, filter ledger.Filter) (ops []ledger.Operation, err error) {
	query := `SELECT ` + columns + `, NULL FROM capdock_operations WHERE scope = $1 AND id > $2 AND node = $3`
	args := keyed(ledger.Key{Scope: filter.Scope, ID: filter.After}, []byte(filter.Node), filter.Limit)
	if filter.Outcome != "" {
		query, args = query+` AND outcome = $5 AND lease_ends <= {now}`, append(args, filter.Outcome)
	}
	err = s.read(ctx, func(c conn) (err error) {
		ops, err = sqldb.Collect(c.Conn, scanOperation, query+` ORDER BY id LIMIT $4`, args...)
		return err
	})
	return ops, err
}

func (s *tables) Finish(ctx context.Context, executor ledger.Executor, report ledger.Report, rest ledger.Update) error {
	free := 0
	if report.Free {
		free = 1
	}
	return s.write(ctx, func(c conn) error {
		if err := c.Change(ledger.ErrTaken, `
			UPDATE capdock_operations SET outcome = $2, retryable = $3, error = $4, result = $5,
				free_attempts = free_attempts + CASE WHEN lease_ends > 0 THEN $6 ELSE 0 END,
				lease_ends = 0, updated = {now}, settled = CASE WHEN $2 <> 'unknown' THEN {now} END
			WHERE executor = $1 AND (lease_ends > 0 OR outcome = $2)`,
			string(executor), report.Outcome, report.RetrySafe, []byte(report.Error), report.Result, free); err != nil {
			return err
		}
		return c.update(executor, rest)
	})
}

func (s *tables) Cancel(ctx context.Context, key ledger.Key) error {
	return s.write(ctx, func(c conn) error {
		_, err := c.Exec(`UPDATE capdock_operations SET cancelled = TRUE WHERE scope = $1 AND id = $2 AND lease_ends > 0`, keyed(key)...)
		return err
	})
}
