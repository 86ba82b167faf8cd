package learn

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/app/grants"
	"github.com/capdock/capdock/internal/names"
	"github.com/capdock/capdock/internal/verbs"
)

// A need is a use, as a grant must allow it.
type need struct {
	verb capability.Verb
	fit
	hazards hazardSet
}

func needsSignature(a enforce.Arg) bool { return a.Shared || !a.Declared }

func among[T comparable](some, all []T) bool {
	return !slices.ContainsFunc(some, func(item T) bool { return !slices.Contains(all, item) })
}

// allowedBy reports whether a grant that is there already meets the need. Its caveats are the person's own business.
func (n *need) allowedBy(g capability.Grant, container string, labels map[string]string) bool {
	_, entries := grants.Entries(&g, n.verb)
	return names.MatchAny(g.Containers, container) && len(shared(g.Labels, labels)) >= len(g.Labels) && slices.Contains(g.Verbs, n.verb) &&
		(entries == nil || names.MatchAny(*entries, n.entry)) && among(n.hazards.list(), g.Hazards) &&
		!slices.ContainsFunc(n.args, func(a enforce.Arg) bool {
			listed, narrowed := g.Values[a.Name]
			return (narrowed || needsSignature(a)) && !among(a.Values, listed)
		})
}

// needsOf leaves out the uses that have no entry. Those have been reported.
func (d *drafter) needsOf(t *target) (needs []need) {
	for u := range t.uses {
		n := need{verb: u.verb, fit: d.fitted[u.call], hazards: u.hazards}
		if u.folder != "" {
			switch roots := d.rootsOf(u.folder); {
			case len(roots) > 1:
				d.reportf(ToChange, "The gateway will deny a copy in %s, which both %s and %s hold. Keep only one.", quote(u.folder), roots[0].entry, roots[1].entry)
				fallthrough
			case len(roots) == 1:
				n.fit = roots[0]
			}
		}
		if n.entry != "" || verbs.Of(u.verb).Entry == verbs.NoEntry {
			needs = append(needs, n)
		}
	}
	for verb := range d.watched {
		needs = append(needs, need{verb: verb})
	}
	if d.followsUp {
		needs = append(needs, need{verb: capability.Inspect})
	}
	return needs
}

func sortedSet[T cmp.Ordered](items []T) []T {
	return slices.Compact(slices.Sorted(slices.Values(items)))
}

// grantFor returns the narrowest grant that meets needs, but for its containers.
func grantFor(needs []need) (g capability.Grant) {
	values, signed, hazards := map[string][]string{}, set[string]{}, hazardSet(0)
	for _, verb := range capability.Verbs() {
		for _, n := range needs {
			if n.verb != verb {
				continue
			}
			if hazards |= n.hazards; !slices.Contains(g.Verbs, verb) {
				g.Verbs = append(g.Verbs, verb)
			}
			if _, entries := grants.Entries(&g, verb); entries != nil {
				*entries = sortedSet(append(*entries, n.entry))
			}
			for _, a := range n.args {
				values[a.Name], signed[a.Name] = sortedSet(append(values[a.Name], a.Values...)), signed[a.Name] || needsSignature(a)
			}
		}
	}
	maps.DeleteFunc(values, func(name string, _ []string) bool { return !signed[name] })
	g.Values, g.Hazards = values, hazards.list()
	return g
}

// grantsFor returns what a target needs beyond what the draft allows. What needs a hazard is a grant of its own, and so is
// writing where it would otherwise spread to the roots that were only read.
func (d *drafter) grantsFor(t *target) (list []capability.Grant) {
	container, needs := cmp.Or(t.name, d.name+"-*"), d.needsOf(t)
	needs = slices.DeleteFunc(needs, func(n need) bool {
		return slices.ContainsFunc(d.allowed, func(g capability.Grant) bool { return n.allowedBy(g, container, t.labels) })
	})
	rootsFor := func(verb capability.Verb) []string {
		return grantFor(slices.DeleteFunc(slices.Clone(needs), func(n need) bool { return n.verb != verb })).Roots
	}
	read := rootsFor(capability.FileRead)
	writesApart := read != nil && !slices.Equal(read, rootsFor(capability.FileWrite))
	part := func(n need) string { return fmt.Sprint(n.hazards, writesApart && n.verb == capability.FileWrite) }
	slices.SortFunc(needs, func(a, b need) int { return cmp.Compare(part(a), part(b)) })
	for _, group := range groupBy(needs, part) {
		g := grantFor(group)
		if g.Containers = []string{container}; t.isPattern() {
			g.Labels = t.labels
		}
		list = append(list, g)
	}
	return list
}

// addGrants gives containers that need the same one grant. A list shows those that the program acted on, or else all that it asked for.
func (d *drafter) addGrants(targets []*target) error {
	if len(targets) == 0 {
		maps.DeleteFunc(d.filter, func(name, value string) bool { return namedLikePassword(name) || d.passwords.in(value) })
		targets = []*target{{targetKey: targetKey{name: "*"}, labels: d.filter}}
	}
	var wanted []capability.Grant
	for _, t := range targets {
		wanted = append(wanted, d.grantsFor(t)...)
	}
	for _, group := range groupBy(wanted, func(g capability.Grant) string { g.Containers = nil; return fmt.Sprintf("%q", g) }) {
		g := group[0]
		for _, other := range group[1:] {
			g.Containers = append(g.Containers, other.Containers...)
		}
		if err := d.addGrant(g); err != nil {
			return err
		}
	}
	d.limitSignals()
	return nil
}

func grantNode(g capability.Grant) *yaml.Node {
	written := grants.Written{Containers: g.Containers, Verbs: g.Verbs, Commands: g.Commands, Profiles: g.Profiles, Roots: g.Roots, Hazards: g.Hazards}
	if len(g.Labels) > 0 {
		written.Labels = &g.Labels
	}
	if len(g.Values) > 0 {
		written.Values = &g.Values
	}
	return nodeOf(written)
}

func (d *drafter) addGrant(g capability.Grant) error {
	if len(g.Hazards) > 0 {
		written, err := encode(&yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{grantNode(g)}})
		d.disabledGrants = append(d.disabledGrants, "# Whoever may do this can reach the host, so it is not allowed.\n"+strings.TrimSpace(written))
		return err
	}
	for i, have := range d.allowed {
		// Roots and values apply to all of a grant's verbs and entries, so they are not mixed.
		same := slices.Equal(have.Containers, g.Containers) && maps.Equal(have.Labels, g.Labels) && (have.Roots == nil || g.Roots == nil) &&
			among(slices.Collect(maps.Keys(g.Values)), slices.Collect(maps.Keys(have.Values))) && (have.Values == nil || len(g.Values) > 0)
		if same && extendGrant(d.allow.Content[i], grantNode(g)) {
			return nil
		}
	}
	d.allow.Content = append(d.allow.Content, grantNode(g))
	return nil
}

// extendGrant adds each item of more's lists to a written grant, unless that shares something through an anchor.
func extendGrant(grant, more *yaml.Node) bool {
	own := true
	walk(grant, nil, func(_ []string, n *yaml.Node) { own = own && n.Anchor == "" && n.Alias == nil })
	walk(more, nil, func(path []string, list *yaml.Node) {
		for i := 0; own && list.Kind == yaml.SequenceNode && i < len(list.Content); i++ {
			last := len(path) - 1
			extend(ensure(child(grant, path[:last]...), path[last], yaml.SequenceNode), list.Content[i].Value)
		}
	})
	return own
}

var (
	signalCaveat = regexp.MustCompile(`^verb != "kill" \|\| signal in \[(.*)\]$`)
	signalName   = regexp.MustCompile(`[A-Z][A-Z0-9+-]*`)
)

// limitSignals allows a kill only with the signals that were seen. It adds no caveat to a kill that was allowed without one.
func (d *drafter) limitSignals() {
	mayKill := slices.ContainsFunc(d.allowed, func(g capability.Grant) bool { return slices.Contains(g.Verbs, capability.Kill) })
	if len(d.signals) == 0 || mayKill && child(d.entry, "caveats") == nil {
		return
	}
	caveats := ensure(d.entry, "caveats", yaml.SequenceNode)
	if caveats == nil {
		return
	}
	i := slices.IndexFunc(caveats.Content, func(n *yaml.Node) bool { return signalCaveat.MatchString(n.Value) })
	if i < 0 && mayKill {
		return
	} else if i < 0 {
		i, caveats.Content, caveats.Style = len(caveats.Content), append(caveats.Content, text("")), 0
	}
	for _, name := range signalName.FindAllString(caveats.Content[i].Value, -1) {
		d.signals[name] = true
	}
	setText(caveats.Content[i], `verb != "kill" || signal in [`+strings.Join(quoteAll(d.signals), ", ")+"]")
}
