package catalog

import (
	"slices"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/strictyaml"
)

func (e *entry) refuse(param, rule string) error {
	return &bound.ArgError{Kind: e.kind, Name: e.name, Param: param, Rule: rule}
}

// values holds the text of each argument, in the order of its entry's params.
type values [][]string

// A binding is an entry with checked arguments.
type binding struct {
	entry  *entry
	values values
}

func (e *entry) bindArgs(args map[string]any) (binding, error) {
	b := binding{e, make(values, len(e.params))}
	given, refused := 0, error(nil)
	for i, p := range e.params {
		var rule string
		value, ok := args[p.name]
		if ok {
			given++
			if b.values[i], rule = p.bind(value); rule == "" && !p.List {
				rule = p.openRule(b.values[i][0])
			}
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
			if slices.Contains(e.fromCaller, name) {
				return b, e.refuse(name, "is a secret; pass it as one, apart from the arguments")
			}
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

// call describes the binding to the enforcer, which needs the entry's digest beside what it declares.
func (b binding) call(declares enforce.Entry) bound.Call {
	call := bound.Call{Name: b.entry.name, Entry: declares}
	call.Entry.Digest = b.entry.digest
	for i, p := range b.entry.params {
		arg := enforce.Arg{Name: p.name, Type: p.argType(), Values: b.values[i], Declared: true}
		if !p.isDefault(arg.Values) {
			arg.Declared, arg.Shared = !p.signed(), !p.signed() && p.shared
			arg.Listed = arg.Declared && p.Type == Listed
		}
		call.Args = append(call.Args, arg)
	}
	return call
}
