package primitives

import (
	"path"
	"strings"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/shim/wire"
)

// A lateDenial refuses a path that only the container could tell of. It comes after the gate, but
// before any change, so it is a denial like any other.
type lateDenial struct{ error }

func (d lateDenial) Unwrap() error { return d.error }

// checkFound demands that the token allow these verbs on a path that was learned from another.
func (t *target) checkFound(name, learnedFrom string, verbs ...capability.Verb) error {
	for _, verb := range verbs {
		if err := inner.Of(t.permit).CheckFound(verb, asText(name), asText(learnedFrom)); err != nil {
			return lateDenial{err}
		}
	}
	return nil
}

// asText gives a name as caveats and audit records see it.
func asText(name string) string { return strings.ToValidUTF8(name, "\uFFFD") }

func memberPath(top string, m wire.Member) string { return asText(path.Join(top, m.Path)) }

// checkCarriedLink checks where a link will lead from its new path. Commands can read and write through
// it, so the token must allow both there. A link that leaves the root, as a virtualenv's python does,
// may move only if it keeps its meaning.
func (t *target) checkCarriedLink(root wire.Root, from, to, target string) error {
	reached, inside := linkReaches(to, target)
	if path.IsAbs(target) {
		if reached, inside = strings.CutPrefix(path.Clean(target)+"/", strings.TrimSuffix(root.Path, "/")+"/"); !inside {
			return nil
		}
		reached = path.Clean(reached)
	}
	switch {
	case inside:
		return t.checkFound(reached, from, capability.FileRead, capability.FileWrite)
	case strings.Count(from, "/") == strings.Count(to, "/") && climbsOut(to, target):
		return nil
	}
	return wire.Refuse(wire.Invalid, from, "from its new path, this link would lead somewhere that cannot be checked; delete it first")
}

// climb counts the ".." steps that a relative target begins with. A later one may come after another
// link, so then nothing can be told from the text, and ok is false.
func climb(target string) (steps int, ok bool) {
	descended := false
	for name := range strings.SplitSeq(target, "/") {
		switch {
		case name != "..":
			descended = descended || name != "." && name != ""
		case descended:
			return 0, false
		default:
			steps++
		}
	}
	return steps, target != "" && !path.IsAbs(target)
}

// linkReaches returns the path that a relative link leads to, if that is sure to be under the root.
func linkReaches(link, target string) (reached string, inside bool) {
	_, ok := climb(target)
	return path.Join(path.Dir(link), target), ok && !climbsOut(link, target)
}

func climbsOut(link, target string) bool {
	steps, _ := climb(target)
	return steps > strings.Count(link, "/")
}
