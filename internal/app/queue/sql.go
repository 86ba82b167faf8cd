package queue

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/capdock/capdock/internal/sqliteerr"

	"github.com/go-json-experiment/json"

	"github.com/capdock/capdock/enforce"
)

const (
	schemaVersion = 1

	// maxWait ends a call on a database that stays locked or silent.
	maxWait = 30 * time.Second
	// maxBusyPause is short, because SQLite has no queue of those who wait.
	maxBusyPause = 2 * time.Millisecond
)

// schema is valid in both databases. Times are Unix milliseconds. A request and its answers are JSON,
// because PostgreSQL's text cannot hold NUL.
var schema = [...]string{
	`CREATE TABLE capdock_queue_schema (version INTEGER PRIMARY KEY)`,
	`INSERT INTO capdock_queue_schema VALUES (1)`,
	`CREATE TABLE capdock_queue (
		digest TEXT PRIMARY KEY, owner TEXT NOT NULL, added BIGINT NOT NULL, expires BIGINT NOT NULL, answers TEXT NOT NULL, request TEXT NOT NULL)`,
}

// prepare makes the tables if they are missing, and refuses those of a later release.
func (q *Queue) prepare(ctx context.Context) error {
	if q.ready.Load() {
		return nil
	}
	var product string // SQLite has no such function
	if q.db.QueryRowContext(ctx, `SELECT version()`).Scan(&product) == nil {
		q.remote.Store(true)
	}
	var version int
	readVersion := func() error {
		return q.db.QueryRowContext(ctx, `SELECT max(version) FROM capdock_queue_schema`).Scan(&version)
	}
	if readVersion() != nil {
		uncreated := q.transact(ctx, func(tx *sql.Tx) (err error) {
			for i := 0; i < len(schema) && err == nil; i++ {
				_, err = tx.ExecContext(ctx, schema[i])
			}
			return err
		})
		// Failing to create them is no fault if another process was first.
		if err := readVersion(); err != nil {
			return fmt.Errorf("preparing the approval queue: %w", errors.Join(uncreated, err))
		}
	}
	if version != schemaVersion {
		return fmt.Errorf("the approval queue has schema version %d, and this release knows %d; upgrade capdock", version, schemaVersion)
	}
	q.ready.Store(true)
	return nil
}

// retry runs do on prepared tables, for as long as SQLite says that it is busy.
func (q *Queue) retry(ctx context.Context, do func(context.Context) error) error {
	for ; ; time.Sleep(rand.N(maxBusyPause)) {
		err := q.prepare(ctx)
		if err == nil {
			err = do(ctx)
		}
		if !sqliteerr.Busy(err) || ctx.Err() != nil {
			return err
		}
	}
}

func (q *Queue) transact(ctx context.Context, do func(*sql.Tx) error) error {
	tx, err := q.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err
	}
	if q.remote.Load() {
		// This frees the lock of a replica that freezes or is cut off, which would hold up all others.
		_, err = tx.ExecContext(ctx, `SET LOCAL idle_in_transaction_session_timeout = '10s'`)
	}
	if err == nil {
		err = do(tx)
	}
	if err != nil {
		_ = tx.Rollback() // err says more
		return err
	}
	return tx.Commit()
}

// inTurn is retry, once there is a place free among turns.
func (q *Queue) inTurn(ctx context.Context, turns chan struct{}, do func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	select {
	case turns <- struct{}{}:
		defer func() { <-turns }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return q.retry(ctx, do)
}

func (q *Queue) read(ctx context.Context, do func(context.Context) error) error {
	return q.inTurn(ctx, q.reader, do)
}

// write runs do alone among all processes, once what has expired is gone.
func (q *Queue) write(ctx context.Context, do func(*sql.Tx) error) error {
	return q.inTurn(ctx, q.writer, func(ctx context.Context) error {
		return q.transact(ctx, func(tx *sql.Tx) error {
			// This takes SQLite's write lock, or PostgreSQL's lock on the one row.
			if _, err := tx.ExecContext(ctx, `UPDATE capdock_queue_schema SET version = version`); err != nil {
				return err
			}
			if _, err := tx.ExecContext(ctx, `DELETE FROM capdock_queue WHERE expires <= $1`, time.Now().UnixMilli()); err != nil {
				return err
			}
			return do(tx)
		})
	})
}

// change is write for one entry, which must be there.
func (q *Queue) change(ctx context.Context, digest string, do func(*sql.Tx, Entry) error) error {
	return q.write(ctx, func(tx *sql.Tx) error {
		e, err := get(ctx, tx, digest)
		if err != nil {
			return err
		}
		return do(tx, e)
	})
}

func save(ctx context.Context, tx *sql.Tx, digest string, a answers) error {
	encoded, err := json.Marshal(a)
	if err == nil {
		_, err = tx.ExecContext(ctx, `UPDATE capdock_queue SET answers = $1 WHERE digest = $2`, string(encoded), digest)
	}
	return err
}

// A querier is the database, or a transaction.
type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

func get(ctx context.Context, db querier, digest string) (Entry, error) {
	found, err := entries(ctx, db, "AND digest = $2", digest)
	if len(found) == 0 || err != nil {
		return Entry{}, cmp.Or[error](err, ErrNotFound)
	}
	return found[0], nil
}

// refresh reads all of an entry that can change. Its request may be large, and many calls poll at once.
func refresh(ctx context.Context, db *sql.DB, e Entry) (Entry, error) {
	var encoded []byte
	var added, expires int64
	err := db.QueryRowContext(ctx, `SELECT answers, added, expires FROM capdock_queue WHERE expires > $1 AND digest = $2`,
		time.Now().UnixMilli(), e.Digest).Scan(&encoded, &added, &expires)
	e.Added, e.Expires, e.answers = time.UnixMilli(added), time.UnixMilli(expires), answers{}
	if errors.Is(err, sql.ErrNoRows) || err == nil && json.Unmarshal(encoded, &e.answers) != nil {
		return e, ErrNotFound
	}
	return e, err
}

// entries leaves out a row that is damaged, or whose request is not the one that its digest names.
func entries(ctx context.Context, db querier, condition string, args ...any) (entries []Entry, err error) {
	rows, err := db.QueryContext(ctx, `SELECT digest, request, answers, added, expires FROM capdock_queue
		WHERE expires > $1 `+condition+` ORDER BY added, digest`, append([]any{time.Now().UnixMilli()}, args...)...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var digest string
		var request, answers []byte
		var added, expires int64
		if err := rows.Scan(&digest, &request, &answers, &added, &expires); err != nil {
			return nil, err
		}
		if e, err := ParseRequest(request); err == nil && e.Digest == digest && json.Unmarshal(answers, &e.answers) == nil {
			e.Added, e.Expires = time.UnixMilli(added), time.UnixMilli(expires)
			entries = append(entries, e)
		}
	}
	return entries, rows.Err()
}

// ParseRequest reads a request from JSON, and computes its digest. It refuses members that it does
// not know, since an approver would not be shown them.
func ParseRequest(data []byte) (e Entry, err error) {
	if len(data) > maxRequestSize {
		return Entry{}, fmt.Errorf("a request has at most %d bytes", maxRequestSize)
	}
	e.Request = new(enforce.ApprovalRequest)
	if err := json.Unmarshal(data, e.Request, json.RejectUnknownMembers(true)); err != nil {
		return Entry{}, err
	}
	if !e.Request.Token.Valid() || !e.Request.Verb.Valid() {
		return Entry{}, errors.New("it names no token or no verb")
	}
	e.Digest, err = e.Request.Digest()
	return e, err
}
