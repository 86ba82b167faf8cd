package sqldb

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"
)

// A Conn is a connection, for the length of one [DB.Read] or [DB.Write].
//
// Its statements number their arguments from $1, and may use these words, which each database spells
// in its own way:
//
//	{now}          the database's clock in Unix milliseconds, the same throughout a statement
//	{bytes}        the type of a column of bytes
//	{greatest}     the function that returns its largest argument
//	{skip locked}  ends a SELECT that locks its rows, and leaves out those that others have locked
//	{standby}      whether the server is a read-only copy of another
type Conn struct {
	dialect *dialect
	ctx     context.Context
	raw     *sql.Conn
}

// Postgres reports whether the database is PostgreSQL. Otherwise it is SQLite.
func (c Conn) Postgres() bool { return c.dialect.postgres }

// transact does without [sql.Tx], which has no way to take SQLite's write lock at the start.
func (c Conn) transact(do func(Conn) error) error {
	// A commit that is interrupted leaves nobody knowing whether it happened. So only the deadline
	// interrupts one, and only over a network, where it could hang.
	ending := c
	ending.ctx = context.WithoutCancel(c.ctx)
	if deadline, ok := c.ctx.Deadline(); ok && c.Postgres() {
		ctx, cancel := context.WithDeadline(ending.ctx, deadline)
		defer cancel()
		ending.ctx = ctx
	}
	_, err := c.Exec(c.dialect.begin)
	if err == nil {
		err = do(c)
	}
	if err == nil {
		_, err = ending.Exec("COMMIT")
	}
	if err != nil {
		ending.rollBack()
	}
	return err
}

// rollBack closes the connection if it must, so that no lock goes back into the pool.
func (c Conn) rollBack() {
	if _, err := c.Exec("ROLLBACK"); err != nil && !strings.Contains(err.Error(), "no transaction is active") {
		_ = c.raw.Raw(func(any) error { return driver.ErrBadConn })
	}
}

func (c Conn) withOptions(args []any) []any { return slices.Concat(c.dialect.options, args) }

// Exec returns how many rows the statement changed.
func (c Conn) Exec(statement string, args ...any) (int64, error) {
	result, err := c.raw.ExecContext(c.ctx, c.dialect.words.Replace(statement), c.withOptions(args)...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// Change is Exec for a statement that must change a row. It returns refusal if it changes none.
func (c Conn) Change(refusal error, statement string, args ...any) error {
	changed, err := c.Exec(statement, args...)
	if err == nil && changed == 0 {
		return refusal
	}
	return err
}

// Row returns the first row of a query.
func (c Conn) Row(query string, args ...any) *sql.Row {
	return c.raw.QueryRowContext(c.ctx, c.dialect.words.Replace(query), c.withOptions(args)...)
}

// Among returns the placeholders for a list that follows the given arguments, and all the arguments.
func Among[T ~string](list []T, args ...any) (placeholders string, all []any) {
	marks := make([]string, len(list))
	for i, item := range list {
		args = append(args, string(item))
		marks[i] = fmt.Sprint("$", len(args))
	}
	return "(" + strings.Join(marks, ", ") + ")", args
}

// A Scanner is one row of a result.
type Scanner interface{ Scan(into ...any) error }

// ScanOne reads a row of one column.
func ScanOne[T any](row Scanner) (value T, err error) {
	err = row.Scan(&value)
	return value, err
}

// Collect returns a value for each row of a query.
func Collect[T any](c Conn, scan func(Scanner) (T, error), query string, args ...any) ([]T, error) {
	rows, err := c.raw.QueryContext(c.ctx, c.dialect.words.Replace(query), c.withOptions(args)...)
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
