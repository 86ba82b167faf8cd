package calls

import "github.com/capdock/capdock/capability"

// Needs returns the verbs that every such call needs, on the same root. A token that lacks one cannot make it.
func (c Call) Needs() []capability.Verb {
	switch c.Name {
	case "file-edit":
		return []capability.Verb{capability.FileWrite, capability.FileRead}
	case "file-mv":
		return []capability.Verb{capability.FileWrite, capability.FileRead, capability.FileDelete}
	}
	return []capability.Verb{c.Verb}
}
