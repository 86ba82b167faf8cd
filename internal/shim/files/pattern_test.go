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
	pieces := append([]string{"|", "(?i)", "(a|k)", "(?:sa)", "*", "+", "?", "{0,2}", "{2}", "{2,}", ".", "[Aa]", "[a-s]", "[^a]", "(", ")", "$", `\b`}, letters...)
	join := func(t *rapid.T, from []string) string {
		return strings.Join(rapid.SliceOfN(rapid.SampledFrom(from), 1, 6).Draw(t, "pieces"), "")
	}
	seeded.Check(t, func(t *rapid.T) {
		for range 100 {
			p, err := compile(join(t, pieces))
			for i := 0; err == nil && i < 10; i++ {
				text := []byte(join(t, append(letters, "\xff")))
				require.True(t, p.candidate(text) >= 0 || !p.Match(text), "%q in %q", p, text)
			}
		}
	})
	for expr, text := range map[string]string{
		`(?i)func (open|close)\w+`: "var opened bool", `[A-Z]{12}[0-9]{4}`: "ABCDEFGHIJKL 1234", `(?i)a(b|c)`: "a b c", `x+y{2,}|long`: "xy lon",
	} {
		p, err := compile(expr)
		require.NoError(t, err)
		require.Negative(t, p.candidate([]byte(text)), expr)
	}
}
