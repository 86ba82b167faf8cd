package primitives

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	fakestore "github.com/capdock/capdock/internal/fake/store"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/ledger"
	"github.com/capdock/capdock/internal/testing/probe/program"
	"github.com/capdock/capdock/internal/testing/seeded"
)

func TestStoredOutputIsTheHeadAndTailWhicheverSavesFail(t *testing.T) {
	var stream bytes.Buffer
	_, err := stream.ReadFrom(program.Pattern(2 << 20))
	require.NoError(t, err)
	seeded.Check(t, func(t *rapid.T) {
		limit := rapid.SampledFrom([]int{7, 1024, 150_001}).Draw(t, "limit")
		r := &recorder{kept: newCapture(limit), window: rapid.SampledFrom([]int{limit, limit/2 + 1}).Draw(t, "window")}
		store, op := inner.Of(fakestore.New()), &ledger.Operation{Executor: "a"}
		require.NoError(t, store.Spend(t.Context(), nil, op, 0))
		save := func(arrives, confirmed bool) {
			update, saved := r.unsaved()
			if arrives {
				require.NoError(t, store.Append(t.Context(), map[ledger.Executor]ledger.Update{"a": update}))
			}
			if arrives && confirmed {
				saved()
			}
		}
		written := 0
		for _, n := range rapid.SliceOfN(rapid.IntRange(0, limit), 0, 12).Draw(t, "writes") {
			_, _ = r.kept.stdout.Write(stream.Bytes()[written : written+n])
			written += n
			save(rapid.Bool().Draw(t, "arrives"), rapid.Bool().Draw(t, "confirmed"))
		}
		save(true, true)

		from := rapid.IntRange(0, written).Draw(t, "from")
		stored, err := store.Operation(t.Context(), op.Key, &ledger.Position{int64(from)})
		require.NoError(t, err)
		kept, gap, whole := windowed(stored.Output, r.window).since(int64(from))
		require.True(t, whole)
		rest := stream.Bytes()[from:written]
		require.True(t, bytes.Equal(slices.Concat(rest[:gap.At], rest[int64(gap.At)+gap.Dropped:]), kept))
		if from == 0 {
			require.Len(t, kept, min(written, r.window))
			require.LessOrEqual(t, ledger.Update{Add: stored.Output}.Size(), 2*r.window+3*maxPiece, "what has left the window is dropped")
		}
	})
}
