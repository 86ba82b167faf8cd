package queue

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/app/calls"
)

// A Petition is a call that was denied for want of an approval.
type Petition struct {
	Token capability.Contents // which the enforcer has verified

	// Again makes the call once more. It is nil if that cannot be done.
	Again func([]enforce.Approval) calls.Reply

	// Wait is [Queue.Wait], for as long as the caller likes. It is nil if that is no time at all.
	Wait func(Entry) (Entry, error)
}

// Pursue queues the call that gave reply, and makes it again with the approvals that arrive. It only
// carries them: the enforcer verifies each. The error is about the queue, and the reply stands either way.
func (q *Queue) Pursue(ctx context.Context, reply calls.Reply, p Petition) (calls.Reply, error) {
	for reply.Approval() != nil {
		e, err := q.Add(ctx, p.Token, reply.Approval())
		if err == nil && !e.Answered() && p.Wait != nil {
			if e, err = p.Wait(e); errors.Is(err, ErrNotFound) {
				continue // it has expired, or a twin of this call has used it up
			}
		}
		if refusal, ok := errors.AsType[*calls.Problem](err); ok {
			reply.Error.Code = refusal.Code
		}
		if err != nil {
			return reply, err
		}
		switch problem := reply.Error; {
		case e.Rejected:
			problem.Code, problem.Retryable, problem.Denial.Retryable, problem.Denial.Approval = "approval-rejected", false, false, nil
			problem.Message += fmt.Sprintf("; an approver rejected it: %q", cmp.Or(e.Reason, "no reason was given"))
			return reply, nil
		case !e.Answered() || p.Again == nil:
			problem.Code = "approval-pending"
			reply.Pending = &calls.Pending{Digest: e.Digest, Signed: len(e.Approvals), Quorum: e.Request.Quorum, Expires: e.Expires}
			return reply, nil
		}
		if reply, err = q.Redeem(ctx, []Entry{e}, p.Again); err != nil {
			return reply, err // or the same approvals would be tried for ever
		}
	}
	return reply, nil
}

// Redeem makes a call with the approvals of the entries that it may be, and forgets those that it spent
// or that were refused for it. In doubt it keeps them: if they are spent, the next call finds that out.
// The error is about the queue, and the reply stands either way.
func (q *Queue) Redeem(ctx context.Context, entries []Entry, call func([]enforce.Approval) calls.Reply) (calls.Reply, error) {
	var approvals []enforce.Approval
	for _, e := range entries {
		approvals = slices.AppendSeq(approvals, maps.Values(e.Approvals))
	}
	slices.Sort(approvals)
	reply, tried := call(approvals), -1
	if request := reply.Approval(); request != nil {
		digest, _ := request.Digest() // the enforcer has computed it before
		tried = slices.IndexFunc(entries, func(e Entry) bool { return e.Digest == digest })
	} else if reply.Admitted() && len(entries) == 1 {
		tried = 0
	}
	if tried < 0 {
		return reply, nil
	}
	return reply, q.forget(context.WithoutCancel(ctx), entries[tried])
}

// forget deletes e's approvals, and the entry if they were all that it had. While the call ran, a twin
// may have made a new entry under the same digest, which may have been answered.
func (q *Queue) forget(ctx context.Context, e Entry) error {
	err := q.change(ctx, e.Digest, func(tx *sql.Tx, now Entry) error {
		had := len(now.Approvals)
		maps.DeleteFunc(now.Approvals, func(approver string, a enforce.Approval) bool { return a == e.Approvals[approver] })
		if had == 0 || len(now.Approvals) > 0 {
			return save(ctx, tx, e.Digest, now.answers)
		}
		_, err := tx.ExecContext(ctx, `DELETE FROM capdock_queue WHERE digest = $1`, e.Digest)
		return err
	})
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}
