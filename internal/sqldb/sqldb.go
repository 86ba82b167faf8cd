// Package sqldb runs statements on SQLite or PostgreSQL, for the store and the approval queue. It bounds
// their connections, retries while SQLite is busy, and hides what differs between the two databases.
//
// It imports no driver. On PostgreSQL it leaves nothing on a connection between transactions, so a
// pooler may give each transaction a different one.
package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"time"
)

const (
	// maxWait ends a call whose context has no deadline.
	maxWait = time.Minute

	// maxBusyPause is short and does not grow: SQLite has no queue, so a process that backed off
	// would starve beside one that writes without a break.
	maxBusyPause = 2 * time.Millisecond
)

// Limits keep a burst of calls from using up the server's connections. Readers are counted apart from
// writers, so that a read never queues behind a lock. SQLite has one writer, whatever Writers says.
type Limits struct{ Readers, Writers int }

// A DB is safe for concurrent use, starts no goroutine, and needs no closing.
type DB struct {
	pool    *sql.DB
	dialect atomic.Pointer[dialect] // nil until the database has first answered

	readers, writers, sqliteWriter chan struct{} // semaphores
}

// New returns a DB on pool, which the caller still owns. It does not connect.
func New(pool *sql.DB, limits Limits) *DB {
	return &DB{
		pool:    pool,
		readers: make(chan struct{}, limits.Readers), writers: make(chan struct{}, limits.Writers), sqliteWriter: make(chan struct{}, 1),
	}
}

// Read runs do outside any transaction. It may run it again, if the database was busy.
func (db *DB) Read(ctx context.Context, do func(Conn) error) error {
	return db.run(ctx, db.readers, do)
}

// Write runs do in a transaction. It may run it again, if the database was busy.
func (db *DB) Write(ctx context.Context, do func(Conn) error) error {
	if db.dialect.Load() == nil {
		// The number of writers depends on the dialect, which any read finds out.
		if err := db.Read(ctx, func(Conn) error { return nil }); err != nil {
			return err
		}
	}
	slots := db.sqliteWriter
	if db.dialect.Load().postgres {
		slots = db.writers
	}
	return db.run(ctx, slots, func(c Conn) error { return c.transact(do) })
}

func (db *DB) run(ctx context.Context, slots chan struct{}, do func(Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
	case <-ctx.Done():
		return gaveUp(ctx)
	}
	for ctx.Err() == nil {
		if err := db.attempt(ctx, do); err == nil || !busy(err) && ctx.Err() == nil {
			return err
		}
		time.Sleep(rand.N(maxBusyPause))
	}
	return gaveUp(ctx)
}

func (db *DB) attempt(ctx context.Context, do func(Conn) error) error {
	raw, err := db.pool.Conn(ctx)
	if err != nil {
		return withoutPassword(err)
	}
	defer raw.Close()
	d := db.dialect.Load()
	if d == nil {
		if d, err = detect(ctx, raw); err != nil {
			return err
		}
		db.dialect.Store(d)
	}
	return do(Conn{d, ctx, raw})
}

// busy recognises SQLite's refusal to wait for another connection. The words are SQLite's own, where
// the type of the error would be the driver's.
func busy(err error) bool {
	return strings.Contains(err.Error(), "database is locked") || strings.Contains(err.Error(), "locking protocol")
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
