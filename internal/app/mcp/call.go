package mcpserver

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/internal/app/service"
	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/names"
)

// An invocation is one call of a listed tool.
type invocation struct {
	*Server
	arguments
	tool *tool

	stdout, stderr *window // of a log, after its first page
}

func (s *Server) callTool(ctx context.Context, name string, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	began := time.Now()
	call, a := s.answer(ctx, name, request)
	s.service.CountCall(call, a.Reply, time.Since(began))
	return a.result()
}

// answer also returns the call's name for the metrics, which is never the caller's own word.
func (s *Server) answer(ctx context.Context, name string, request *mcp.CallToolRequest) (string, answer) {
	const unlisted = "unlisted"
	ctx, c, release, err := admit(ctx)
	if err != nil {
		return unlisted, s.failure(err)
	}
	defer release()
	set, err := s.toolsOf(ctx, c)
	if err != nil {
		return unlisted, s.failure(err)
	}
	t := set.tools[name]
	if t == nil {
		return unlisted, s.failure(s.refuse(ctx, c, name, request.Params.Arguments))
	}
	in := &invocation{Server: s, tool: t}
	if in.arguments, err = t.read(request.Params.Arguments); err != nil {
		return t.call.Name, s.failure(err)
	}
	t.relativize(bound.Of(s.service.Current().Config.Catalog), in.input)
	progress := startProgress(ctx, request)
	defer progress.stop()
	extras := calls.Extras{DryRun: in.dryRun, Background: in.background && !in.dryRun, MaxOutput: maxStream, Pull: progress.say}
	if progress != nil && t.call.Verb == capability.Exec && !extras.Background {
		extras.Stdout, extras.Stderr = progress, progress
	}
	if t.call.Verb == capability.Logs {
		in.openWindows(&extras)
	}
	job := service.Job{Caller: c, Node: in.node, Call: t.call, Input: in.input, Extras: extras, Progress: progress.say}
	if waits(t.call) {
		return t.call.Name, in.await(ctx, job)
	}
	return t.call.Name, in.shape(s.service.Run(ctx, job))
}

func (s *Server) failure(err error) answer { return answer{Reply: s.service.Failure(err)} }

// refuse has the library deny a tool that the token does not have, and put that on record. It reads no
// catalog, so the denial is the same whether or not such a command is declared.
func (s *Server) refuse(ctx context.Context, c *service.Caller, name string, encoded []byte) error {
	snapshot := s.service.Current()
	input, _ := decodeInput(encoded) // the denial matters more than what else is wrong
	named := func(field string) string {
		if value, ok := input[field].(string); ok && names.Valid(value) {
			return value
		}
		return ""
	}
	request := enforce.Request{Node: named(nodeField.Name), Container: enforce.Container{Name: named("container")}}
	for i := 0; request.Node == "" && i < len(snapshot.Nodes); i++ {
		if covers(ctx, snapshot, c.Token, snapshot.Nodes[i]) {
			request.Node = snapshot.Nodes[i]
		}
	}
	if call, ok := calls.Named(strings.ReplaceAll(name, "_", "-")); ok && call.Verb != "" {
		request.Verb, request.Command, request.Profile, request.Root = call.Verb, named("command"), named("profile"), named("root")
	} else {
		command := strings.TrimPrefix(name, commandPrefix)
		request.Verb, request.Command = capability.Exec, strings.ReplaceAll(command[:min(len(command), names.MaxLen)], "_", ".")
	}
	return inner.Of(snapshot.Enforcer).Refuse(ctx, c.Token, request, enforce.CodeRequest, errors.New("this token has no tool of that name; see tools/list"))
}
