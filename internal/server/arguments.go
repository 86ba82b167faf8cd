package server

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strings"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/calls"
)

// The server's own arguments. Those that a catalog declares are under "args", so none can collide.
var (
	nodeField       = calls.Field{Name: "node", Type: calls.Text, Help: "the Docker engine"}
	backgroundField = calls.Field{Name: "background", Type: calls.Bool, Help: "answer at once with an operation's ID, for op_output, op_wait and op_cancel"}
	dryRunField     = calls.Field{Name: "dry_run", Type: calls.Bool, Help: "only say whether the call would be allowed"}
	skipField       = calls.Field{Name: "skip", Type: calls.Int, Help: "leave out this many results, to go on where a result was cut"}
)

// followField is withheld, because a request that never ends has no result.
const followField = "follow"

// arguments are those of a tool, with the server's own taken out of the call's.
type arguments struct {
	input              calls.Input
	node               string
	background, dryRun bool
	skip               int
}

func decodeInput(encoded []byte) (input calls.Input, err error) {
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber() // a float would round a large integer
	if len(encoded) > 0 && decoder.Decode(&input) != nil {
		return nil, &calls.InputError{Field: "arguments", Reason: "must be an object"}
	}
	if input == nil {
		input = calls.Input{}
	}
	return input, nil
}

// read fills in what the tool leaves no choice of. The call itself checks all that is left in input.
func (t *tool) read(encoded []byte) (a arguments, err error) {
	if a.input, err = decodeInput(encoded); err != nil {
		return a, err
	}
	var errs [4]error
	exec := t.call.Verb == capability.Exec
	a.node, errs[0] = calls.Take[string](a.input, nodeField)
	a.dryRun, errs[1] = calls.Take[bool](a.input, dryRunField)
	if exec {
		a.background, errs[2] = calls.Take[bool](a.input, backgroundField)
	}
	if paged(t.call) {
		a.skip, errs[3] = calls.Take[int](a.input, skipField)
	}
	switch err := cmp.Or(errs[:]...); {
	case err != nil:
		return a, err
	case a.input[followField] == true:
		return a, &calls.InputError{Field: followField, Reason: "is not offered here; call again with since"}
	case a.node == "" && len(t.nodes) > 1:
		return a, &calls.InputError{Field: nodeField.Name, Reason: "is missing; choose one of " + strings.Join(t.nodes, ", ")}
	}
	a.node = cmp.Or(a.node, t.nodes[0])
	for _, f := range t.call.Fields {
		switch {
		case f.Type != calls.Entry:
		case exec && a.input[f.Name] != nil:
			// Otherwise a tool that a client trusts as read-only could run another command.
			return a, &calls.InputError{Field: f.Name, Reason: "is fixed by the tool; put the command's own arguments under args"}
		case a.input[f.Name] == nil && len(t.entries) == 1:
			a.input[f.Name] = t.entries[0]
		}
	}
	return a, nil
}
