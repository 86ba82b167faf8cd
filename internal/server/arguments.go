package server

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/calls"
)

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
	own := &taker{input: a.input}
	exec := t.call.Verb == capability.Exec
	a.node = take[string](own, nodeField, "must be a string")
	a.dryRun = take[bool](own, dryRunField, "must be true or false")
	if exec {
		a.background = take[bool](own, backgroundField, "must be true or false")
	}
	if paged(t.call) {
		const rule = "must be a whole number, 0 or more"
		if number := take[json.Number](own, skipField, rule); number != "" {
			if a.skip, err = strconv.Atoi(string(number)); err != nil || a.skip < 0 {
				own.fault(skipField, rule)
			}
		}
	}
	if take[bool](own, followField, "must be false") {
		own.fault(followField, "is not offered here; call again with since")
	}
	if a.node == "" {
		if a.node = t.nodes[0]; len(t.nodes) > 1 {
			own.fault(nodeField, "is missing; choose one of "+strings.Join(t.nodes, ", "))
		}
	}
	for _, f := range t.call.Fields {
		switch {
		case f.Type != calls.Entry:
		case exec && a.input[f.Name] != nil:
			// Otherwise a tool that a client trusts as read-only could run another command.
			own.fault(f.Name, "is fixed by the tool; put the command's own arguments under args")
		case a.input[f.Name] == nil && len(t.entries) == 1:
			a.input[f.Name] = t.entries[0]
		}
	}
	return a, own.err
}

// A taker removes fields from input, and keeps the first fault.
type taker struct {
	input calls.Input
	err   error
}

func (t *taker) fault(field, reason string) {
	if t.err == nil {
		t.err = &calls.InputError{Field: field, Reason: reason}
	}
}

func take[T string | bool | json.Number](t *taker, field, rule string) T {
	value, ok := t.input[field].(T)
	if !ok && t.input[field] != nil {
		t.fault(field, rule)
	}
	delete(t.input, field)
	return value
}
