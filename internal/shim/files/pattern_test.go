package files

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/capdock/capdock/internal/testing/seeded"
)

func TestTheQuickTestNeverRulesOutAMatch(t *testing.T) {
	letters := []string{"a", "A", "k", "K", "\u212A", "s", "\u017F", "é", "É", "\uFFFD"}
	pieces := append([]string{"|", "(?i)", "(a|k)", "(?:sa)", "*", "+", "?", "{0,2}", ".", "[Aa]"}, letters...)
	join := func(t *rapid.T, from []string) string {
		return strings.Join(rapid.SliceOfN(rapid.SampledFrom(from), 1, 5).Draw(t, "pieces"), "")
	}
	seeded.Check(t, func(t *rapid.T) {
		for range 20 {
			p, err := compile(join(t, pieces))
			for i := 0; err == nil && i < 10; i++ {
				text := []byte(join(t, append(letters, "\xff")))
				require.True(t, p.mayMatch(text) || !p.Match(text), "%q in %q", p, text)
			}
		}
	})
	p, err := compile(`(?i)func (open|close)\w+`)
	require.NoError(t, err)
	require.False(t, p.mayMatch([]byte("var opened bool")))
}
