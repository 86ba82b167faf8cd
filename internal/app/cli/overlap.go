package cli

import (
	"maps"
	"slices"
	"strings"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/app/grants"
	"github.com/capdock/capdock/internal/names"
)

const (
	// The combinations of a token's grants, and of their patterns, can number more than any machine
	// can list. These bound what is shown, and the patterns that are compared to find it.
	maxShownGrants = 64
	maxComparisons = 200_000

	// both joins patterns of which neither covers the other.
	both = " & "
)

// An overlapper finds what grants have in common. It only informs a reader: the enforcer decides.
type overlapper struct{ comparisons int }

// overlap returns the grants that all of the links allow, and whether it had to leave any out.
func overlap(links []capability.Link) (grants []capability.Grant, partial bool) {
	var o overlapper
	grants = links[0].Grants
	for _, link := range links[1:] {
		if len(link.Grants) == 0 {
			continue
		}
		common := []capability.Grant{}
		for _, earlier := range grants {
			for _, later := range link.Grants {
				if g, ok := o.grant(earlier, later); ok {
					common = append(common, g)
				}
			}
		}
		partial = partial || len(common) > maxShownGrants
		grants = common[:min(len(common), maxShownGrants)]
	}
	if slices.ContainsFunc(links, func(l capability.Link) bool { return slices.Contains(l.Caveats, readOnlyCaveat) }) {
		grants = readOnly(grants)
	}
	return grants, partial || o.comparisons > maxComparisons
}

// readOnly drops the verbs that --read-only rules out. Other caveats are shown as they are.
func readOnly(all []capability.Grant) []capability.Grant {
	left := []capability.Grant{}
	for _, g := range all {
		g.Verbs = slices.DeleteFunc(slices.Clone(g.Verbs), func(v capability.Verb) bool { return !mayRead(v) })
		if len(g.Verbs) > 0 {
			left = append(left, g)
		}
	}
	return left
}

func (o *overlapper) grant(earlier, later capability.Grant) (g capability.Grant, ok bool) {
	if o.comparisons > maxComparisons {
		return g, false
	}
	g = capability.Grant{
		Nodes: o.patterns(earlier.Nodes, later.Nodes), Containers: o.patterns(earlier.Containers, later.Containers),
		Commands: o.patterns(earlier.Commands, later.Commands), Profiles: o.patterns(earlier.Profiles, later.Profiles),
		Roots: o.patterns(earlier.Roots, later.Roots), Hazards: earlier.Hazards,
	}
	for _, verb := range shared(earlier.Verbs, later.Verbs) {
		if _, list := grants.Entries(&g, verb); list == nil || *list != nil {
			g.Verbs = append(g.Verbs, verb)
		}
	}
	if later.Hazards != nil {
		g.Hazards = shared(earlier.Hazards, later.Hazards)
	}
	g.Labels = merged(earlier.Labels, later.Labels)
	for key, value := range earlier.Labels {
		if g.Labels[key] != value {
			return g, false
		}
	}
	g.Values = merged(earlier.Values, later.Values)
	for param, values := range earlier.Values {
		o.comparisons += len(values)
		g.Values[param] = shared(values, g.Values[param])
	}
	return g, g.Nodes != nil && g.Containers != nil && g.Verbs != nil
}

func merged[V any](earlier, later map[string]V) map[string]V {
	if earlier == nil {
		return later
	}
	all := maps.Clone(earlier)
	maps.Copy(all, later)
	return all
}

func shared[T comparable](a, b []T) []T {
	return slices.DeleteFunc(slices.Clone(a), func(v T) bool { return !slices.Contains(b, v) })
}

func (o *overlapper) patterns(earlier, later []string) (common []string) {
	for _, e := range earlier {
		for _, l := range later {
			if o.comparisons++; o.comparisons > maxComparisons {
				break
			}
			if pattern, ok := meet(e, l); ok {
				common = append(common, pattern)
			}
		}
	}
	slices.Sort(common)
	return slices.Compact(common)
}

// meet narrows a pattern, which may be several joined, by one more.
func meet(joined, pattern string) (string, bool) {
	terms := strings.Split(joined, both)
	switch {
	case slices.ContainsFunc(terms, func(term string) bool { return covers(pattern, term) }):
		return joined, true
	case slices.ContainsFunc(terms, func(term string) bool { return disjoint(term, pattern) }):
		return "", false
	}
	terms = slices.DeleteFunc(terms, func(term string) bool { return covers(term, pattern) })
	return strings.Join(append(terms, pattern), both), true
}

// covers reports whether wide matches all that narrow does. Only a * can match the * of narrow.
func covers(wide, narrow string) bool {
	return wide == narrow || wide == "*" || !names.IsID(wide) && !names.IsID(narrow) && names.Match(wide, narrow)
}

func disjoint(a, b string) bool {
	switch {
	case covers(a, b) || covers(b, a) || names.IsID(a) != names.IsID(b): // one container has both an ID and a name
		return false
	case !strings.Contains(a, "*") || !strings.Contains(b, "*"):
		return true
	}
	partsA, partsB := strings.Split(a, "*"), strings.Split(b, "*")
	headA, tailA, headB, tailB := partsA[0], partsA[len(partsA)-1], partsB[0], partsB[len(partsB)-1]
	return !strings.HasPrefix(headA, headB) && !strings.HasPrefix(headB, headA) || !strings.HasSuffix(tailA, tailB) && !strings.HasSuffix(tailB, tailA)
}
