package server

import (
	"context"
	"errors"
	"fmt"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/calls"
	"github.com/capdock/capdock/internal/queue"
)

// awaitApproval sees a call that was denied for want of an approval through the queue. The server has
// no key to sign one with.
func (in *invocation) awaitApproval(ctx context.Context, denied calls.Reply) calls.Reply {
	in.metrics.waiting.Inc()
	defer in.metrics.waiting.Dec()
	waiting, stop := context.WithTimeout(ctx, in.options.ApprovalWait)
	defer stop()
	defer context.AfterFunc(in.draining, stop)()

	reply, err := in.system.Queue.Pursue(ctx, denied, queue.Petition{
		Owner: in.caller.root(),
		Wait: func(e queue.Entry) (queue.Entry, error) {
			in.progress.say("waiting for the approval of request " + queue.Short(e.Digest))
			return in.system.Queue.Wait(waiting, e)
		},
		Again: func(approvals []enforce.Approval) calls.Reply {
			in.progress.say("approved")
			return in.attempt(ctx, approvals)
		},
	})
	switch {
	case reply.Pending != nil:
		reply.Error.Message += fmt.Sprintf("; it is pending as request %s: ask a person to run `capdock approve`, and then repeat this very call",
			queue.Short(reply.Pending.Digest))
	case err == nil:
	case reply.Approval() == nil:
		in.options.Log.Warn("removing an answered request from the queue", "error", err)
	case errors.Is(err, queue.ErrFull), errors.Is(err, queue.ErrTooLarge):
		reply.Error.Message += "; it cannot be queued: " + err.Error()
	default:
		reply.Error.Message += "; it cannot be queued: " + storeDown + in.withhold(err.Error())
	}
	return reply
}
