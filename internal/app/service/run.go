package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/internal/app/queue"
	"github.com/capdock/capdock/primitives"
)

// A Job is a call that a protocol has read from a request.
type Job struct {
	Caller *Caller
	Node   string
	Call   calls.Call
	Input  calls.Input

	// Extras go to the call. The service sets their Approvals and Ended.
	Extras calls.Extras

	// Progress is told in words when the call begins and ends a wait for approval. It is required.
	Progress func(state string)
}

// A run is a job in progress.
type run struct {
	*Service
	Job

	// freeSlot stops counting the call against serve.max_operations.
	freeSlot func()
}

// Run makes a call within the caller's limits. If the call needs an approval, Run queues it and waits for
// one. The reply says nothing of the server's store or disk.
func (s *Service) Run(ctx context.Context, job Job) calls.Reply {
	r := &run{Service: s, Job: job, freeSlot: func() {}}
	// The calls on operations take no slot, or a token at its limit could not cancel one of its own.
	if job.Call.Verb != "" {
		var err error
		if r.freeSlot, err = s.limits.call(job.Caller.firstLink(), s.Settings()); err != nil {
			return s.Failure(err)
		}
	}
	defer func() { r.freeSlot() }()
	reply := r.attempt(ctx, nil)
	if reply.Approval() != nil && !job.Extras.DryRun {
		reply = r.awaitApproval(ctx, reply, func(approvals []enforce.Approval) calls.Reply { return r.attempt(ctx, approvals) })
	}
	return s.concealIn(reply)
}

// Failure returns the reply for an error that came before any call, fit to be shown to a caller.
func (s *Service) Failure(err error) calls.Reply { return s.concealIn(calls.Classify(err)) }

// attempt makes the call once, under the config that is in force at this moment.
func (r *run) attempt(ctx context.Context, approvals []enforce.Approval) calls.Reply {
	snapshot, release := r.Acquire()
	defer release()
	client, err := snapshot.Fleet.Client(ctx, r.Caller.Token, r.Node)
	if err != nil {
		return calls.Classify(err)
	}
	extras, ended := r.Extras, make(chan struct{})
	extras.Approvals = approvals
	extras.Ended = func(result primitives.Result, err error) {
		defer close(ended)
		// No request is waiting for this error, and the records do not have it, so only the log can.
		if errors.Is(err, enforce.ErrUnrecorded) {
			r.Log().Error("the outcome of a background command is not on record",
				"node", r.Node, "operation", result.Operation, "outcome", result.Outcome, "error", Brief(err.Error()))
		}
	}
	reply := r.Call.Run(ctx, client, r.Input, extras)
	if reply.Status == calls.Running {
		r.holdUntil(ended, snapshot)
	}
	return reply
}

// holdUntil keeps a background command's slot taken, and its fleet open, until it has ended.
func (r *run) holdUntil(ended <-chan struct{}, snapshot *Snapshot) {
	freeSlot := r.freeSlot
	r.freeSlot = func() {}
	snapshot.users.Add(1)
	go func() {
		<-ended
		freeSlot()
		snapshot.users.Done()
	}()
}

// awaitApproval queues a call that was denied because it needs an approval, and makes it again if one
// arrives in time. The server has no key to sign one with.
func (r *run) awaitApproval(ctx context.Context, denied calls.Reply, again func([]enforce.Approval) calls.Reply) calls.Reply {
	r.metrics.waiting.Inc()
	defer r.metrics.waiting.Dec()
	waiting, stop := context.WithTimeout(ctx, r.options.ApprovalWait)
	defer stop()
	defer context.AfterFunc(r.draining, stop)()

	began := time.Now().Truncate(time.Millisecond)
	reply, err := r.system.Queue.Submit(ctx, denied, queue.Call{
		Token: r.Caller.Contents,
		Wait: func(e queue.Entry) (queue.Entry, error) {
			if !e.Added.Before(began) { // a call that is repeated finds its request, and adds no line
				r.logWaiting(e)
			}
			r.Progress("waiting for the approval of request " + queue.Short(e.Digest))
			return r.system.Queue.Wait(waiting, e)
		},
		Again: func(approvals []enforce.Approval) calls.Reply {
			r.Progress("approved")
			return again(approvals)
		},
	})
	_, refused := errors.AsType[*calls.Problem](err)
	switch {
	case reply.Approval() != nil && errors.Is(context.Cause(ctx), enforce.ErrDenied):
		return calls.Classify(context.Cause(ctx)) // it was revoked while it waited
	case reply.Pending != nil:
		reply.Error.Message += fmt.Sprintf("; it is pending as request %s: ask a person to run `capdock approve`, and then repeat this very call",
			queue.Short(reply.Pending.Digest))
	case err == nil:
	case reply.Approval() == nil:
		r.Log().Warn("removing an answered request from the queue", "error", err)
	case refused:
		reply.Error.Message += "; it cannot be queued: " + err.Error()
	default:
		reply.Error.Message += "; it cannot be queued: " + storeDown + r.withhold(err.Error())
	}
	return reply
}

// logWaiting leaves out the arguments, which may be a whole script. An approver is shown them.
func (r *run) logWaiting(e queue.Entry) {
	call := e.Request
	r.Log().Info("a call waits for approval; see `capdock approve --watch`", "request", queue.Short(e.Digest), "verb", call.Verb,
		"entry", cmp.Or(call.Command, call.Profile, call.Root), "node", call.Node, "container", call.ContainerName, "subject", r.Caller.Links[0].Subject)
}
