package queue

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/sqldb"
)

const (
	schemaVersion = 1

	// maxWait ends a call on a database that stays locked or silent.
	maxWait = 30 * time.Second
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
	var version int
	readVersion := func() error {
		return q.db.Read(ctx, func(c sqldb.Conn) error {
			return c.Row(`SELECT max(version) FROM capdock_queue_schema`).Scan(&version)
		})
	}
	if readVersion() != nil {
		uncreated := q.db.Write(ctx, func(c sqldb.Conn) (err error) {
			for i := 0; i < len(schema) && err == nil; i++ {
				_, err = c.Exec(schema[i])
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

// read runs do outside any transaction.
func (q *Queue) read(ctx context.Context, do func(sqldb.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	if err := q.prepare(ctx); err != nil {
		return err
	}
	return q.db.Read(ctx, do)
}

// write deletes what has expired and then runs do, under a lock that all processes share.
func (q *Queue) write(ctx context.Context, do func(sqldb.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	if err := q.prepare(ctx); err != nil {
		return err
	}
	return q.db.Write(ctx, func(c sqldb.Conn) error {
		// In PostgreSQL the lock is that of the table's one row.
		if _, err := c.Exec(`UPDATE capdock_queue_schema SET version = version`); err != nil {
			return err
		}
		if _, err := c.Exec(`DELETE FROM capdock_queue WHERE expires <= $1`, time.Now().UnixMilli()); err != nil {
			return err
		}
		return do(c)
	})
}

// change is write for one entry, which must be there.
func (q *Queue) change(ctx context.Context, digest string, do func(sqldb.Conn, Entry) error) error {
	return q.write(ctx, func(c sqldb.Conn) error {
		e, err := get(c, digest)
		if err != nil {
			return err
		}
		return do(c, e)
	})
}

func save(c sqldb.Conn, digest string, a answers) error {
	encoded, err := json.Marshal(a)
	if err == nil {
		_, err = c.Exec(`UPDATE capdock_queue SET answers = $1 WHERE digest = $2`, string(encoded), digest)
	}
	return err
}

func get(c sqldb.Conn, digest string) (Entry, error) {
	found, err := entries(c, "AND digest = $2", digest)
	if len(found) == 0 || err != nil {
		return Entry{}, cmp.Or[error](err, ErrNotFound)
	}
	return found[0], nil
}

// refresh reads only the parts of an entry that can change. Its request may be large, and many calls poll at once.
func refresh(c sqldb.Conn, e Entry) (Entry, error) {
	var encoded []byte
	var added, expires int64
	err := c.Row(`SELECT answers, added, expires FROM capdock_queue WHERE expires > $1 AND digest = $2`,
		time.Now().UnixMilli(), e.Digest).Scan(&encoded, &added, &expires)
	e.Added, e.Expires, e.answers = time.UnixMilli(added), time.UnixMilli(expires), answers{}
	if errors.Is(err, sql.ErrNoRows) || err == nil && json.Unmarshal(encoded, &e.answers) != nil {
		return e, ErrNotFound
	}
	return e, err
}

// entries returns those that meet a condition and have not expired, the oldest first. It leaves out damaged rows.
func entries(c sqldb.Conn, condition string, args ...any) ([]Entry, error) {
	found, err := sqldb.Collect(c, scanEntry, `SELECT digest, request, answers, added, expires FROM capdock_queue
		WHERE expires > $1 `+condition+` ORDER BY added, digest`, append([]any{time.Now().UnixMilli()}, args...)...)
	return slices.DeleteFunc(found, func(e Entry) bool { return e.Request == nil }), err
}

// scanEntry returns the zero Entry for a row that is damaged, or whose request is not the one that its digest names.
func scanEntry(row sqldb.Scanner) (Entry, error) {
	var digest string
	var request, answers []byte
	var added, expires int64
	if err := row.Scan(&digest, &request, &answers, &added, &expires); err != nil {
		return Entry{}, err
	}
	if e, err := ParseRequest(request); err == nil && e.Digest == digest && json.Unmarshal(answers, &e.answers) == nil {
		e.Added, e.Expires = time.UnixMilli(added), time.UnixMilli(expires)
		return e, nil
	}
	return Entry{}, nil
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
