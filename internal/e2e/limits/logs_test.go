//go:build linux && !race

package limits_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

func TestLogLines(t *testing.T) {
	check(t, []limit{{name: "line", at: MiB, far: huge, refusal: cut, try: func(t *testing.T, n int) error {
		b, parts, total := plainBox(t), 0, 0
		b.node.Log("box", primitivestest.LogLine{Text: strings.Repeat("x", n-1)})
		must(b.Logs(t.Context(), "box", primitives.OnLine(func(line primitives.LogLine) error {
			parts, total = parts+1, total+len(line.Text)
			return nil
		})))
		require.Equal(t, n, total)
		return cutIf(parts > 1)
	}}})
}
