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
	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/internal/sqldb"
)

const (
	// lifetime is how long a request waits: enough for a person to come back to it. It ends
	// sooner if its token does.
	lifetime = time.Hour
	// maxPerOwner keeps one token and its descendants from burying the requests of the others.
	maxPerOwner = 32
	// maxEntries is more than approvers can read. As many rejections are kept besides.
	maxEntries = 1024
	// maxRequestSize leaves room for a long script, in its argument and its preview.
	maxRequestSize = 1 << 20
	// maxReason bounds what an approver says of a rejection, in bytes.
	maxReason = 1024

	// shortDigest is enough to pick a request from the queue. It is not enough to sign one unseen.
	shortDigest = 12

	// maxReaders keeps calls that poll a slow database from opening all the connections that it allows.
	maxReaders = 3

	pollInterval = 100 * time.Millisecond
)

// Errors to test for with [errors.Is].
var (
	ErrFull     = &calls.Problem{Code: "queue-full", Message: "too many calls are waiting for approval"}
	ErrTooLarge = &calls.Problem{Code: "too-large", Message: "the call is too large to be shown to an approver"}
	ErrNotFound = &calls.Problem{Code: "no-request", Message: "no such request is waiting; it may have expired or been used"}
	ErrExpired  = &calls.Problem{Code: string(enforce.CodeExpired), Message: "the token has expired"}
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
	db    *sqldb.DB
	ready atomic.Bool // the tables are there
}

// New returns a queue on db, which the caller still owns. Its tables are made on first use.
func New(db *sql.DB) *Queue {
	// Writers take turns in the database, so they need only one connection.
	return &Queue{db: sqldb.New(db, sqldb.Limits{Readers: maxReaders, Writers: 1})}
}

// Add puts a token's request in the queue, or returns its entry if it is there already. If the queue
// is full, the request takes the place of one whose token has more than its share.
func (q *Queue) Add(ctx context.Context, token capability.Contents, request *enforce.ApprovalRequest) (Entry, error) {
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
	// A call that is repeated takes no lock, which in SQLite would be the whole store's.
	var e Entry
	if err := q.read(ctx, func(c sqldb.Conn) (err error) { e, err = get(c, digest); return err }); !errors.Is(err, ErrNotFound) {
		return e, err
	}
	err = q.write(ctx, func(c sqldb.Conn) (err error) {
		if err = insert(c, token, digest, string(encoded)); err == nil {
			e, err = get(c, digest) // before an identical call can use its approvals and remove it
		}
		return err
	})
	return e, err
}

func insert(c sqldb.Conn, token capability.Contents, digest, request string) error {
	// An identical call may have added it just now, or the row may be damaged. Either way the request is rewritten.
	if n, err := c.Exec(`UPDATE capdock_queue SET request = $1 WHERE digest = $2`, request, digest); n > 0 || err != nil {
		return err
	}
	asker, expires := linkIDsOf(token)
	now := time.Now()
	if !expires.After(now) {
		return ErrExpired
	}
	if err := makeRoom(c, asker); err != nil {
		return err
	}
	_, err := c.Exec(`INSERT INTO capdock_queue (digest, owner, request, added, expires, answers) VALUES ($1, $2, $3, $4, $5, '{}')`,
		digest, asker.String(), request, now.UnixMilli(), min(now.Add(lifetime).UnixMilli(), expires.UnixMilli()))
	return err
}

// List returns the entries, the oldest first.
func (q *Queue) List(ctx context.Context) (all []Entry, err error) {
	err = q.read(ctx, func(c sqldb.Conn) (err error) {
		all, err = entries(c, "")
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
		err := q.read(ctx, func(c sqldb.Conn) error {
			latest, err := refresh(c, e)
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
	return q.change(ctx, digest, func(c sqldb.Conn, e Entry) error {
		switch {
		case e.Rejected:
			return errors.New("the request has been rejected")
		case e.Approvals == nil:
			e.Approvals = map[string]enforce.Approval{}
		}
		if e.Approvals[approver] = approval; len(e.Approvals) > capability.MaxQuorum {
			return fmt.Errorf("the request has %d approvals, which is as many as a call can need", capability.MaxQuorum)
		}
		return save(c, digest, e.answers)
	})
}

// Reject marks a request as refused until it expires, and drops its approvals. It gives up its place.
func (q *Queue) Reject(ctx context.Context, digest, reason string) error {
	if len(reason) > maxReason || !utf8.ValidString(reason) {
		return fmt.Errorf("a reason is text of at most %d bytes", maxReason)
	}
	return q.change(ctx, digest, func(c sqldb.Conn, _ Entry) error {
		_, err := c.Exec(`DELETE FROM capdock_queue WHERE `+isRejected+` AND digest NOT IN (
			SELECT digest FROM capdock_queue WHERE `+isRejected+` ORDER BY added DESC LIMIT $1)`, maxEntries-1)
		if err != nil {
			return err
		}
		return save(c, digest, answers{Rejected: true, Reason: reason})
	})
}
