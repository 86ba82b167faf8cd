package mcpserver

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/internal/app/queue"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/names"
)

// An invocation is one call of a listed tool.
type invocation struct {
	*Server
	arguments
	caller   *caller
	tool     *tool
	progress *progress

	// release gives up the call's place among those that run. A background command takes it over.
	release func()
}

func (s *Server) callTool(ctx context.Context, name string, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	began := time.Now()
	call, a := s.answer(ctx, name, request)
	s.metrics.calls.WithLabelValues(call, string(a.Status)).Inc()
	s.metrics.seconds.WithLabelValues(call).Observe(time.Since(began).Seconds())
	if a.Status == calls.Denied {
		s.metrics.denials.WithLabelValues(a.Error.Code).Inc()
	}
	return a.result()
}

// answer also returns the call's name for the metrics, which is never the caller's own word.
func (s *Server) answer(ctx context.Context, name string, request *mcp.CallToolRequest) (string, answer) {
	const unlisted = "unlisted"
	ctx, c, leave, err := enter(ctx)
	if err != nil {
		return unlisted, s.failure(err)
	}
	defer leave()
	m, err := s.menu(ctx, c)
	if err != nil {
		return unlisted, s.failure(err)
	}
	t := m.tools[name]
	if t == nil {
		return unlisted, s.failure(s.refuse(ctx, c, name, request.Params.Arguments))
	}
	in := &invocation{Server: s, caller: c, tool: t, release: func() {}}
	if in.arguments, err = t.read(request.Params.Arguments); err != nil {
		return t.call.Name, s.failure(err)
	}
	// The calls on operations take no place, or a token that is at its limit could not get below it.
	if t.call.Verb != "" {
		if in.release, err = s.limits.call(c.root(), s.settings()); err != nil {
			return t.call.Name, s.failure(err)
		}
	}
	defer func() { in.release() }()
	in.progress = startProgress(ctx, request)
	defer in.progress.stop()

	reply := in.attempt(ctx, nil)
	if reply.Approval() != nil && !in.dryRun {
		reply = in.awaitApproval(ctx, reply)
	}
	return t.call.Name, in.shape(s.concealIn(reply))
}

func (s *Server) failure(err error) answer { return answer{Reply: s.concealIn(calls.Classify(err))} }

// attempt makes the call once, under the config that is in force by now.
func (in *invocation) attempt(ctx context.Context, approvals []enforce.Approval) calls.Reply {
	g := in.join()
	defer g.users.Done()
	client, err := g.Fleet.Client(ctx, in.caller.token, in.node)
	if err != nil {
		return calls.Classify(err)
	}
	extras := calls.Extras{Approvals: approvals, DryRun: in.dryRun, Background: in.background && !in.dryRun, MaxOutput: maxStream}
	if in.progress != nil && in.tool.call.Verb == capability.Exec && !extras.Background {
		extras.Stdout, extras.Stderr = in.progress, in.progress
	}
	ended := make(chan struct{})
	extras.Ended = func() { close(ended) }
	reply := in.tool.call.Run(ctx, client, in.input, extras)
	if reply.Status == calls.Running {
		in.outlast(g, ended)
	}
	return reply
}

// outlast keeps a background command's place, and its fleet, until it has ended.
func (in *invocation) outlast(g *generation, ended <-chan struct{}) {
	release := in.release
	in.release = func() {}
	g.users.Add(1)
	go func() {
		<-ended
		release()
		g.users.Done()
	}()
}

// refuse has the library deny a tool that is not on the menu, and put that on record. It reads no
// catalog, so the denial is the same whether or not such a command is declared.
func (s *Server) refuse(ctx context.Context, c *caller, name string, encoded []byte) error {
	g := s.current.Load()
	input, _ := decodeInput(encoded) // the denial matters more than what else is wrong
	named := func(field string) string {
		if value, ok := input[field].(string); ok && names.Valid(value) {
			return value
		}
		return ""
	}
	request := enforce.Request{Node: named(nodeField.Name), Container: enforce.Container{Name: named("container")}}
	for i := 0; request.Node == "" && i < len(g.nodes); i++ {
		if g.covers(ctx, c.token, g.nodes[i]) {
			request.Node = g.nodes[i]
		}
	}
	if call, ok := calls.Named(strings.ReplaceAll(name, "_", "-")); ok && call.Verb != "" {
		request.Verb, request.Command, request.Profile, request.Root = call.Verb, named("command"), named("profile"), named("root")
	} else {
		command := strings.TrimPrefix(name, commandPrefix)
		request.Verb, request.Command = capability.Exec, strings.ReplaceAll(command[:min(len(command), names.MaxLen)], "_", ".")
	}
	return inner.Of(g.Enforcer).Refuse(ctx, c.token, request, enforce.CodeRequest, errors.New("this token has no tool of that name; see tools/list"))
}

// awaitApproval sees a call that was denied for want of an approval through the queue. The server has
// no key to sign one with.
func (in *invocation) awaitApproval(ctx context.Context, denied calls.Reply) calls.Reply {
	in.metrics.waiting.Inc()
	defer in.metrics.waiting.Dec()
	waiting, stop := context.WithTimeout(ctx, in.options.ApprovalWait)
	defer stop()
	defer context.AfterFunc(in.draining, stop)()

	reply, err := in.system.Queue.Pursue(ctx, denied, queue.Petition{
		Token: in.caller.Contents,
		Wait: func(e queue.Entry) (queue.Entry, error) {
			in.progress.say("waiting for the approval of request " + queue.Short(e.Digest))
			return in.system.Queue.Wait(waiting, e)
		},
		Again: func(approvals []enforce.Approval) calls.Reply {
			in.progress.say("approved")
			return in.attempt(ctx, approvals)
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
		in.options.Log.Warn("removing an answered request from the queue", "error", err)
	case refused:
		reply.Error.Message += "; it cannot be queued: " + err.Error()
	default:
		reply.Error.Message += "; it cannot be queued: " + storeDown + in.withhold(err.Error())
	}
	return reply
}
