package catalog

import (
	"fmt"
	"slices"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/strictyaml"
)

// An UnknownError says that the catalog declares nothing by a name. It suggests no other, since
// the caller may not be allowed to know them.
type UnknownError struct {
	Kind string // "command", "profile" or "root"
	Name string
}

func (e *UnknownError) Error() string {
	return fmt.Sprintf("the catalog declares no %s %s", e.Kind, quote(e.Name))
}

// An ArgError says that an argument was refused. It never holds the value.
type ArgError struct {
	Kind  string // "command", "profile" or "root"
	Name  string // of that entry
	Param string
	Rule  string
}

func (e *ArgError) Error() string {
	return fmt.Sprintf("%s %s: argument %s %s", e.Kind, quote(e.Name), quote(e.Param), e.Rule)
}

func (e *entry) refuse(param, rule string) error { return &ArgError{e.kind, e.name, param, rule} }

// values holds the text of each argument, in the order of its entry's params.
type values [][]string

// A binding is an entry with checked arguments.
type binding struct {
	entry  *entry
	values values
}

func (e *entry) bind(args map[string]any) (binding, error) {
	b := binding{e, make(values, len(e.params))}
	given, refused := 0, error(nil)
	for i, p := range e.params {
		var rule string
		value, ok := args[p.name]
		if ok {
			given++
			b.values[i], rule = p.bind(value)
		} else if b.values[i], ok = p.fallback(); !ok {
			rule = "is required"
		}
		if rule != "" && refused == nil {
			refused = e.refuse(p.name, rule)
		}
	}
	// A misspelt name explains a missing one, so it is reported first.
	if given < len(args) {
		for _, name := range sortedKeys(args) {
			if e.param(name) == nil {
				return b, e.refuse(name, "is not a parameter; "+strictyaml.Hint(name, e.paramNames()))
			}
		}
	}
	return b, refused
}

// lend returns b's arguments for the parameters of the same names in other.
func (b binding) lend(other *entry) map[string]any {
	args := make(map[string]any, len(other.params))
	for _, theirs := range other.params {
		switch ours := b.entry.param(theirs.name); {
		case ours == nil:
		case ours.List:
			args[ours.name] = b.values[ours.index]
		default:
			args[ours.name] = b.values[ours.index][0]
		}
	}
	return args
}

// Name returns the name of the entry.
func (b binding) Name() string { return b.entry.name }

// Digest returns a SHA-256, in hex, of the entry and of the roots and commands that it refers to.
// It does not depend on the arguments, nor on how the YAML was laid out.
func (b binding) Digest() string { return b.entry.digest }

// Args returns the arguments, sorted by name, with defaults filled in.
func (b binding) Args() []enforce.Arg {
	if len(b.values) == 0 {
		return nil
	}
	args := make([]enforce.Arg, len(b.values))
	for i, p := range b.entry.params {
		args[i] = enforce.Arg{Name: p.name, Type: p.argType(), Values: slices.Clone(b.values[i]), Declared: p.declared(b.values[i])}
	}
	return args
}
