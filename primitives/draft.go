package primitives

import (
	"errors"
	"fmt"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/names"
	"github.com/capdock/capdock/internal/verbs"
)

// A call is what a primitive tells [Client.guard].
type call struct {
	verb      capability.Verb
	container string
	entry     string // the command, profile or root
	given     []Option
	accepts   optionKind

	// bind adds to the request what the catalog makes of the caller's arguments.
	bind func(*draft) error

	// launched, in a background call, is given the operation ID once the call is allowed, and told
	// whether its record answers the call.
	launched func(id string, replayed bool)

	// into receives the outcome. It is what an operation's record keeps.
	into outcomeHolder
}

// An outcomeHolder is a [Result], or a struct that embeds one.
type outcomeHolder interface{ result() *Result }

// A draft is a call that has not been checked yet. It has no way to a daemon.
type draft struct {
	fleet *Fleet
	token capability.Token
	options
	request  enforce.Request
	proposed *bound.Container // what a create would make
}

// prepare turns the caller's input into a request, or says what is wrong with it.
func (d *draft) prepare(node string, call call) (code enforce.Code, err error) {
	r := &d.request
	*r = newRequest(node, call.verb, call.entry)
	if verbs.Of(call.verb).Target != verbs.Every {
		if names.IsID(call.container) {
			r.Container.ID = call.container
		} else if r.Container.Name = call.container; !names.Valid(call.container) {
			return enforce.CodeRequest, fmt.Errorf("a container's name or ID has %s", names.Rule)
		}
	}
	if d.options, err = readOptions(call.given, call.accepts); err != nil {
		return enforce.CodeRequest, err
	}
	r.Force, r.Options, r.Approvals, r.Operation, r.Background = d.force, d.values, d.approvals, d.operation, call.launched != nil
	if call.bind == nil {
		return "", nil
	}
	err = call.bind(d)
	if unknown, ok := errors.AsType[*bound.UnknownError](err); ok {
		return enforce.Code(unknown.Kind), err
	}
	if _, ok := errors.AsType[*bound.ArgError](err); ok {
		return enforce.CodeArgument, err
	}
	return enforce.CodeRequest, err
}

// declare puts what the catalog made of the caller's arguments in the request.
func (d *draft) declare(entry bound.Call) { d.request.Args, d.request.Entry = entry.Args, entry.Entry }

func newRequest(node string, verb capability.Verb, entry string) enforce.Request {
	r := enforce.Request{Node: node, Verb: verb}
	switch verbs.Of(verb).Entry {
	case verbs.Command:
		r.Command = entry
	case verbs.Profile:
		r.Profile = entry
	case verbs.Root:
		r.Root = entry
	}
	return r
}

// failure puts the outcome, verb, node and container in front of an error.
func (d *draft) failure(outcome Outcome, cause error) error {
	r, where := &d.request, d.request.Node
	if reference := r.Container.Name + r.Container.ID; reference != "" { // the caller gave one or the other
		where += "/" + reference
	}
	return fmt.Errorf("%s: %s %s: %w", outcome, r.Verb, where, cause)
}
