//go:build linux && !race

package limits_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/primitives"
)

func TestSearches(t *testing.T) {
	// ignored searches under two .gitignore files, of which the second names the file f.
	ignored := func(first, second string) func(*testing.T) error {
		return func(t *testing.T) error {
			b := plainBox(t).put(first, ".gitignore").put(second, "d/.gitignore").put("", "d/f")
			found := must(b.FindFiles(t.Context(), "box", "work", "d", "f"))
			require.Equal(t, []int{len(found.Items), 1 - len(found.Items)}, []int{len(found.Unheeded), found.Ignored})
			return cutIf(len(found.Unheeded) > 0)
		}
	}
	check(t, []limit{
		{name: "context", at: 1000, refusal: "1000 lines", try: func(t *testing.T, n int) error {
			around := strings.Repeat(x(KiB)+"\n", 3000)
			found, err := plainBox(t).put(around+"y\n"+around, "f").Grep(t.Context(), "box", "work", ".", primitives.Search{Pattern: "y", Context: n})
			require.Equal(t, err == nil, len(found.Items) == 2*n+1)
			return err
		}},
		{name: "excluded globs", at: 64, refusal: "64 globs", try: func(t *testing.T, n int) error {
			found, err := plainBox(t).put("", "f", "63").FindFiles(t.Context(), "box", "work", ".", "*", primitives.Exclude(each(n, "%d")...))
			require.Equal(t, err == nil, len(found.Items) == 1)
			return err
		}},
		{name: "ignore files in bytes", at: 512 * KiB, far: huge, refusal: cut, try: func(t *testing.T, n int) error {
			return ignored(x(256*KiB-16), "f\n"+x(n-256*KiB-2-2*16))(t)
		}},
		{name: "ignore files in lines", at: 512 * KiB / 18, far: 250_000, refusal: cut, try: func(t *testing.T, n int) error {
			return ignored("", strings.Repeat("f\n", n))(t)
		}},
	})
}
