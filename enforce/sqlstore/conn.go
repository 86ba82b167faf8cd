package sqlstore

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/capdock/capdock/internal/sqliteerr"
)

const (
	// maxWait ends a call whose context has no deadline.
	maxWait = time.Minute

	// maxBusyPause is short and does not grow: SQLite has no queue, so a process that backed off
	// would starve beside one that writes without a break.
	maxBusyPause = 2 * time.Millisecond
)

// A conn is a connection, for the length of one call.
type conn struct {
	*dialect
	ctx context.Context
	raw *sql.Conn
}

// read runs do outside any transaction. It may run it again, if the database was busy.
func (s *tables) read(ctx context.Context, do func(conn) error) error {
	return s.connected(ctx, s.readers, do)
}

// write runs do in a transaction. It may run it again, if the database was busy.
func (s *tables) write(ctx context.Context, do func(conn) error) error {
	return s.connected(ctx, s.writers, func(c conn) error { return c.transact(do) })
}

func (s *tables) connected(ctx context.Context, places chan struct{}, do func(conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	select {
	case places <- struct{}{}:
		defer func() { <-places }()
	case <-ctx.Done():
		return gaveUp(ctx)
	}
	for ctx.Err() == nil {
		if err := s.attempt(ctx, do); err == nil || !sqliteerr.Busy(err) && ctx.Err() == nil {
			return err
		}
		time.Sleep(rand.N(maxBusyPause))
	}
	return gaveUp(ctx)
}

func (s *tables) attempt(ctx context.Context, do func(conn) error) error {
	raw, err := s.db.Conn(ctx)
	if err != nil {
		return withoutPassword(err)
	}
	defer raw.Close()
	return do(conn{s.dialect, ctx, raw})
}

func gaveUp(ctx context.Context) error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("the database is locked, overloaded or out of reach: %w", ctx.Err())
	}
	return ctx.Err()
}

// withoutPassword keeps only the text of a failure to connect, since pgx's value holds the whole
// configuration. Its text for a bad connection string quotes the string, and can miss the password.
func withoutPassword(err error) error {
	if strings.Contains(err.Error(), "cannot parse `") {
		return errors.New("the connection string, or a file that it names, is not valid (it is not shown, as it may hold a password)")
	}
	return errors.New(err.Error())
}

// transact does without [sql.Tx], which has no way to take SQLite's write lock at the start.
func (c conn) transact(do func(conn) error) error {
	// A commit that is interrupted leaves nobody knowing whether it happened. So only the deadline
	// interrupts one, and only where it could hang.
	ending := c
	ending.ctx = context.WithoutCancel(c.ctx)
	if deadline, ok := c.ctx.Deadline(); ok && c.remote {
		ctx, cancel := context.WithDeadline(ending.ctx, deadline)
		defer cancel()
		ending.ctx = ctx
	}
	_, err := c.exec(c.begin)
	if err == nil {
		err = do(c)
	}
	if err == nil {
		_, err = ending.exec("COMMIT")
	}
	if err != nil {
		ending.rollBack()
	}
	return err
}

// rollBack closes the connection if it must, so that no lock goes back into the pool.
func (c conn) rollBack() {
	if _, err := c.exec("ROLLBACK"); err != nil && !strings.Contains(err.Error(), "no transaction is active") {
		_ = c.raw.Raw(func(any) error { return driver.ErrBadConn })
	}
}

// exec returns how many rows the statement changed.
func (c conn) exec(statement string, args ...any) (int64, error) {
	result, err := c.raw.ExecContext(c.ctx, c.words.Replace(statement), args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// change is exec for a statement that returns refusal if it changes no row.
func (c conn) change(refusal error, statement string, args ...any) error {
	changed, err := c.exec(statement, args...)
	if err == nil && changed == 0 {
		return refusal
	}
	return err
}

func (c conn) row(query string, args ...any) *sql.Row {
	return c.raw.QueryRowContext(c.ctx, c.words.Replace(query), args...)
}

// among returns the placeholders for a list that follows the given arguments, and all the arguments.
func among[T ~string](list []T, args ...any) (placeholders string, all []any) {
	marks := make([]string, len(list))
	for i, item := range list {
		args = append(args, string(item))
		marks[i] = fmt.Sprint("$", len(args))
	}
	return "(" + strings.Join(marks, ", ") + ")", args
}

type scanner interface{ Scan(into ...any) error }

func scanOne[T any](row scanner) (value T, err error) {
	err = row.Scan(&value)
	return value, err
}

// collect returns a value for each row of a query.
func collect[T any](c conn, scan func(scanner) (T, error), query string, args ...any) ([]T, error) {
	rows, err := c.raw.QueryContext(c.ctx, c.words.Replace(query), args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var values []T
	for rows.Next() {
		value, err := scan(rows)
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, rows.Err()
}
