package sqlstore

import (
	"database/sql"
	"errors"
	"fmt"
	"strings"
)

// A dialect holds all that differs between the databases.
type dialect struct {
	// words fills in a statement. {now} is the database's clock in Unix milliseconds, and is the
	// same throughout a statement.
	words *strings.Replacer

	begin      string // starts a transaction that writes
	lockSchema string // keeps other processes from migrating, if begin does not
	hasSchema  string // counts the tables named capdock_schema
	writers    int    // how many transactions of one process may be open at once
	remote     bool   // whether ending a transaction can hang
	prepare    func(conn, sql.DBStats) error
}

func sqlite() *dialect {
	return &dialect{
		words: strings.NewReplacer(
			"{now}", "CAST(round(unixepoch('subsec') * 1000) AS INTEGER)",
			"{bytes}", "BLOB", "{greatest}", "max", "{skip locked}", "", "{standby}", "FALSE"),
		begin:     "BEGIN IMMEDIATE",
		hasSchema: "SELECT count(*) FROM sqlite_master WHERE name = 'capdock_schema'",
		writers:   1,
		prepare:   prepareSQLite,
	}
}

func postgres() *dialect {
	return &dialect{
		words: strings.NewReplacer(
			"{now}", "(extract(epoch FROM statement_timestamp()) * 1000)::bigint",
			"{bytes}", "BYTEA", "{greatest}", "greatest", "{skip locked}", "FOR UPDATE SKIP LOCKED", "{standby}", "pg_is_in_recovery()"),
		// A stricter default isolation would turn waits into failures. The timeout frees the locks of
		// a replica that freezes or is cut off, which would otherwise block every revocation.
		begin:      "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '10s'",
		lockSchema: "SELECT pg_advisory_xact_lock(x'636170646f636b'::bigint)", // "capdock"
		hasSchema:  "SELECT count(*) FROM pg_class WHERE relname = 'capdock_schema' AND pg_table_is_visible(oid)",
		writers:    8,
		remote:     true,
		prepare:    preparePostgres,
	}
}

// detect asks the database what it is, since a driver may be wrapped or registered under any name.
// PostgreSQL's question goes first: it would log the other as an error.
func (s *tables) detect(c conn) error {
	var version string
	asPostgres := c.raw.QueryRowContext(c.ctx, "SELECT version()").Scan(&version)
	if asPostgres == nil && strings.HasPrefix(version, "PostgreSQL") {
		s.dialect = postgres()
		return nil
	}
	if err := c.raw.QueryRowContext(c.ctx, "SELECT sqlite_version()").Scan(&version); err != nil {
		return fmt.Errorf("the database answers as neither PostgreSQL nor SQLite: %w", errors.Join(asPostgres, err))
	}
	s.dialect = sqlite()
	return nil
}

func prepareSQLite(c conn, pool sql.DBStats) error {
	var file string
	if err := c.row("SELECT file FROM pragma_database_list WHERE name = 'main'").Scan(&file); err != nil {
		return err
	}
	if file == "" && pool.MaxOpenConnections != 1 {
		return errors.New("this SQLite database has no file, so each connection of the pool may see a different one; " +
			"open a file, or for a test call db.SetMaxOpenConns(1)")
	}
	// With a write-ahead log, revocations can be read while another process writes. The file
	// remembers the mode.
	_, err := c.exec("PRAGMA journal_mode = WAL")
	return err
}

func preparePostgres(c conn, _ sql.DBStats) error {
	var standby bool
	if err := c.row("SELECT {standby}").Scan(&standby); err != nil || !standby {
		return err
	}
	return errStandby
}

var errStandby = errors.New("this PostgreSQL server is a standby, which learns of revocations late; connect to the primary")
