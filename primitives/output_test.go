package primitives_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/capdock/capdock/internal/testing/seeded"
	"github.com/capdock/capdock/primitives"
)

func TestCaptureKeepsTheHeadAndTheTailHoweverItIsWritten(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		limit := rapid.IntRange(0, 40).Draw(t, "limit")
		w, output := primitives.NewCapture(limit)
		var all []byte
		for _, piece := range rapid.SliceOf(rapid.SliceOfN(rapid.Byte(), 0, 60)).Draw(t, "pieces") {
			n, err := w.Write(piece)
			require.NoError(t, err)
			require.Len(t, piece, n)
			all = append(all, piece...)

			want, gap := all, primitives.Gap{}
			if dropped := len(all) - limit; dropped > 0 {
				want, gap = slices.Concat(all[:limit/2], all[limit/2+dropped:]), primitives.Gap{At: limit / 2, Dropped: int64(dropped)}
			}
			got := output()
			require.Equal(t, string(want), string(got.Stdout))
			require.Equal(t, gap, got.StdoutGap)
			clear(got.Stdout) // it is the caller's own
		}
	})
}

func TestLinesAreOnlyEverWholeLines(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		ending := rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "ending")
		var lines []string
		for i := range rapid.IntRange(1, 30).Draw(t, "lines") {
			lines = append(lines, "<"+strconv.Itoa(i)+">")
		}
		w, output := primitives.NewCapture(rapid.IntRange(30, 200).Draw(t, "limit"))
		_, err := w.Write([]byte(strings.Join(lines, ending) + ending))
		require.NoError(t, err)
		got := output().Lines()
		require.Subset(t, lines, got)
		require.Equal(t, []string{lines[0], lines[len(lines)-1]}, []string{got[0], got[len(got)-1]})
		if output().StdoutGap.Dropped == 0 {
			require.Equal(t, lines, got)
		}
	})
}
