// Package sqlstore keeps what an enforcer must remember in SQLite or PostgreSQL: revocations, counts of
// uses, spent approvals and operations.
//
// Open a database, pass it to [New], and put the result in [enforce.Config.Store]. New creates or upgrades
// the tables. The store has no methods to call and needs no closing; the database stays yours to close.
// The package's example sets one up, and then approves, repeats and revokes a call.
//
// # Choosing a database
//
// The package imports no driver, so import one yourself: modernc.org/sqlite, or
// github.com/jackc/pgx/v5/stdlib for PostgreSQL. A SQLite file suits the processes of one machine, and
// PostgreSQL those of several. Any number of processes may share a store, and a token that one of them
// revokes or uses up is so for all.
//
// The tables' names begin with "capdock_", so they can live beside your own. Whoever can write to them
// can undo a revocation, so guard the database as you guard the issuer's key.
//
// # How long records last
//
// A finished operation is kept for 30 days, and after that its ID counts as new. If a job may be retried
// later than that, use [WithRetention].
package sqlstore
