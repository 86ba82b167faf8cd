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
}}

// version returns the schema's version, which is 0 in a new database.
func (c conn) version() (version int, err error) {
	var tables int
	if err := c.row(c.hasSchema).Scan(&tables); err != nil || tables == 0 {
		return 0, err
	}
	if err := c.row(`SELECT max(version) FROM capdock_schema`).Scan(&version); err != nil {
		return 0, fmt.Errorf("reading the schema's version: %w", err)
	}
	if version > len(migrations) {
		return 0, fmt.Errorf("%w (version %d, against %d); upgrade capdock", ErrNewerSchema, version, len(migrations))
	}
	return version, nil
}

func migrate(c conn) error {
	if c.lockSchema != "" {
		if _, err := c.exec(c.lockSchema); err != nil {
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
			if _, err := c.exec(statement); err != nil {
				return fmt.Errorf("migrating to version %d: %w", i+1, err)
			}
		}
		if _, err := c.exec(`INSERT INTO capdock_schema VALUES ($1)`, i+1); err != nil {
			return err
		}
	}
	return nil
}
