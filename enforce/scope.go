package enforce

import (
	"fmt"
	"maps"
	"slices"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/names"
	"github.com/capdock/capdock/internal/verbs"
)

// A fit says how far a call got through a grant: which test was the first to fail.
type fit int

const (
	wrongNode fit = iota
	wrongVerb
	wrongEntry
	wrongContainer
	wrongLabels
	wrongValue // from here on, the grant matches the call
	wrongHazard
	unsignedValue // it passes with an approval
	fits
)

// A scope tests one call against the grants of one link.
type scope struct {
	*Request
	verb   capability.Verb
	known  knowledge
	grants []capability.Grant
	first  bool // only the first link can add authority
}

// checkNode refuses a token that allows nothing on the request's node.
func (d *decision) checkNode() error {
	for i := range d.token.Links {
		// No grant has an empty verb, so one that gets as far as the verb covers the node.
		if denial := d.checkScope(i, "", anyContainer); denial != nil && denial.Code == CodeNode {
			return denial
		}
	}
	return nil
}

func (d *decision) scope(index int, verb capability.Verb, known knowledge) scope {
	return scope{Request: d.request, verb: verb, known: known, grants: d.token.Links[index].Grants, first: index == 0}
}

// checkScope returns nil if one of the link's grants allows the call.
func (d *decision) checkScope(index int, verb capability.Verb, known knowledge) *Denial {
	if node := d.token.Links[index].Node; node != "" && node != d.request.Node {
		return linkDenial(CodeNode, index, "is a presentation for node %s", node)
	}
	s := d.scope(index, verb, known)
	if len(s.grants) == 0 {
		return nil
	}
	nearest, best, subject := 0, wrongNode, ""
	for i := range s.grants {
		f, about := s.fit(&s.grants[i])
		if f == fits {
			return nil
		}
		// Of two that lack the verb or the entry, the one to widen is the one for this container.
		if f > best || f == best && (f == wrongVerb || f == wrongEntry) && !s.matchContainer(&s.grants[nearest]) && s.matchContainer(&s.grants[i]) {
			nearest, best, subject = i, f, about
		}
	}
	if best == unsignedValue && len(d.e.approvers) > 0 {
		d.unsigned = subject
		return nil
	}
	code, reason := s.describe(&s.grants[nearest], best, subject)
	denial := linkDenial(code, index, "grant %d %s", nearest+1, reason)
	denial.Grant = nearest + 1
	return denial
}

// fit tests the call against g. If a value or hazard is at fault, it also says which.
func (s *scope) fit(g *capability.Grant) (fit, string) {
	if f := s.match(g); f != fits {
		return f, ""
	}
	unsigned := -1
	for i := range s.Args {
		arg := &s.Args[i]
		values, listed := g.Values[arg.Name]
		if listed && !within(arg.Values, values) || !listed && s.boundElsewhere(arg) {
			return wrongValue, arg.Name
		}
		// No grant can list the empty list, which many programs take for everything.
		if s.first && arg.needsSignature(&s.Container) && (!listed || len(arg.Values) == 0) {
			unsigned = i
		}
	}
	if s.known == inspected && !verbs.Of(s.verb).StaysOutside && (s.first || g.Hazards != nil) {
		if s.Container.Hazards == nil {
			return wrongHazard, ""
		}
		for _, hazard := range s.Container.Hazards {
			if !slices.Contains(g.Hazards, hazard) {
				return wrongHazard, string(hazard)
			}
		}
	}
	if unsigned >= 0 {
		return unsignedValue, s.Args[unsigned].Name
	}
	return fits, ""
}

// match tests all but values and hazards.
func (s *scope) match(g *capability.Grant) fit {
	switch {
	case !matchAny(g.Nodes, s.Node):
		return wrongNode
	case !slices.Contains(g.Verbs, s.verb):
		return wrongVerb
	case !s.matchEntry(g):
		return wrongEntry
	case !s.matchContainer(g):
		return wrongContainer
	case s.known == inspected && !hasLabels(s.Container.Labels, g.Labels):
		return wrongLabels
	}
	return fits
}

// entry returns the kind and name of the catalog entry that the verb needs, and g's patterns for it.
func (s *scope) entry(g *capability.Grant) (kind Code, name string, patterns []string) {
	switch verbs.Of(s.verb).Entry {
	case verbs.Command:
		return CodeCommand, s.Command, g.Commands
	case verbs.Profile:
		return CodeProfile, s.Profile, g.Profiles
	case verbs.Root:
		return CodeRoot, s.Root, g.Roots
	}
	return "", "", nil
}

func (s *scope) matchEntry(g *capability.Grant) bool {
	kind, name, patterns := s.entry(g)
	return kind == "" || matchAny(patterns, name)
}

func (s *scope) matchContainer(g *capability.Grant) bool {
	if s.known == anyContainer {
		return true
	}
	id, name := s.Container.ID, s.Container.Name
	if id == "" && name == "" {
		return false
	}
	// Before the look-up only the name or only the ID is known, and the other may yet match.
	pending := s.known == onlyNamed
	for _, entry := range g.Containers {
		var matches bool
		switch {
		case names.IsID(entry):
			matches = entry == id || id == "" && pending
		case name == "":
			matches = entry == "*" || pending
		default:
			matches = names.Match(entry, name)
		}
		if matches {
			return true
		}
	}
	return false
}

// boundElsewhere reports whether other matching grants list values for the argument's parameter, and none
// lists this value. A grant that lists none does not lift the limit that another sets.
func (s *scope) boundElsewhere(arg *Arg) (bound bool) {
	if s.known != inspected {
		return false
	}
	for i := range s.grants {
		if values, listed := s.grants[i].Values[arg.Name]; listed && s.match(&s.grants[i]) == fits {
			if within(arg.Values, values) {
				return false
			}
			bound = true
		}
	}
	return bound
}

func (s *scope) describe(g *capability.Grant, f fit, subject string) (Code, string) {
	switch f {
	case wrongNode:
		return CodeNode, "covers only the nodes " + list(g.Nodes)
	case wrongVerb:
		return CodeVerb, "allows only the verbs " + list(g.Verbs)
	case wrongEntry:
		kind, _, patterns := s.entry(g)
		return kind, fmt.Sprintf("allows only the %ss %s", kind, list(patterns))
	case wrongContainer:
		return CodeContainer, "covers only the containers " + list(g.Containers)
	case wrongLabels:
		var labels []string
		for _, key := range slices.Sorted(maps.Keys(g.Labels)) {
			labels = append(labels, plain(key)+"="+plain(g.Labels[key]))
		}
		return CodeLabel, "requires the labels " + list(labels)
	case wrongValue:
		if _, listed := g.Values[subject]; !listed {
			return CodeArgument, fmt.Sprintf("is bound by another grant, which does not list this value of %s", plain(subject))
		}
		return CodeArgument, fmt.Sprintf("does not list this value of %s", plain(subject))
	case wrongHazard:
		if subject == "" {
			return CodeHazard, "needs the container's hazards, which were not looked up; an empty list says that it has none"
		}
		return CodeHazard, fmt.Sprintf("does not accept the container's hazard %s", plain(subject))
	}
	if slices.ContainsFunc(s.Args, func(a Arg) bool { return a.Name == subject && len(a.Values) == 0 }) {
		return CodeArgument, fmt.Sprintf("cannot sign an empty list for %s; pass a signed value, or get an approval", plain(subject))
	}
	return CodeArgument, fmt.Sprintf("signs no value of %s; list it in the grant's values", plain(subject))
}

func matchAny(patterns []string, name string) bool {
	for _, pattern := range patterns {
		if pattern == name || names.Match(pattern, name) {
			return name != ""
		}
	}
	return false
}

func within(values, allowed []string) bool {
	return !slices.ContainsFunc(values, func(v string) bool { return !slices.Contains(allowed, v) })
}

func hasLabels(have, want map[string]string) bool {
	if len(want) == 0 {
		return true // even an empty map takes time to range over
	}
	for key, value := range want {
		if got, ok := have[key]; !ok || got != value {
			return false
		}
	}
	return true
}
