// Package queue is a mailbox for calls that wait for approval, in SQLite or PostgreSQL.
//
// Nothing in it is trusted. An approver signs the request that is shown, whose digest is computed
// anew on each read, and the enforcer verifies each approval. So whoever can write to its tables can
// delay or hide a call, but cannot get one approved.
package queue

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
)

const (
	// lifetime is how long a request waits: enough for a person to come back to it.
	lifetime = time.Hour
	// maxPerOwner keeps one token from burying the requests of the others.
	maxPerOwner = 32
	// maxEntries is more than approvers can read.
	maxEntries = 1024
	// maxRequestSize leaves room for a long script, in its argument and its preview.
	maxRequestSize = 1 << 20
	// maxReason bounds what an approver says of a rejection, in bytes.
	maxReason = 1024

	// shortDigest is enough to pick a request from the queue. It is not enough to sign one unseen.
	shortDigest = 12

	pollInterval = 100 * time.Millisecond
)

// Errors to test for with [errors.Is].
var (
	ErrFull     = errors.New("too many calls are waiting for approval")
	ErrTooLarge = errors.New("the call is too large to be shown to an approver")
	ErrNotFound = errors.New("no such request is waiting; it may have expired or been used")
)

// An Entry is a waiting call, and the answers to it so far.
type Entry struct {
	Digest  string                   `json:"digest"` // computed from Request
	Request *enforce.ApprovalRequest `json:"request"`
	Added   time.Time                `json:"added"`
	Expires time.Time                `json:"expires"`

	answers
}

// answers are stored as one JSON value, and changed only under the queue's lock.
type answers struct {
	// Approvals holds the latest of each approver, by thumbprint. They are not verified.
	Approvals map[string]enforce.Approval `json:"approvals,omitempty"`

	Rejected bool   `json:"rejected,omitzero"`
	Reason   string `json:"reason,omitzero"` // of the rejection
}

// Short returns the beginning of a digest, for people.
func Short(digest string) string { return digest[:shortDigest] }

// Answered reports whether the call is rejected, or has as many approvals as it needs.
func (e Entry) Answered() bool { return e.Rejected || len(e.Approvals) >= max(e.Request.Quorum, 1) }

// A Queue is safe for concurrent use, by any number of processes.
type Queue struct {
	db     *sql.DB
	ready  atomic.Bool
	writer chan struct{} // writers take turns in the database, so they need only one connection
}

// New returns a queue on db, which the caller still owns. Its tables are made on first use.
func New(db *sql.DB) *Queue { return &Queue{db: db, writer: make(chan struct{}, 1)} }

// Add puts a request in the queue, or returns its entry if it is there already. It counts against
// owner, which should be the first link of the token, since anyone can make more of the later ones.
func (q *Queue) Add(ctx context.Context, owner capability.ID, request *enforce.ApprovalRequest) (Entry, error) {
	digest, err := request.Digest()
	if err != nil {
		return Entry{}, err
	}
	encoded, err := json.Marshal(request)
	if err != nil {
		return Entry{}, err
	}
	if len(encoded) > maxRequestSize {
		return Entry{}, fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, len(encoded), maxRequestSize)
	}
	var e Entry
	err = q.write(ctx, func(tx *sql.Tx) (err error) {
		if err = insert(ctx, tx, owner, digest, string(encoded)); err == nil {
			e, err = get(ctx, tx, digest) // before a twin of the call can use it up
		}
		return err
	})
	return e, err
}

func insert(ctx context.Context, tx *sql.Tx, owner capability.ID, digest, request string) error {
	var all, owned, same int
	err := tx.QueryRowContext(ctx, `SELECT count(*), count(*) FILTER (WHERE owner = $1),
		count(*) FILTER (WHERE digest = $2 AND request = $3) FROM capdock_queue`, string(owner), digest, request).Scan(&all, &owned, &same)
	switch {
	case err != nil || same > 0:
		return err
	case owned >= maxPerOwner:
		return fmt.Errorf("%w: %d of this token's; wait for them to be answered or to expire", ErrFull, owned)
	case all >= maxEntries:
		return fmt.Errorf("%w: %d in all; try again later", ErrFull, all)
	}
	now := time.Now()
	_, err = tx.ExecContext(ctx, `INSERT INTO capdock_queue (digest, owner, request, added, expires, answers) VALUES ($1, $2, $3, $4, $5, '{}')
		ON CONFLICT (digest) DO UPDATE SET request = excluded.request`,
		digest, string(owner), request, now.UnixMilli(), now.Add(lifetime).UnixMilli())
	return err
}

// List returns the entries, the oldest first.
func (q *Queue) List(ctx context.Context) (all []Entry, err error) {
	err = q.retry(ctx, func(ctx context.Context) (err error) {
		all, err = entries(ctx, q.db, "")
		return err
	})
	return all, err
}

// Wait returns the entry once it is answered, or as it last was when ctx ends. It returns [ErrNotFound]
// for one that has expired or been used.
func (q *Queue) Wait(ctx context.Context, e Entry) (Entry, error) {
	for !e.Answered() {
		select {
		case <-ctx.Done():
			return e, nil
		case <-time.After(pollInterval):
		}
		err := q.retry(ctx, func(ctx context.Context) error {
			latest, err := get(ctx, q.db, e.Digest)
			if err == nil {
				e = latest
			}
			return err
		})
		if err != nil && ctx.Err() == nil {
			return e, err
		}
	}
	return e, nil
}

// Approve adds an approval, in place of any earlier one under the same approver's thumbprint.
func (q *Queue) Approve(ctx context.Context, digest, approver string, approval enforce.Approval) error {
	return q.change(ctx, digest, func(tx *sql.Tx, e Entry) error {
		switch {
		case e.Rejected:
			return errors.New("the request has been rejected")
		case e.Approvals == nil:
			e.Approvals = map[string]enforce.Approval{}
		}
		if e.Approvals[approver] = approval; len(e.Approvals) > capability.MaxQuorum {
			return fmt.Errorf("the request has %d approvals, which is as many as a call can need", capability.MaxQuorum)
		}
		return save(ctx, tx, digest, e.answers)
	})
}

// Reject marks a request as refused until it expires, and drops its approvals.
func (q *Queue) Reject(ctx context.Context, digest, reason string) error {
	if len(reason) > maxReason || !utf8.ValidString(reason) {
		return fmt.Errorf("a reason is text of at most %d bytes", maxReason)
	}
	return q.change(ctx, digest, func(tx *sql.Tx, _ Entry) error {
		return save(ctx, tx, digest, answers{Rejected: true, Reason: reason})
	})
}
