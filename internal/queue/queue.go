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

	"github.com/go-json-experiment/json"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
)

const (
	// Lifetime is how long a request waits: enough for a person to come back to it.
	Lifetime = time.Hour
	// MaxPerOwner keeps one token from burying the requests of the others.
	MaxPerOwner = 32
	// MaxEntries is more than approvers can read.
	MaxEntries = 1024
	// MaxRequestSize leaves room for a long script, in its argument and its preview.
	MaxRequestSize = 1 << 20
	// MaxReason bounds what an approver says of a rejection, in bytes.
	MaxReason = 1024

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

	// Approvals holds the latest of each approver. They are not verified.
	Approvals []enforce.Approval `json:"approvals,omitempty"`

	Rejected bool   `json:"rejected,omitzero"`
	Reason   string `json:"reason,omitzero"` // of the rejection
}

// Short returns the beginning of the digest, for people.
func (e Entry) Short() string { return e.Digest[:shortDigest] }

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
	if len(encoded) > MaxRequestSize {
		return Entry{}, fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, len(encoded), MaxRequestSize)
	}
	err = q.write(ctx, func(tx *sql.Tx) error {
		var all, owned, same int
		err := tx.QueryRowContext(ctx, `SELECT count(*), count(*) FILTER (WHERE owner = $1),
			count(*) FILTER (WHERE digest = $2 AND request = $3) FROM capdock_queue`, string(owner), digest, string(encoded)).Scan(&all, &owned, &same)
		switch {
		case err != nil || same > 0:
			return err
		case owned >= MaxPerOwner:
			return fmt.Errorf("%w: %d of this token's; wait for them to be answered or to expire", ErrFull, owned)
		case all >= MaxEntries:
			return fmt.Errorf("%w: %d in all; try again later", ErrFull, all)
		}
		now := time.Now()
		_, err = tx.ExecContext(ctx, `INSERT INTO capdock_queue (digest, owner, request, added, expires) VALUES ($1, $2, $3, $4, $5)
			ON CONFLICT (digest) DO UPDATE SET request = excluded.request`,
			digest, string(owner), string(encoded), now.UnixMilli(), now.Add(Lifetime).UnixMilli())
		return err
	})
	if err != nil {
		return Entry{}, err
	}
	return q.Get(ctx, digest)
}

// Get returns the entry with a digest, or [ErrNotFound].
func (q *Queue) Get(ctx context.Context, digest string) (Entry, error) {
	entries, err := q.entries(ctx, "AND q.digest = $2", digest)
	switch {
	case err != nil:
		return Entry{}, err
	case len(entries) == 0:
		return Entry{}, ErrNotFound
	}
	return entries[0], nil
}

// List returns the entries, the oldest first.
func (q *Queue) List(ctx context.Context) ([]Entry, error) { return q.entries(ctx, "") }

// Wait is [Queue.Get], once the entry is [Entry.Answered].
func (q *Queue) Wait(ctx context.Context, digest string) (Entry, error) {
	for {
		entry, err := q.Get(ctx, digest)
		if err != nil || entry.Answered() {
			return entry, err
		}
		select {
		case <-ctx.Done():
			return entry, context.Cause(ctx)
		case <-time.After(pollInterval):
		}
	}
}

// Approve adds an approval, in place of any earlier one under the same approver's thumbprint.
func (q *Queue) Approve(ctx context.Context, digest, approver string, approval enforce.Approval) error {
	return q.write(ctx, func(tx *sql.Tx) error {
		var rejected bool
		var others int
		err := tx.QueryRowContext(ctx, `SELECT reason IS NOT NULL, (SELECT count(*) FROM capdock_queue_approvals WHERE digest = $1 AND approver <> $2)
			FROM capdock_queue WHERE digest = $1`, digest, approver).Scan(&rejected, &others)
		switch {
		case errors.Is(err, sql.ErrNoRows):
			return ErrNotFound
		case err != nil:
			return err
		case rejected:
			return errors.New("the request has been rejected")
		case others >= capability.MaxQuorum:
			return fmt.Errorf("the request has %d approvals, which is as many as a call can need", others)
		}
		_, err = tx.ExecContext(ctx, `INSERT INTO capdock_queue_approvals (digest, approver, approval) VALUES ($1, $2, $3)
			ON CONFLICT (digest, approver) DO UPDATE SET approval = excluded.approval`, digest, approver, string(approval))
		return err
	})
}

// Reject marks a request as refused until it expires or is removed, and drops its approvals.
func (q *Queue) Reject(ctx context.Context, digest, reason string) error {
	encoded, err := json.Marshal(reason)
	if err != nil || len(reason) > MaxReason {
		return fmt.Errorf("a reason is text of at most %d bytes", MaxReason)
	}
	return q.write(ctx, func(tx *sql.Tx) error {
		err := tx.QueryRowContext(ctx, `UPDATE capdock_queue SET reason = $1 WHERE digest = $2 RETURNING digest`, string(encoded), digest).Scan(new(string))
		if errors.Is(err, sql.ErrNoRows) {
			return ErrNotFound
		}
		if err == nil {
			_, err = tx.ExecContext(ctx, `DELETE FROM capdock_queue_approvals WHERE digest = $1`, digest)
		}
		return err
	})
}
