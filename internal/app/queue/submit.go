package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/internal/sqldb"
)

// A Call is one that was denied because it needs an approval.
type Call struct {
	Token capability.Contents // which the enforcer has verified

	// Again makes the call once more. It is nil if that cannot be done.
	Again func([]enforce.Approval) calls.Reply

	// Wait calls [Queue.Wait], with a time limit of the caller's choosing. If it is nil, the call does not wait.
	Wait func(Entry) (Entry, error)
}

// Submit queues the call that gave reply, and makes it again with the approvals that arrive. It only
// carries them: the enforcer verifies each. The error is about the queue, and the reply stands either way.
func (q *Queue) Submit(ctx context.Context, reply calls.Reply, call Call) (calls.Reply, error) {
	for reply.Approval() != nil {
		e, err := q.Add(ctx, call.Token, reply.Approval())
		if err == nil && !e.Answered() && call.Wait != nil {
			if e, err = call.Wait(e); errors.Is(err, ErrNotFound) {
				continue // it has expired, or an identical call has used its approvals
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
		case !e.Answered() || call.Again == nil:
			problem.Code = "approval-pending"
			reply.Pending = &calls.Pending{Digest: e.Digest, Signed: len(e.Approvals), Quorum: e.Request.Quorum, Expires: e.Expires}
			return reply, nil
		}
		if reply, err = q.UseApprovals(ctx, []Entry{e}, call.Again); err != nil {
			return reply, err // or the same approvals would be tried for ever
		}
	}
	return reply, nil
}

// UseApprovals makes a call with the approvals of all the entries, any one of which may be its own. Then it
// deletes the approvals that the call spent, or that the enforcer refused. If it cannot tell which those
// are, it keeps them all, and the next call finds out. The error is about the queue, and the reply stands either way.
func (q *Queue) UseApprovals(ctx context.Context, entries []Entry, call func([]enforce.Approval) calls.Reply) (calls.Reply, error) {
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

// forget deletes e's approvals, and the entry if they were all that it had. While the call ran, an identical
// one may have made a new entry under the same digest, which may have been answered.
func (q *Queue) forget(ctx context.Context, e Entry) error {
	err := q.change(ctx, e.Digest, func(c sqldb.Conn, now Entry) error {
		had := len(now.Approvals)
		maps.DeleteFunc(now.Approvals, func(approver string, a enforce.Approval) bool { return a == e.Approvals[approver] })
		if had == 0 || len(now.Approvals) > 0 {
			return save(c, e.Digest, now.answers)
		}
		_, err := c.Exec(`DELETE FROM capdock_queue WHERE digest = $1`, e.Digest)
		return err
	})
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}
