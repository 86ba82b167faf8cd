package files

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/capdock/capdock/internal/testing/seeded"
)

var (
	letters = []string{"a", "A", "k", "K", "\u212A", "s", "\u017F", "é", "É", "\uFFFD", "\r", "\n"}
	pieces  = append([]string{
		"|", "(?i)", "(a|k)", "(?:sa)", "*", "+", "?", "{0,2}", "{2}", "{2,}", ".", "[Aa]", "[a-s]", "[^a]", "(", ")", "$", `\b`, `\s`, `\x{D800}`,
	}, letters...)
)

func join(t *rapid.T, from []string) string {
	return strings.Join(rapid.SliceOfN(rapid.SampledFrom(from), 1, 6).Draw(t, "pieces"), "")
}

func TestTheQuickTestNeverRulesOutAMatch(t *testing.T) {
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

func TestGrepFindsJustTheLinesThatTheExpressionMatches(t *testing.T) {
	ctx := t.Context()
	compare := func(t require.TestingT, p *matcher, text []byte) {
		var want, got []string
		for line := range bytes.Lines(text) {
			if p.Match(withoutEnding(line)) {
				want = append(want, string(line))
			}
		}
		g := grep{ctx: ctx, pattern: p}
		require.NoError(t, g.eachMatch(text, func(_, _ int, line []byte) { got = append(got, string(line)) }))
		require.Equal(t, want, got, "%q in %q", p, text)
	}
	seeded.Check(t, func(t *rapid.T) {
		for range 100 {
			p, err := compile(join(t, pieces))
			for i := 0; err == nil && i < 10; i++ {
				compare(t, p, []byte(join(t, append(letters, "\xff"))))
			}
		}
	})
	for _, c := range []struct {
		expr, text string
		exact      bool
	}{
		{`(?i)a(b|c)`, "a\nb\nxAC\n", true},
		{`[ab]{64}`, strings.Repeat("a", 63) + "\n" + strings.Repeat("b", 64), true},
		{`[ab]{65}`, strings.Repeat("a", 64), false},
		{`(?i)k`, "\u212A", false},
		{`a\s`, "a\r\na\na \n", false},
		{`a\x{D800}`, "a\uFFFD", false},
		{`a{0}`, "\nb", false},
	} {
		p, err := compile(c.expr)
		require.NoError(t, err)
		require.Equal(t, c.exact, p.exact, c.expr)
		compare(t, p, []byte(c.text))
	}
}
