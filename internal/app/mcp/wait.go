package mcpserver

import (
	"context"
	"time"

	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/internal/app/service"
)

const (
	// defaultWait ends before common clients give a request up, which they do after a minute.
	defaultWait = 45 * time.Second

	// maxWait keeps a wait that its caller has forgotten from holding a place for the life of a token.
	maxWait = 10 * time.Minute
)

var waitField = calls.Field{Name: "wait", Type: calls.Duration, Help: "by default 45s, at most 10m"}

// waits reports whether the call lasts until something else has ended.
func waits(call calls.Call) bool { return call.Name == calls.OpWait || call.Name == calls.Wait }

// await gives such a call an end. An operation that outlasts it goes on, and that is no error.
func (in *invocation) await(ctx context.Context, job service.Job) answer {
	bounded, cancel := context.WithTimeout(ctx, in.wait)
	defer cancel()
	reply := in.service.Run(bounded, job)
	if reply.Error == nil || bounded.Err() == nil || ctx.Err() != nil {
		return in.shape(reply)
	}
	if job.Call.Name == calls.Wait {
		return answer{Reply: reply, Cut: "The wait is over, and no exit was seen. Call again to wait longer."}
	}
	job.Call, _ = calls.Named("op-status")
	reply = in.service.Run(ctx, job)
	a := in.shape(reply)
	if op, _ := reply.Result.(calls.Operation); op.Status == calls.Running {
		a.Status, a.Cut = calls.Running, "The wait is over, and the operation goes on. Call again to wait longer."
	}
	return a
}
