package server

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/calls"
	"github.com/capdock/capdock/internal/queue"
)

// A pending says which request in the queue a call is waiting on.
type pending struct {
	ID      string    `json:"id"`
	Signed  int       `json:"signed"`
	Quorum  int       `json:"quorum"`
	Expires time.Time `json:"expires"`
}

// awaitApproval queues a call that was denied for want of an approval, and makes it again with those
// that arrive. It only carries them: the server has no key, and the enforcer verifies each.
func (in *invocation) awaitApproval(ctx context.Context, reply calls.Reply) answer {
	in.metrics.waiting.Inc()
	defer in.metrics.waiting.Dec()
	waiting, stop := context.WithTimeout(ctx, in.options.ApprovalWait)
	defer stop()
	defer context.AfterFunc(in.draining, stop)()

	for {
		entry, err := in.awaitAnswer(ctx, waiting, reply)
		switch {
		case errors.Is(err, queue.ErrFull), errors.Is(err, queue.ErrTooLarge):
			return in.restate(reply, "approval", true, "it cannot be queued: "+err.Error())
		case err != nil:
			return in.restate(reply, "approval", true, "it cannot be queued: "+storeDown+": "+err.Error())
		case entry.Rejected:
			return in.restate(reply, "approval-rejected", false, fmt.Sprintf("an approver rejected it: %q", entry.Reason))
		case !entry.Answered():
			a := in.restate(reply, "approval-pending", true, fmt.Sprintf(
				"it is pending as request %s: ask a person to run `capdock approve`, and then repeat this very call", entry.Short()))
			a.Pending = &pending{entry.Digest, len(entry.Approvals), entry.Request.Quorum, entry.Expires}
			return a
		}
		in.progress.say("approved")
		reply, err = in.system.Queue.Redeem(ctx, []queue.Entry{entry}, func(approvals []enforce.Approval) calls.Reply {
			return in.attempt(ctx, approvals)
		})
		if err != nil {
			in.options.Log.Warn("removing an answered request from the queue", "error", err)
		}
		if err != nil || reply.Approval() == nil {
			return in.shape(reply)
		}
	}
}

// awaitAnswer returns the call's entry in the queue, once it is answered or the wait is over.
func (in *invocation) awaitAnswer(ctx, waiting context.Context, reply calls.Reply) (queue.Entry, error) {
	for {
		entry, err := in.system.Queue.Add(ctx, in.caller.root(), reply.Approval())
		if err != nil || entry.Answered() {
			return entry, err
		}
		in.progress.say("waiting for the approval of request " + entry.Short())
		answered, err := in.system.Queue.Wait(waiting, entry.Digest)
		switch {
		case err != nil && waiting.Err() != nil:
			return entry, nil //nolint:nilerr // the end of the wait leaves the call pending
		case !errors.Is(err, queue.ErrNotFound): // or else a twin of this call has used it up
			return answered, err
		}
	}
}

// restate adds to a denial what has become of its request for approval.
func (in *invocation) restate(reply calls.Reply, code string, retryable bool, news string) answer {
	problem := reply.Error
	problem.Code, problem.Message = code, problem.Message+"; "+news
	problem.Retryable, problem.Denial.Retryable = retryable, retryable
	return in.shape(reply)
}
