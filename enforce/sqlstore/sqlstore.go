package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/ledger"
	"github.com/capdock/capdock/internal/sqldb"
)

const (
	// defaultRetention outlasts any sensible schedule of retries.
	defaultRetention = 30 * 24 * time.Hour

	// These keep a burst of calls from using up the server's connections.
	maxReaders, maxWriters = 8, 8
)

// A Store is an [enforce.Store] on a SQL database. It is safe for concurrent use, starts no
// goroutine, and needs no closing.
type Store struct{ tablesPart }

type tablesPart = inner.Part[ledger.Store]

// tables is the [ledger.Store] in a Store.
type tables struct {
	db        *sqldb.DB
	retention time.Duration
	nextPrune atomic.Pointer[time.Time]
}

var _ enforce.Store = (*Store)(nil)

// An Option changes a default of [New].
type Option func(*settings)

type settings struct{ retention time.Duration }

// WithRetention sets how long a finished operation is kept, in place of 30 days. After that its ID
// counts as new, so a call that repeats it runs again. An operation left unknown is kept for good.
func WithRetention(d time.Duration) Option { return func(s *settings) { s.retention = d } }

// New returns a store on db, and creates or upgrades its tables. It refuses those of a later release
// with [ErrNewerSchema]. The caller still owns db.
//
// A SQLite file needs no pragmas, and is switched to write-ahead logging. SQLite in memory works
// only after db.SetMaxOpenConns(1), since each connection would have a database of its own.
//
// PostgreSQL may be behind PgBouncer in transaction mode, since the store tells pgx to prepare none of
// its statements. It cannot do that for a pgx that is wrapped in another driver, as for tracing: there, add
// default_query_exec_mode=exec to the connection string.
func New(ctx context.Context, db *sql.DB, options ...Option) (*Store, error) {
	chosen := settings{retention: defaultRetention}
	for _, option := range options {
		option(&chosen)
	}
	s := &tables{db: sqldb.New(db, sqldb.Limits{Readers: maxReaders, Writers: maxWriters}), retention: chosen.retention}
	s.nextPrune.Store(new(time.Time))
	if err := s.open(ctx, db); err != nil {
		return nil, fmt.Errorf("sqlstore: %w", err)
	}
	return &Store{inner.New[ledger.Store](s)}, nil
}

func (s *tables) open(ctx context.Context, db *sql.DB) error {
	switch {
	case db == nil:
		return errors.New("the database is nil; open one with sql.Open")
	case s.retention <= 0:
		return errors.New("the retention must be positive")
	}

	// Reading comes first, so that a newer store is left untouched, and a current one needs neither
	// a lock nor the right to create tables.
	var version int
	err := s.read(ctx, func(c conn) (err error) {
		if version, err = c.version(); err == nil {
			err = c.prepare(db.Stats())
		}
		return err
	})
	if err != nil || version == len(migrations) {
		return err
	}
	return s.write(ctx, migrate)
}
