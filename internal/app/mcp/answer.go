package mcpserver

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/internal/app/service"
	"github.com/capdock/capdock/primitives"
)

// These keep an answer to some thousands of a model's tokens. They are in bytes.
const (
	maxStream = 16 << 10 // each of stdout, stderr and a file's content
	maxList   = 32 << 10

	// maxAnswer is for what no other cap covers, such as a container with huge labels. It has room for
	// two streams of control characters, each of which takes six bytes in JSON.
	maxAnswer = 256 << 10
)

// An answer is a tool's structured result.
type answer struct {
	calls.Reply

	// Cut says what was left out, and how to get it.
	Cut string `json:"cut,omitzero"`
}

// result gives the answer twice, as MCP asks: some clients show their model only the text.
func (a answer) result() (*mcp.CallToolResult, error) {
	if a.Error != nil {
		a.Error.Message = service.Brief(a.Error.Message)
		if a.Error.Denial != nil {
			a.Error.Denial.Approval = nil // it repeats the call, at any length, and is for the approver
		}
	}
	encoded, err := a.encode()
	if err == nil && len(encoded) > maxAnswer {
		a.Result, a.Cut = nil, fmt.Sprintf("The result has %d bytes, too many to show. The capdock command can give it whole.", len(encoded))
		encoded, err = a.encode()
	}
	return &mcp.CallToolResult{
		Content: []mcp.Content{&mcp.TextContent{Text: string(encoded)}}, StructuredContent: encoded, IsError: a.Error != nil,
	}, err
}

// encode leaves <, > and & as they are, so that a model reads code as it was written.
func (a answer) encode() (json.RawMessage, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(a)
	return bytes.TrimSpace(out.Bytes()), err
}

// shape cuts a reply down to size, and says how to get the rest.
func (in *invocation) shape(reply calls.Reply) answer {
	a := answer{Reply: reply}
	switch r := reply.Result.(type) {
	case calls.List[primitives.Container]:
		a.Result, a.Cut = pageAfter(in, r, func(c primitives.Container) cursor { return cursor{Time: c.Created, Key: c.ID} }, newestFirst)
	case calls.List[calls.Operation]:
		records := calls.List[briefOperation]{Items: []briefOperation{}, Truncated: r.Truncated}
		for _, op := range r.Items {
			records.Items = append(records.Items, briefRecord(op))
		}
		a.Result, a.Cut = pageOf(in, records, 0, func(i int) cursor { return cursor{Key: r.Items[i].ID} })
	case calls.List[calls.FileInfo]:
		a.Result, a.Cut = pageAfter(in, r, func(f calls.FileInfo) cursor { return cursor{Key: f.Path} }, depthFirst)
	case calls.List[primitives.Match]:
		a.Result, a.Cut = pageAfter(in, r, func(m primitives.Match) cursor { return cursor{Key: m.Path, Line: m.Line} }, depthFirst)
	case calls.List[primitives.Event]:
		a.Result, a.Cut = pageOfEvents(in, r)
	case calls.File:
		a.Cut = when(r.Truncated, fmt.Sprintf("The file goes on. Call again with offset %d.", r.NextOffset))
	case calls.Streams:
		return in.pageOfLog(reply, r)
	case calls.Execution:
		r.Streams = in.readable(r.Streams)
		a.Result, a.Cut = r, in.outputCut(r.Streams, r.Operation)
	case calls.Operation:
		r.Result.Streams = in.readable(r.Result.Streams)
		a.Result, a.Cut = r, in.outputCut(r.Result.Streams, r.ID)
	case calls.Progress:
		r.Streams = in.readable(r.Streams)
		a.Result = r
		a.Cut = when(r.Truncated, "There is more. Call again from next.") +
			when(gapped(r.Streams), " The dropped bytes were past the command's max_output, and are not kept.")
	}
	a.Result, a.Cut = brief(a.Result, a.Status), strings.TrimSpace(a.Cut)
	return a
}

// hasOutput reports whether the call's result holds what a command or a container printed.
func hasOutput(call calls.Call) bool {
	return call.Verb == capability.Exec || call.Verb == capability.Logs || call.Verb == "" && !paged(call)
}

// readable is for output alone. A file keeps its bytes, since what is read may be written back.
func (in *invocation) readable(s calls.Streams) calls.Streams {
	if in.exact {
		return s
	}
	return s.Readable()
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

func gapped(s calls.Streams) bool { return s.Stdout.Dropped+s.Stderr.Dropped > 0 }

func (in *invocation) outputCut(s calls.Streams, operation string) string {
	const cut = "The middle of the output is left out"
	switch {
	case !gapped(s):
		return ""
	case operation != "":
		return fmt.Sprintf("%s. Read it with op_output and the operation %q.", cut, operation)
	case in.service.HasStore():
		return cut + ", and is not kept. A command that is run with background or operation keeps it, for op_output."
	}
	return cut + ", and is not kept, because the server has no store."
}
