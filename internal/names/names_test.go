package names_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/capdock/capdock/internal/names"
	"github.com/capdock/capdock/internal/testing/seeded"
)

func TestMatchAgreesWithARegularExpression(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		pattern := rapid.StringMatching(`[ab.*]{0,7}`).Draw(t, "pattern")
		reference := "^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, "[ab.]*") + "$"
		hit := rapid.StringMatching(reference).Draw(t, "hit")
		others := rapid.SliceOfN(rapid.StringMatching(`[ab.]{0,7}`), 50, 50).Draw(t, "others")
		for _, name := range append(others, hit, hit+"a", "b"+hit, hit[:len(hit)/2]) {
			require.Equal(t, regexp.MustCompile(reference).MatchString(name), names.Match(pattern, name), name)
		}
	})
}

func TestNamesMeanNothingInAURL(t *testing.T) {
	for _, name := range []string{"a", "7", "Bench_7.web-1", strings.Repeat("a", names.MaxLen)} {
		assert.True(t, names.Valid(name) && names.ValidPattern(name), name)
	}
	for _, name := range []string{"", "..", "-f", "_a", "a/b", "a%2Fb", "a?b", "a b", "a\n", "a\x00", "é", strings.Repeat("a", names.MaxLen+1)} {
		assert.False(t, names.Valid(name) || names.ValidPattern(name), name)
	}
	for _, pattern := range []string{"*", "*-a", "a*b*"} {
		assert.True(t, names.ValidPattern(pattern) && !names.Valid(pattern), pattern)
	}
}

func TestAnIDIsExactly64LowerCaseHexDigits(t *testing.T) {
	id := strings.Repeat("09af", 16)
	assert.True(t, names.IsID(id))
	for _, other := range []string{"", id[1:], id + "0", strings.ToUpper(id), "g" + id[1:]} {
		assert.False(t, names.IsID(other), other)
	}
}
