package server

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/calls"
	"github.com/capdock/capdock/primitives"
)

// These keep an answer to some thousands of a model's tokens. They are in bytes.
const (
	maxStream = 16 << 10 // each of stdout, stderr and a file's content
	maxList   = 32 << 10

	// maxAnswer is for what no other cap covers, such as a container with huge labels. It has room for
	// two streams of control characters, each of which takes six bytes in JSON.
	maxAnswer = 256 << 10
	// maxMessage is far more than an error needs, unless it repeats what a container said.
	maxMessage = 4 << 10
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
		a.Error.Message = brief(a.Error.Message)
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

// paged reports whether the call's result is a list, which shape may cut.
func paged(call calls.Call) bool {
	return slices.Contains([]string{"ps", "events", "file-ls", "file-find", "file-grep", "op-ls"}, call.Name)
}

// shape cuts a reply down to size, and says how to get the rest.
func (in *invocation) shape(reply calls.Reply) answer {
	a := answer{Reply: reply}
	const overLimit = " There are more than the limit: raise it, or narrow the search."
	switch r := reply.Result.(type) {
	case calls.List[primitives.Container]:
		a.Result, a.Cut = page(r, in.skip)
	case calls.List[calls.Operation]:
		a.Result, a.Cut = page(r, in.skip)
		a.Cut = cmp.Or(a.Cut, when(r.Truncated, "There may be more. Call again with the last ID as after."))
	case calls.List[calls.FileInfo]:
		a.Result, a.Cut = page(r, in.skip)
		a.Cut += when(r.Truncated, overLimit)
	case calls.List[primitives.Match]:
		a.Result, a.Cut = page(r, in.skip)
		a.Cut += when(r.Truncated, overLimit)
	case calls.List[primitives.Event]:
		a.Result, a.Cut = page(r, in.skip)
		a.Cut += when(a.Cut != "", " Give since as a fixed time, to get the same events.") +
			when(r.Truncated, " The events stopped at the limit, and there may be more. Call again with the time of the last as since.")
	case calls.File:
		a.Cut = when(r.Truncated, fmt.Sprintf("The file goes on. Call again with offset %d.", r.NextOffset))
	case calls.Streams:
		a.Cut = when(gapped(r), "The middle of the log is left out. Ask for less, with tail or since.")
	case calls.Execution:
		a.Cut = in.outputCut(r.Streams, r.Operation)
	case calls.Operation:
		a.Cut = in.outputCut(r.Result.Streams, r.ID)
	case calls.Progress:
		a.Cut = when(r.Truncated, "There is more. Call again from next.") +
			when(gapped(r.Streams), " The dropped bytes were past the command's max_output, and are not kept.")
	}
	a.Cut = strings.TrimSpace(a.Cut)
	return a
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
		return fmt.Sprintf("%s. Read it with op_output and the id %q.", cut, operation)
	case in.system.DB != nil:
		return cut + ", and is not kept. A command that is run with background or operation keeps it, for op_output."
	}
	return cut + ", and is not kept, because the server has no store."
}

// page keeps as many items as fit, after those to skip, and at least one.
func page[T any](list calls.List[T], skip int) (_ calls.List[T], cut string) {
	total, size := len(list.Items), 0
	list.Items = list.Items[min(skip, total):]
	for i, item := range list.Items {
		encoded, _ := json.Marshal(item) // encoding the answer reports any error
		if size += len(encoded); size > maxList && i > 0 {
			list.Items = list.Items[:i]
			return list, fmt.Sprintf("These are results %d to %d of %d. Call again with skip %d.", skip+1, skip+i, total, skip+i)
		}
	}
	return list, ""
}

// brief cuts a message down to size, between characters.
func brief(message string) string {
	if len(message) <= maxMessage {
		return message
	}
	return strings.ToValidUTF8(message[:maxMessage], "")
}

const (
	storeDown = "the store is unavailable"
	withheld  = "; the server's log has the cause"
)

// withhold logs what the database's driver said, which can name the database's host and user, and
// returns what to say in its place.
func (s *Server) withhold(fault string) string {
	s.options.Log.Error("a fault was withheld from a caller", "error", brief(fault))
	return withheld
}

// conceal ends a message where a fault of the store begins. It looks for the denial's code in the
// text, because an operation's record keeps nothing else of its error.
func (s *Server) conceal(message string) string {
	for _, mark := range []string{"denied (" + string(enforce.CodeStore) + ")", enforce.ErrUnrecorded.Error()} {
		if before, _, found := strings.Cut(message, mark+": "); found {
			message = before + mark + s.withhold(message)
		}
	}
	return message
}

// concealIn is conceal for each error in a reply.
func (s *Server) concealIn(reply *calls.Reply) {
	if problem := reply.Error; problem != nil {
		problem.Message = s.conceal(problem.Message)
		if problem.Denial != nil && problem.Denial.Code == enforce.CodeStore {
			problem.Denial.Reason = storeDown + withheld
		}
	}
	switch r := reply.Result.(type) {
	case calls.Operation:
		r.Error = s.conceal(r.Error)
		reply.Result = r
	case calls.List[calls.Operation]:
		for i := range r.Items {
			r.Items[i].Error = s.conceal(r.Items[i].Error)
		}
	}
}
