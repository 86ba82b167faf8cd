package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/internal/app/queue"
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
	answered, err := c.answeredStreams(ctx)
	if err != nil {
		return calls.Reply{}, failed(err)
	}
	attempt := func(approvals []enforce.Approval) calls.Reply { return c.attempt(ctx, approvals) }
	reply, err := q.UseApprovals(ctx, answered, attempt)
	if err == nil && reply.Approval() != nil {
		denied := queue.Call{Token: c.bearer.Contents}
		if !c.streamsStdin {
			denied.Again = attempt
		}
		if c.await {
			denied.Wait = func(e queue.Entry) (queue.Entry, error) { return c.wait(ctx, e) }
		}
		reply, err = q.Submit(ctx, reply, denied)
	}
	switch {
	case reply.Approval() != nil && ctx.Err() != nil:
		return reply, failed(fmt.Errorf("the call was not made, and may still wait for approval: %w", ctx.Err()))
	case reply.Pending != nil:
		return reply, &exitError{Reply: reply, advice: fmt.Sprintf(adviceQueue, queue.Short(reply.Pending.Digest)) + adviceFile}
	case reply.Approval() != nil:
		return reply, &exitError{Reply: reply, advice: fmt.Sprintf("\nThe queue did not keep the call: %v. To have it approved:%s", err, adviceFile)}
	case err != nil:
		c.notef("the request stays in the queue: %v", err)
	}
	return reply, nil
}

func (c *caller) wait(ctx context.Context, e queue.Entry) (queue.Entry, error) {
	c.notef("waiting for: capdock approve %s --key FILE", queue.Short(e.Digest))
	defer c.progress("waiting for approval")()
	e, err := c.system.Queue.Wait(ctx, e)
	if errors.Is(err, queue.ErrNotFound) && !time.Now().Before(e.Expires) {
		err = errors.New("it expired") // so that it is not queued again, and waited for without end
	}
	return e, err
}

// answeredStreams returns the approved requests that differ from this call in their data at most. A
// stream can be read only once, so the call must bring its approvals at the first try. The rest of its
// request comes from a dry run with empty stdin.
func (c *caller) answeredStreams(ctx context.Context) ([]queue.Entry, error) {
	if !c.streamsStdin {
		return nil, nil
	}
	waiting, err := c.system.Queue.List(ctx)
	id := c.bearer.ID()
	waiting = slices.DeleteFunc(waiting, func(e queue.Entry) bool { return e.Rejected || !e.Answered() || e.Request.Token != id })
	if err != nil || len(waiting) == 0 {
		return nil, err
	}
	input := maps.Clone(c.input)
	input["stdin"] = []byte{}
	request := c.call.Run(ctx, c.client, input, calls.Extras{DryRun: true}).Approval()
	if request == nil {
		return nil, nil
	}
	count := 0
	return slices.DeleteFunc(waiting, func(e queue.Entry) bool {
		request.Data, request.Entry.Preview = e.Request.Data, e.Request.Entry.Preview // the preview shows the data
		if digest, _ := request.Digest(); digest != e.Digest {
			return true
		}
		count += len(e.Approvals)
		return count > capability.MaxQuorum
	}), nil
}
