package mcpserver

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/primitives"
)

// The server's own arguments. Those that a catalog declares are under "args", so none can collide.
var (
	nodeField       = calls.Field{Name: "node", Type: calls.Text, Help: "the Docker engine"}
	backgroundField = calls.Field{Name: "background", Type: calls.Bool, Help: "answer at once with an operation's ID, for op_output, op_wait and op_cancel"}
	dryRunField     = calls.Field{Name: "dry_run", Type: calls.Bool, Help: "only say whether the call would be allowed"}
	cursorField     = calls.Field{Name: "cursor", Type: calls.Text, Help: "the cursor of a truncated result, to go on from there"}
	exactField      = calls.Field{Name: "exact", Type: calls.Bool, Help: "give output that is not UTF-8 in base64, with no byte replaced"}
)

// followField is not offered, because a request that never ends has no result.
var followField = calls.Field{Name: "follow", Type: calls.Bool}

// arguments are those of a tool, with the server's own taken out of the call's.
type arguments struct {
	input              calls.Input
	node               string
	background, dryRun bool
	exact              bool
	cursor             *cursor // nil on the first page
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

// read takes out the server's own arguments, and fills in the node and the entry where the tool has only one.
// The call itself checks all that is left in input.
func (t *tool) read(encoded []byte) (a arguments, err error) {
	if a.input, err = decodeInput(encoded); err != nil {
		return a, err
	}
	var errs [6]error
	var follow bool
	exec := t.call.Verb == capability.Exec
	a.node, errs[0] = calls.Take[string](a.input, nodeField)
	a.dryRun, errs[1] = calls.Take[bool](a.input, dryRunField)
	if exec {
		a.background, errs[2] = calls.Take[bool](a.input, backgroundField)
	}
	if paged(t.call) {
		a.cursor, errs[3] = resume(t.call, a.input)
	}
	if hasOutput(t.call) {
		a.exact, errs[4] = calls.Take[bool](a.input, exactField)
	}
	follow, errs[5] = calls.Take[bool](a.input, followField)
	switch err := cmp.Or(errs[:]...); {
	case err != nil:
		return a, err
	case follow:
		return a, &calls.InputError{Field: followField.Name, Reason: "is not offered here; call again with since"}
	case a.node == "" && len(t.nodes) > 1:
		return a, &calls.InputError{Field: nodeField.Name, Reason: "is missing; choose one of " + strings.Join(t.nodes, ", ")}
	}
	a.node = cmp.Or(a.node, t.nodes[0])
	for _, f := range t.call.Fields {
		switch {
		case f.Type != calls.Entry:
		case exec && !calls.Blank(a.input[f.Name]):
			// Otherwise a tool that a client trusts as read-only could run another command.
			return a, &calls.InputError{Field: f.Name, Reason: "is fixed by the tool; put the command's own arguments under args"}
		case calls.Blank(a.input[f.Name]) && len(t.entries) == 1:
			a.input[f.Name] = t.entries[0]
			fallthrough
		default:
			entry, _ := a.input[f.Name].(string)
			args, _ := a.input["args"].(map[string]any)
			maps.DeleteFunc(args, func(name string, value any) bool {
				return value == nil || value == "" && t.emptyIsDefault[parameter{a.node, entry, name}]
			})
		}
	}
	return a, nil
}

// A parameter is one that the catalog declares, as it is offered on a node.
type parameter struct{ node, entry, name string }

// noteDefaults finds the optional parameters of an offer for which "" means the default: all but those
// that list it as a choice or a signed value.
func (t *tool) noteDefaults(node string, offer primitives.Offer) {
	var declared struct {
		Required   []string
		Properties map[string]struct {
			Enum []any
		}
	}
	_ = json.Unmarshal(offer.Schema, &declared) // the catalog encoded it
	for name, p := range declared.Properties {
		if !slices.Contains(declared.Required, name) && !slices.Contains(p.Enum, "") {
			t.emptyIsDefault[parameter{node, offer.Name, name}] = true
		}
	}
}
