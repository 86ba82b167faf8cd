package cli

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/names"
	"github.com/capdock/capdock/internal/testing/seeded"
)

func FuzzEscapingDoesNotDependOnHowWritesAreSplit(f *testing.F) {
	for cut := range uint(8) {
		f.Add("é\r\n\u009b\xc2\x1b[m\r", cut)
	}
	f.Fuzz(func(t *testing.T, text string, cut uint) {
		cut %= uint(len(text) + 1)
		first, held := escape([]byte(text[:cut]), true)
		rest, _ := escape(append(held, text[cut:]...), false)
		assert.Equal(t, safe(text), string(first)+string(rest))
		assert.False(t, strings.ContainsAny(safe(text), "\x00\x07\x08\r\x1b\x7f\u009b\u202e"))
	})
}

func TestCommonPatternsMatchJustWhatEveryLinkMatches(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		lists := rapid.SliceOfN(rapid.SliceOfN(rapid.StringMatching(`[ab*]{1,3}`), 1, 2), 2, 3).Draw(t, "lists")
		common := lists[0]
		for _, list := range lists[1:] {
			common = new(overlapper).patterns(common, list)
		}
		for _, name := range []string{"a", "b", "aa", "ab", "ba", "bb", "aab", "aba", "abb", "bab", "abab"} {
			matches := func(joined string) bool {
				return !slices.ContainsFunc(strings.Split(joined, both), func(term string) bool { return !names.Match(term, name) })
			}
			refused := slices.ContainsFunc(lists, func(list []string) bool { return !slices.ContainsFunc(list, matches) })
			require.Equal(t, !refused, slices.ContainsFunc(common, matches), "%s in %q", name, common)
		}
	})
}

func TestTooManyCombinationsAreCutShortAndSaidToBe(t *testing.T) {
	links := make([]capability.Link, capability.MaxLinks)
	for i := range links {
		for j := range 8 {
			patterns := []string{fmt.Sprintf("*%d.%d*", i, j), fmt.Sprintf("*%d-%d*", i, j)}
			links[i].Grants = append(links[i].Grants, capability.Grant{Nodes: patterns, Containers: patterns, Verbs: []capability.Verb{capability.Stop}})
		}
	}
	grants, partial := overlap(links)
	assert.True(t, partial)
	assert.LessOrEqual(t, len(grants), maxShownGrants)
	_, partial = overlap(links[:2])
	assert.False(t, partial)
}
