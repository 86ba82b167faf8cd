package learn

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/capdock/capdock/capability"
)

// madeByLabel is given to containers that only a pattern names, so that their grant covers no other that fits it.
const madeByLabel = "made-by"

// fewNames is how many names with one beginning are still listed one by one.
const fewNames = 8

var (
	generatedEnd = regexp.MustCompile(`^(.*?[-_.])([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9A-Za-z]{4,})$|^(.*[A-Za-z])([0-9]{4,})$`)

	// wordAndNumber matches endings that a person chose, such as redis7 or py311.
	wordAndNumber = regexp.MustCompile(`^[a-z]*[g-z][a-z]*[0-9]{0,3}$|^[a-zA-Z]+$|^[a-z]{2,}[0-9]{1,2}$`)
	noWord        = regexp.MustCompile(`^[0-9a-f]{8,}$|[b-df-hj-np-tv-xz]{5}|q[^ul]`)
	lastPart      = regexp.MustCompile(`^(.*[-_.])([^-_.]+)$`)
)

// family returns a pattern for a name whose end looks generated, as the next run's will differ. It returns any other as it is.
func family(name string) string {
	m := generatedEnd.FindStringSubmatch(name)
	if m == nil || wordAndNumber.MatchString(m[2]) && !noWord.MatchString(m[2]) {
		return name
	}
	return m[1] + m[4] + "*"
}

func (t *target) isPattern() bool { return t.name == "" || strings.HasSuffix(t.name, "*") }

// families returns the targets in the order of their grants. Those that the program numbered, or made many of, are joined
// under a pattern. The containers that it gave no name come first, since the gateway names them by the first grant that fits.
func (h *history) families() []*target {
	groups := map[string][]*target{}
	for _, t := range h.targets {
		if m := lastPart.FindStringSubmatch(t.name); t.made && m != nil && !t.isPattern() {
			groups[m[1]+"*"] = append(groups[m[1]+"*"], t)
		}
	}
	for pattern, group := range groups {
		key := targetKey{pattern, true}
		if len(group) <= fewNames {
			group = slices.DeleteFunc(group, func(t *target) bool { return strings.TrimRight(t.name, "0123456789")+"*" != pattern })
		}
		if len(group) > 1 || h.targets[key] != nil {
			h.join(key, group...)
		}
	}
	for _, t := range h.targets {
		if key := (targetKey{t.name, true}); !t.made && h.targets[key] != nil {
			h.join(key, t)
		}
	}
	return slices.SortedFunc(maps.Values(h.targets), func(a, b *target) int { return cmp.Compare(a.name, b.name) })
}

func (h *history) join(key targetKey, parts ...*target) {
	whole := cmp.Or(h.targets[key], &target{targetKey: key, uses: set[use]{}})
	for _, part := range parts {
		maps.Copy(whole.uses, part.uses)
		delete(h.targets, part.targetKey)
	}
	h.targets[key] = whole
}

// label finds the labels that all of a made family have. A pattern with none gets one, in its creates too.
func (t *target) label(program string) {
	var creates []*call
	for u := range t.uses {
		if u.verb == capability.Create {
			creates, t.labels = append(creates, u.call), shared(t.labels, u.call.Labels)
		}
	}
	maps.DeleteFunc(t.labels, func(_, value string) bool { return value == withheld })
	if len(t.labels) > 0 || !t.isPattern() {
		return
	}
	t.labels = map[string]string{madeByLabel: program}
	for _, c := range creates {
		if c.Labels == nil {
			c.Labels = map[string]string{}
		}
		c.Labels[madeByLabel] = program
	}
}
