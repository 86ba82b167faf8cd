package mcpserver

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/internal/strictyaml"
	"github.com/capdock/capdock/primitives"
)

// The server's own arguments. Those that a catalog declares are under "args", so none can collide.
// The instructions explain those that most tools have, once for all.
var (
	nodeField       = calls.Field{Name: "node", Type: calls.Text, Help: "the Docker engine"}
	backgroundField = calls.Field{Name: "background", Type: calls.Bool}
	dryRunField     = calls.Field{Name: "dry_run", Type: calls.Bool}
	cursorField     = calls.Field{Name: "cursor", Type: calls.Text}
	exactField      = calls.Field{Name: "exact", Type: calls.Bool}
)

// Fields of the calls that the server treats specially.
const (
	containerName = "container"

	// operationName is what every tool and result calls an operation's ID. The calls on operations have it as idName.
	operationName = "operation"
	idName        = "id"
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
	wait               time.Duration
	since              time.Time // where a log begins, if not at its start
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

// read takes out the server's own arguments, and fills in the node, the container and the entry where the tool has only one.
// The call itself checks all that is left in input.
func (t *tool) read(encoded []byte) (a arguments, err error) {
	if a.input, err = decodeInput(encoded); err != nil {
		return a, err
	}
	var errs [8]error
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
	if waits(t.call) {
		a.wait, errs[6] = calls.Take[time.Duration](a.input, waitField)
		a.wait = min(cmp.Or(a.wait, defaultWait), maxWait)
	}
	errs[7] = cmp.Or(t.checkNames(a.input), t.readID(a.input))
	switch err := cmp.Or(errs[:]...); {
	case err != nil:
		return a, err
	case follow:
		return a, &calls.InputError{Field: followField.Name, Reason: "is not offered here; call again for more, and for logs with since"}
	case a.node == "" && len(t.nodes) > 1:
		return a, &calls.InputError{Field: nodeField.Name, Reason: "is missing; choose one of " + strings.Join(t.nodes, ", ")}
	}
	a.node = cmp.Or(a.node, t.nodes[0])
	if t.container != "" && calls.Blank(a.input[containerName]) {
		a.input[containerName] = t.container
	}
	if t.call.Verb == capability.Logs {
		a.since = t.pinSince(a.input)
	}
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

func (t *tool) takes(name string) bool {
	return slices.ContainsFunc(t.call.Fields, func(f calls.Field) bool { return f.Name == name })
}

// checkNames refuses a field that the call does not have. The error lists the fields of the tool, which
// has some that the call lacks, and lacks those that leave no choice.
func (t *tool) checkNames(input calls.Input) error {
	for _, name := range slices.Sorted(maps.Keys(input)) {
		if input[name] == nil || t.takes(name) || slices.Contains(t.fields, name) {
			continue
		}
		reason := "unknown field " + strictyaml.Quote(name) + "; this tool takes " + cmp.Or(strings.Join(t.fields, ", "), "none")
		if slices.Contains(t.parameters, name) {
			reason += "; put " + name + " under args"
		}
		return &calls.InputError{Reason: reason}
	}
	return nil
}

// readID gives a call on operations its ID, which the caller may send under either name.
func (t *tool) readID(input calls.Input) error {
	if !t.takes(idName) {
		return nil
	}
	if calls.Blank(input[operationName]) {
		input[operationName] = input[idName]
	} else if !calls.Blank(input[idName]) {
		return &calls.InputError{Field: idName, Reason: "is another name for " + operationName + "; give only that"}
	}
	id, err := calls.Take[string](input, calls.Field{Name: operationName, Type: calls.Text, Required: true})
	input[idName] = id
	return err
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
		t.parameters = appendNew(t.parameters, name)
		if !slices.Contains(declared.Required, name) && !slices.Contains(p.Enum, "") {
			t.emptyIsDefault[parameter{node, offer.Name, name}] = true
		}
	}
}
