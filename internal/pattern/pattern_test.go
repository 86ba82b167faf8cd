package pattern_test

import (
	"regexp/syntax"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/pattern"
)

func TestPatternsShareABudget(t *testing.T) {
	for _, expr := range []string{`a{49}`, `\pL`} {
		b := pattern.Budget{Limit: pattern.Cost{Instructions: 196, WideClasses: 2}}
		for _, want := range []error{nil, nil, pattern.ErrTooLarge} {
			_, _, err := b.Parse(expr)
			assert.ErrorIs(t, err, want, expr)
		}
	}
}

func TestTheSizeIsNoLessThanWhatGoCompiles(t *testing.T) {
	const failAndMatch = 2
	for _, expr := range []string{`abc`, `(a|bc|d*)+`, `[a-z]{2,64}`, `((a?){10}){10}`, `(?i)^\pL{3,}$`} {
		b := pattern.Budget{Limit: pattern.Cost{Instructions: 5000, WideClasses: 1}}
		re, instructions, err := b.Parse(expr)
		require.NoError(t, err)
		program, err := syntax.Compile(re.Simplify())
		require.NoError(t, err)
		assert.LessOrEqual(t, len(program.Inst)-failAndMatch, instructions, expr)
	}
}
