package shim_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	shim "github.com/capdock/capdock/internal/shim/client"
	"github.com/capdock/capdock/internal/shim/wire"
	"github.com/capdock/capdock/internal/testing/seeded"
)

// texts draws a file's content, some of whose lines are longer than the shim's buffers.
func texts() *rapid.Generator[string] {
	piece := rapid.SampledFrom([]string{"\n", "a\n", "b\r\n", "c\n", "d\n", "hit\n", "hit\r\n", "no end", strings.Repeat("x", 64<<10-1) + "\n"})
	return rapid.Map(rapid.SliceOfN(piece, 0, 24), func(pieces []string) string { return strings.Join(pieces, "") })
}

func TestAReadByLinesGivesThoseBytes(t *testing.T) {
	w := memoryWorld(t)
	seeded.Check(t, func(t *rapid.T) {
		text := texts().Draw(t, "text")
		w.write("f", text, 0o644)
		lines := slices.Collect(strings.Lines(text))
		end := func(line int) int { return len(strings.Join(lines[:min(line, len(lines))], "")) }
		first := rapid.IntRange(1, len(lines)+2).Draw(t, "first")
		last := rapid.OneOf(rapid.Just(0), rapid.IntRange(first, first+10)).Draw(t, "last")
		offset, length := rapid.SampledFrom([]int{0, 0, 5, 70_000}).Draw(t, "offset"), rapid.SampledFrom([]int{1, 9, 4 << 20, 4 << 20}).Draw(t, "length")

		got, err := w.ReadPart(w.ctx, w.root, "f", shim.Part{Offset: int64(offset), Length: int64(length), FirstLine: int64(first), LastLine: int64(last)})
		require.NoError(t, err)
		start, stop := max(offset, end(first-1)), len(text)
		if last > 0 {
			stop = end(last)
		}
		require.Equal(t, []int64{int64(start), int64(stop)}, []int64{got.Offset, got.LinesEnd})
		require.True(t, text[min(start, stop):min(stop, start+length)] == string(got.Data))
		require.Equal(t, version(text), got.Version)
	})
}

func TestLinesAreFoundInAHugeFile(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		w.write("huge", "one\n"+strings.Repeat("x", wire.MaxFileSize)+"\nthree\nfour", 0o644)
		got, err := w.ReadPart(w.ctx, w.root, "huge", shim.Part{FirstLine: 3, LastLine: 3})
		require.NoError(t, err)
		assert.Equal(t, "three\n", string(got.Data))
	})
}

func TestGrepGivesEachLineNearAMatchOnce(t *testing.T) {
	w := memoryWorld(t)
	seeded.Check(t, func(t *rapid.T) {
		size, limit := rapid.IntRange(0, 4).Draw(t, "context"), rapid.SampledFrom([]int{1, 3, 1000}).Draw(t, "limit")
		var want []string
		matches := 0
		for _, name := range []string{"f", "g"} {
			text := texts().Draw(t, name)
			w.write(name, text, 0o644)
			lines := slices.Collect(strings.Lines(text))
			var shown []int // the matches within the limit
			for i, line := range lines {
				if !strings.Contains(line, "hit") {
					continue
				}
				if matches++; matches > limit {
					lines = lines[:min(i, len(lines))]
					continue
				}
				shown = append(shown, i)
			}
			for i, line := range lines {
				if slices.ContainsFunc(shown, func(at int) bool { return max(at-i, i-at) <= size }) {
					want = append(want, fmt.Sprintf("%s %d %t %.20s", name, i+1, !slices.Contains(shown, i), strings.TrimRight(line, "\r\n")))
				}
			}
		}
		found, err := w.Grep(w.ctx, w.root, ".", shim.Search{Pattern: "hit", Context: size}, shim.Filter{Limit: limit})
		require.NoError(t, err)
		var got []string
		for _, m := range found.Items {
			got = append(got, fmt.Sprintf("%s %d %t %.20s", m.Path, m.Line, m.Context, m.Text))
		}
		require.Equal(t, want, got)
		require.Equal(t, matches > limit, found.Truncated)
	})
}
