package enforce

import (
	"slices"
	"strconv"
)

// An Arg is one argument of a command or profile, already checked against its declared type.
type Arg struct {
	Name string  `json:"name"`
	Type ArgType `json:"type,omitzero"`

	// Values holds the argument as it will be passed: one element, or any number for a ListArg.
	Values []string `json:"values"`

	// Declared says that the operator wrote the value down, as a choice or a default, or that it is
	// a number or address that the caller's code formatted. Any other value must be signed: listed
	// in the grant's Values, or covered by an approval. An empty list cannot be listed.
	Declared bool `json:"declared,omitzero"`

	// Shared says that a declared value must be signed all the same, because it picks something that
	// other callers use too, such as a network. It changes who may make the call and not what the
	// call does, so it is no part of an approval or of an operation's input.
	Shared bool `json:"shared,omitzero"`

	// Listed says that a declared value is a line that the container prints, which the caller of the
	// enforcer confirms before it acts. In a container with hazards it must be signed all the same.
	Listed bool `json:"listed,omitzero"`
}

func (a *Arg) needsSignature(in *Container) bool {
	return !a.Declared || a.Shared || a.Listed && len(in.Hazards) > 0
}

// An ArgType is the type that an argument has in caveats.
type ArgType string

// The types of arguments.
const (
	StringArg ArgType = ""
	IntArg    ArgType = "int"
	BoolArg   ArgType = "bool"
	ListArg   ArgType = "list"
)

// value returns the argument as caveats see it, or nil if it is not of its type.
func (a *Arg) value() any {
	if a.Type == ListArg {
		return a.Values
	}
	if len(a.Values) != 1 {
		return nil
	}
	switch text := a.Values[0]; a.Type {
	case StringArg:
		return text
	case IntArg:
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return n
		}
	case BoolArg:
		if b, err := strconv.ParseBool(text); err == nil {
			return b
		}
	}
	return nil
}

func argValues(args []Arg) map[string]any {
	values := make(map[string]any, len(args))
	for i := range args {
		values[args[i].Name] = args[i].value()
	}
	return values
}

// maxArgs is far above what any command declares. It bounds the search for a repeated name.
const maxArgs = 256

func checkArgs(args []Arg) error {
	if len(args) > maxArgs {
		return badRequest("%d arguments; the limit is %d", len(args), maxArgs)
	}
	for i := range args {
		arg := &args[i]
		if arg.value() == nil || slices.ContainsFunc(args[:i], func(a Arg) bool { return a.Name == arg.Name }) {
			return badRequest("the argument %.80q is repeated, or is not of its type", arg.Name)
		}
	}
	return nil
}
