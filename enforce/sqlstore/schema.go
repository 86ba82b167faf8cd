package sqlstore

import (
	"errors"
	"fmt"
)

// ErrNewerSchema says that a later release has upgraded the database.
var ErrNewerSchema = errors.New("the database has a newer schema than this release of capdock knows")

// migrations[n] takes the schema from version n to n+1. Add to the list, and never edit it.
//
// Times are Unix milliseconds. Text that a caller chose is kept as bytes, because PostgreSQL's text
// cannot hold NUL and sorts by locale.
var migrations = [...][]string{{
	`CREATE TABLE capdock_schema (version INTEGER PRIMARY KEY)`,

	`CREATE TABLE capdock_revocations (id TEXT PRIMARY KEY, seq BIGINT NOT NULL UNIQUE)`,
	`CREATE TABLE capdock_revocation_seq (seq BIGINT PRIMARY KEY)`,
	`INSERT INTO capdock_revocation_seq VALUES (0)`,

	`CREATE TABLE capdock_counters (id TEXT PRIMARY KEY, used BIGINT NOT NULL, expires BIGINT NOT NULL)`,
	`CREATE INDEX capdock_counters_expires ON capdock_counters (expires)`,

	`CREATE TABLE capdock_operations (
		scope      {bytes} NOT NULL,
		id         {bytes} NOT NULL,
		node       {bytes} NOT NULL,
		input      {bytes} NOT NULL,
		absent     BOOLEAN NOT NULL,
		approvals  BIGINT NOT NULL,
		started    BIGINT NOT NULL,
		updated    BIGINT NOT NULL,
		settled    BIGINT,           -- when its outcome became known
		attempts   BIGINT NOT NULL,
		executor   TEXT,             -- until it reports
		lease_ends BIGINT NOT NULL,
		cancelled  BOOLEAN NOT NULL,
		outcome    TEXT NOT NULL,    -- while it runs, what a crash would leave
		retryable  BOOLEAN NOT NULL,
		request    {bytes} NOT NULL, -- JSON
		error      {bytes},
		result     {bytes},
		PRIMARY KEY (scope, id)
	)`,
	`CREATE INDEX capdock_operations_node ON capdock_operations (scope, node, id)`,
	`CREATE INDEX capdock_operations_outcome ON capdock_operations (scope, node, outcome, id)`,
	`CREATE INDEX capdock_operations_settled ON capdock_operations (settled) WHERE settled IS NOT NULL`,
}, {
	// Operations have other scopes from here on, so a replica of version 1 that is still running would
	// miss them and run them again. Without this column it can report what it has begun, and no more.
	`ALTER TABLE capdock_operations RENAME COLUMN input TO input_digest`,

	`ALTER TABLE capdock_operations ADD COLUMN authority TEXT NOT NULL DEFAULT ''`,
	`ALTER TABLE capdock_operations ADD COLUMN payers TEXT NOT NULL DEFAULT ''`, // with spaces between
	`ALTER TABLE capdock_operations ADD COLUMN free_attempts BIGINT NOT NULL DEFAULT 0`,

	// The executor stays after its report, since the output goes by it. A lease_ends of 0 marks a report.
	`CREATE INDEX capdock_operations_executor ON capdock_operations (executor)`,
	`CREATE TABLE capdock_output (
		executor TEXT NOT NULL,
		stream   BIGINT NOT NULL,
		start    BIGINT NOT NULL,
		data     {bytes} NOT NULL,
		PRIMARY KEY (executor, stream, start)
	)`,

	// The record of an absent container is whole from the start.
	`UPDATE capdock_operations SET outcome = 'unchanged', settled = updated, executor = NULL, lease_ends = 0
		WHERE absent AND outcome <> 'unchanged'`,

	`ALTER TABLE capdock_revocations ADD COLUMN expires BIGINT`,
	`CREATE INDEX capdock_revocations_expires ON capdock_revocations (expires) WHERE expires IS NOT NULL`,
}}

// version returns the schema's version, which is 0 in a new database.
func (c conn) version() (version int, err error) {
	hasSchema := "SELECT count(*) FROM sqlite_master WHERE name = 'capdock_schema'"
	if c.Postgres() {
		hasSchema = "SELECT count(*) FROM pg_class WHERE relname = 'capdock_schema' AND pg_table_is_visible(oid)"
	}
	var tables int
	if err := c.Row(hasSchema).Scan(&tables); err != nil || tables == 0 {
		return 0, err
	}
	if err := c.Row(`SELECT max(version) FROM capdock_schema`).Scan(&version); err != nil {
		return 0, fmt.Errorf("reading the schema's version: %w", err)
	}
	return version, checkVersion(version)
}

func checkVersion(version int) error {
	if version > len(migrations) {
		return fmt.Errorf("%w (version %d, against %d); upgrade capdock", ErrNewerSchema, version, len(migrations))
	}
	return nil
}

func migrate(c conn) error {
	// This keeps other processes from migrating, as SQLite's write lock does. The number spells "capdock".
	if c.Postgres() {
		if _, err := c.Exec("SELECT pg_advisory_xact_lock(x'636170646f636b'::bigint)"); err != nil {
			return err
		}
	}
	// Another process may have done the work while this one waited.
	done, err := c.version()
	if err != nil {
		return err
	}
	for i, statements := range migrations {
		if i < done {
			continue
		}
		for _, statement := range statements {
			if _, err := c.Exec(statement); err != nil {
				return fmt.Errorf("migrating to version %d: %w", i+1, err)
			}
		}
		if _, err := c.Exec(`INSERT INTO capdock_schema VALUES ($1)`, i+1); err != nil {
			return err
		}
	}
	return nil
}
