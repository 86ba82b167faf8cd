package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/capdock/capdock/enforce"
)

// columns is what scanOperation reads, but for the result.
const columns = `scope, id, input, absent, approvals, started, updated, attempts, lease_ends > {now}, outcome, retryable, request, error`

func scanOperation(row scanner) (op enforce.Operation, err error) {
	var started, updated int64
	var request, failure []byte
	err = row.Scan(&op.Scope, &op.ID, &op.Input, &op.Absent, &op.Approvals, &started, &updated, &op.Attempts,
		&op.Running, &op.Outcome, &op.RetrySafe, &request, &failure, &op.Result)
	if err != nil {
		return enforce.Operation{}, err
	}
	if err := json.Unmarshal(request, &op.Request); err != nil {
		return enforce.Operation{}, fmt.Errorf("the record of operation %q is damaged: %w", op.ID, err)
	}
	op.Started, op.Updated, op.Error = time.UnixMilli(started).UTC(), time.UnixMilli(updated).UTC(), string(failure)
	if op.Running {
		op.Outcome = ""
	}
	return op, nil
}

// keyed returns a statement's arguments, with the key as $1 and $2.
func keyed(key enforce.OperationKey, args ...any) []any {
	return append([]any{[]byte(key.Scope), []byte(key.ID)}, args...)
}

// lease rounds up, so that the store never ends a lease before its executor does.
func lease(claim enforce.Claim) int64 { return claim.Lease.Milliseconds() + 1 }

func (c conn) recordIntent(op *enforce.Operation, claim enforce.Claim) error {
	request, err := json.Marshal(&op.Request)
	if err != nil {
		return fmt.Errorf("encoding the request: %w", err)
	}
	return c.change(enforce.ErrOperationTaken, `
		INSERT INTO capdock_operations (scope, id, node, input, absent, approvals, request, retryable, executor,
			lease_ends, started, updated, attempts, cancelled, outcome)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, {now} + $10, {now}, {now}, 1, FALSE, 'unknown')
		ON CONFLICT (scope, id) DO NOTHING`,
		keyed(op.OperationKey, []byte(op.Request.Node), []byte(op.Input), op.Absent, op.Approvals, request,
			op.RetrySafe, claim.Executor, lease(claim))...)
}

// Operation implements [enforce.Store].
func (s *Store) Operation(ctx context.Context, key enforce.OperationKey) (op enforce.Operation, err error) {
	err = s.read(ctx, func(c conn) (err error) {
		op, err = scanOperation(c.row(`SELECT `+columns+`, result FROM capdock_operations WHERE scope = $1 AND id = $2`, keyed(key)...))
		return err
	})
	if errors.Is(err, sql.ErrNoRows) {
		err = enforce.ErrNoOperation
	}
	return op, err
}

// Operations implements [enforce.Store].
func (s *Store) Operations(ctx context.Context, scope string, filter enforce.OperationFilter) (ops []enforce.Operation, err error) {
	query := `SELECT ` + columns + `, NULL FROM capdock_operations WHERE scope = $1 AND id > $2 AND node = $3`
	args := keyed(enforce.OperationKey{Scope: scope, ID: filter.After}, []byte(filter.Node), filter.Limit)
	if filter.Outcome != "" {
		query, args = query+` AND outcome = $5 AND lease_ends <= {now}`, append(args, string(filter.Outcome))
	}
	err = s.read(ctx, func(c conn) (err error) {
		ops, err = collect(c, scanOperation, query+` ORDER BY id LIMIT $4`, args...)
		return err
	})
	return ops, err
}

// Resume implements [enforce.Store].
func (s *Store) Resume(ctx context.Context, key enforce.OperationKey, attempts int, claim enforce.Claim, retrySafe bool) error {
	return s.write(ctx, func(c conn) error {
		return c.change(enforce.ErrOperationTaken, `
			UPDATE capdock_operations SET attempts = attempts + 1, executor = $4, lease_ends = {now} + $5, retryable = $6,
				updated = {now}, settled = NULL, cancelled = FALSE, outcome = 'unknown', error = NULL, result = NULL
			WHERE scope = $1 AND id = $2 AND attempts = $3 AND lease_ends <= {now}
				AND retryable AND outcome NOT IN ('done', 'unchanged')`,
			keyed(key, attempts, claim.Executor, lease(claim), retrySafe)...)
	})
}

// Renew implements [enforce.Store].
func (s *Store) Renew(ctx context.Context, key enforce.OperationKey, claim enforce.Claim, result []byte) (cancelled bool, err error) {
	err = s.write(ctx, func(c conn) error {
		return c.row(`
			UPDATE capdock_operations SET lease_ends = {now} + $4, updated = {now}, result = coalesce($5, result)
			WHERE scope = $1 AND id = $2 AND executor = $3 RETURNING cancelled`,
			keyed(key, claim.Executor, lease(claim), result)...).Scan(&cancelled)
	})
	if errors.Is(err, sql.ErrNoRows) {
		err = enforce.ErrOperationTaken
	}
	return cancelled, err
}

// Finish implements [enforce.Store].
func (s *Store) Finish(ctx context.Context, key enforce.OperationKey, claim enforce.Claim, report enforce.Report) error {
	return s.write(ctx, func(c conn) error {
		return c.change(enforce.ErrOperationTaken, `
			UPDATE capdock_operations SET outcome = $4, retryable = $5, error = $6, result = $7,
				executor = NULL, lease_ends = 0, updated = {now}, settled = CASE WHEN $4 <> 'unknown' THEN {now} END
			WHERE scope = $1 AND id = $2 AND executor = $3`,
			keyed(key, claim.Executor, string(report.Outcome), report.RetrySafe, []byte(report.Error), report.Result)...)
	})
}

// Cancel implements [enforce.Store].
func (s *Store) Cancel(ctx context.Context, key enforce.OperationKey) error {
	return s.write(ctx, func(c conn) error {
		_, err := c.exec(`UPDATE capdock_operations SET cancelled = TRUE WHERE scope = $1 AND id = $2 AND executor IS NOT NULL`, keyed(key)...)
		return err
	})
}
