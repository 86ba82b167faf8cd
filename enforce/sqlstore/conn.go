package sqlstore

import (
	"context"
	"database/sql"
	"errors"

	"github.com/capdock/capdock/internal/sqldb"
)

// A conn is a connection, with the store's statements as its methods.
type conn struct{ sqldb.Conn }

// read runs do outside any transaction. It may run it again, if the database was busy.
func (s *tables) read(ctx context.Context, do func(conn) error) error {
	return s.db.Read(ctx, func(c sqldb.Conn) error { return do(conn{c}) })
}

// write runs do in a transaction. It may run it again, if the database was busy.
func (s *tables) write(ctx context.Context, do func(conn) error) error {
	return s.db.Write(ctx, func(c sqldb.Conn) error { return do(conn{c}) })
}

var errStandby = errors.New("this PostgreSQL server is a standby, which learns of revocations late; connect to the primary")

// prepare refuses a database that cannot be a store, and sets up one that can.
func (c conn) prepare(pool sql.DBStats) error {
	if c.Postgres() {
		standby, err := sqldb.ScanOne[bool](c.Row("SELECT {standby}"))
		if standby {
			return errStandby
		}
		return err
	}
	file, err := sqldb.ScanOne[string](c.Row("SELECT file FROM pragma_database_list WHERE name = 'main'"))
	if err != nil {
		return err
	}
	if file == "" && pool.MaxOpenConnections != 1 {
		return errors.New("this SQLite database has no file, so each connection of the pool may see a different one; " +
			"open a file, or for a test call db.SetMaxOpenConns(1)")
	}
	// With a write-ahead log, revocations can be read while another process writes. The file
	// remembers the mode.
	_, err = c.Exec("PRAGMA journal_mode = WAL")
	return err
}
