package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/calls"
	"github.com/capdock/capdock/internal/queue"
)

const (
	adviceQueue = "\nThe call waits in the queue. To have it approved, do one of these:\n" +
		"  - capdock approve %s --key FILE, and then make this call again"
	adviceFile = "\n  - make this call with --json > request.json; anywhere, run capdock approve --request request.json --key FILE > approval.txt;\n" +
		"    and then make this call with --approval approval.txt"
)

func (c *caller) readApprovals(ctx context.Context) (approvals []enforce.Approval, err error) {
	for _, path := range c.approvalFiles {
		text, err := c.readText(ctx, path, "the approval")
		if err == nil && text == "" {
			err = fmt.Errorf("%s is empty", sourceName(path))
		}
		if err != nil {
			return nil, fmt.Errorf("--approval: %w", err)
		}
		for approval := range strings.FieldsSeq(text) {
			approvals = append(approvals, enforce.Approval(approval))
		}
	}
	return approvals, nil
}

// approved makes the call. If it needs approvals, it takes them from the queue, or leaves a request there.
func (c *caller) approved(ctx context.Context, given []enforce.Approval) (calls.Reply, error) {
	q := c.system.Queue
	if q == nil || c.dryRun || len(given) > 0 {
		return c.attempt(ctx, given), nil
	}
	var answered []queue.Entry
	if c.streamsStdin {
		var err error
		if answered, err = c.answeredStreams(ctx); err != nil {
			return calls.Reply{}, failed(err)
		}
	}
	for retried := false; ; retried = true {
		reply, err := q.Redeem(ctx, answered, func(approvals []enforce.Approval) calls.Reply { return c.attempt(ctx, approvals) })
		if err != nil {
			c.notef("the request stays in the queue: %v", err)
			c.await = false // or the same approvals would be tried for ever
		}
		if reply.Approval() == nil {
			return reply, nil
		}
		entry, err := c.enqueue(ctx, reply.Approval())
		unmet := &exitError{Reply: reply, Queued: entry.Digest}
		switch {
		case ctx.Err() != nil:
			return reply, failed(fmt.Errorf("the call was not made, and may still wait for approval: %w", ctx.Err()))
		case err != nil:
			unmet.advice = fmt.Sprintf("\nThe queue did not keep the call: %v. To have it approved:%s", err, adviceFile)
		case entry.Rejected:
			reply.Error.Message += "; an approver rejected it: " + cell(cmp.Or(entry.Reason, "no reason was given"))
			reply.Error.Retryable, reply.Error.Denial.Retryable, reply.Error.Denial.Approval, unmet.Queued = false, false, nil, ""
		case entry.Answered() && !c.streamsStdin && (c.await || !retried):
			answered = []queue.Entry{entry}
			continue
		default:
			unmet.advice = fmt.Sprintf(adviceQueue, entry.Short()) + adviceFile
		}
		return reply, unmet
	}
}

// answeredStreams returns the approved requests that differ from this call in their data at most. A
// stream can be read only once, so the rest of the call is learned from a dry run on no data.
func (c *caller) answeredStreams(ctx context.Context) ([]queue.Entry, error) {
	waiting, err := c.system.Queue.List(ctx)
	id := c.bearer.ID()
	waiting = slices.DeleteFunc(waiting, func(e queue.Entry) bool { return e.Rejected || !e.Answered() || e.Request.Token != id })
	if err != nil || len(waiting) == 0 {
		return nil, err
	}
	input := maps.Clone(c.input)
	input["stdin"] = ""
	request := c.call.Run(ctx, c.client, input, calls.Extras{DryRun: true}).Approval()
	if request == nil {
		return nil, nil
	}
	count := 0
	return slices.DeleteFunc(waiting, func(e queue.Entry) bool {
		request.Data = e.Request.Data
		if digest, _ := request.Digest(); digest != e.Digest {
			return true
		}
		count += len(e.Approvals)
		return count > capability.MaxQuorum
	}), nil
}

// enqueue returns the request's entry, once it is answered if that is to be waited for.
func (c *caller) enqueue(ctx context.Context, request *enforce.ApprovalRequest) (queue.Entry, error) {
	contents, err := c.bearer.Contents()
	if err != nil {
		return queue.Entry{}, err
	}
	entry, err := c.system.Queue.Add(ctx, contents.Links[0].ID, request)
	if err != nil || !c.await || entry.Answered() {
		return entry, err
	}
	c.notef("waiting for: capdock approve %s --key FILE", entry.Short())
	defer c.progress("waiting for approval")()
	if entry, err = c.system.Queue.Wait(ctx, entry.Digest); errors.Is(err, queue.ErrNotFound) {
		err = errors.New("it expired, or another caller used its approval")
	}
	return entry, err
}
