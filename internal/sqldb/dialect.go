package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
)

// A dialect holds what differs between the databases.
type dialect struct {
	postgres bool
	words    *strings.Replacer // fills in the words that [Conn] lists
	begin    string            // starts a transaction that writes
	options  []any             // for the driver, before the arguments of each statement
}

func sqlite() *dialect {
	return &dialect{
		words: strings.NewReplacer(
			"{now}", "CAST(round(unixepoch('subsec') * 1000) AS INTEGER)",
			"{bytes}", "BLOB", "{greatest}", "max", "{skip locked}", "", "{standby}", "FALSE"),
		begin: "BEGIN IMMEDIATE",
	}
}

func postgres(options []any) *dialect {
	return &dialect{
		postgres: true,
		words: strings.NewReplacer(
			"{now}", "(extract(epoch FROM statement_timestamp()) * 1000)::bigint",
			"{bytes}", "BYTEA", "{greatest}", "greatest", "{skip locked}", "FOR UPDATE SKIP LOCKED", "{standby}", "pg_is_in_recovery()"),
		// A stricter default isolation would turn waits into failures. The timeout frees the locks of
		// a replica that freezes or is cut off, which would otherwise block all the others.
		begin:   "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '10s'",
		options: options,
	}
}

// detect asks the database what it is, since a driver may be wrapped or registered under any name.
// PostgreSQL's question goes first: it would log the other as an error.
func detect(ctx context.Context, raw *sql.Conn) (*dialect, error) {
	var options []any
	if err := raw.Raw(func(driverConn any) error { options = pgxOptions(driverConn); return nil }); err != nil {
		return nil, err
	}
	var version string
	asPostgres := raw.QueryRowContext(ctx, "SELECT version()", options...).Scan(&version)
	if asPostgres == nil && strings.HasPrefix(version, "PostgreSQL") {
		return postgres(options), nil
	}
	if err := raw.QueryRowContext(ctx, "SELECT sqlite_version()", options...).Scan(&version); err != nil {
		return nil, fmt.Errorf("the database answers as neither PostgreSQL nor SQLite: %w", errors.Join(asPostgres, err))
	}
	return sqlite(), nil
}
