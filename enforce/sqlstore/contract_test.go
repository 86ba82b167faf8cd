package sqlstore_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	fakestore "github.com/capdock/capdock/internal/fake/store"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/ledger"
	"github.com/capdock/capdock/internal/testing/testdb"
)

// eachStore holds every implementation to one contract.
func eachStore(t *testing.T, test func(*testing.T, ledger.Store)) {
	t.Run("memory", func(t *testing.T) { test(t, inner.Of(fakestore.New())) })
	testdb.Each(t, func(t *testing.T, db testdb.DB) { test(t, open(t, db)) })
}

func linkID(n int) capability.ID { return capability.ID(fmt.Sprintf("%064x", n)) }

func counter(id string, limit int) []ledger.Counter {
	return []ledger.Counter{{ID: id, Limit: limit, Expires: time.Now().Add(time.Hour)}}
}

func key(id string) ledger.Key { return ledger.Key{Scope: "scope", ID: id} }

// intent is the first attempt at an operation. Its executor has the operation's ID for a name.
func intent(id string) *ledger.Operation {
	return &ledger.Operation{Key: key(id), Node: node, Input: "input", Request: []byte("{}"), Executor: ledger.Executor(id), Report: ledger.Report{RetrySafe: true}}
}

// retry is the second attempt, whose executor is b.
func retry(id string) *ledger.Operation {
	return &ledger.Operation{Key: key(id), Attempts: 2, Executor: ledger.Executor("b" + id), Payers: []string{"p", "q"}}
}

func fetch(t testing.TB, s ledger.Store, id string) ledger.Operation {
	t.Helper()
	op, err := s.Operation(t.Context(), key(id), new(ledger.Position))
	require.NoError(t, err)
	return op
}

func finish(t testing.TB, s ledger.Store, executor ledger.Executor, report ledger.Report) error {
	return s.Finish(t.Context(), executor, report, ledger.Update{})
}

func finished(t testing.TB, s ledger.Store, op *ledger.Operation, report ledger.Report) {
	t.Helper()
	require.NoError(t, s.Spend(t.Context(), nil, op, time.Hour))
	require.NoError(t, finish(t, s, op.Executor, report))
}

// lapsed records an operation whose executor has fallen silent.
func lapsed(t testing.TB, s ledger.Store, id string) {
	t.Helper()
	require.NoError(t, s.Spend(t.Context(), nil, intent(id), time.Millisecond))
	require.Eventually(t, func() bool { return !fetch(t, s, id).Running }, patience, time.Millisecond)
}

// holds requires that Held and Renew both say this of the executors.
func holds(t testing.TB, s ledger.Store, want ledger.Holds, executors ...ledger.Executor) {
	t.Helper()
	got, err := s.Held(t.Context(), executors)
	require.NoError(t, err)
	assert.Equal(t, want, got)
	got, err = s.Renew(t.Context(), executors, time.Hour)
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func ids(ops []enforce.Operation) (ids []string) {
	for _, op := range ops {
		ids = append(ids, op.ID)
	}
	return ids
}

func listed(t testing.TB, s ledger.Store, filter ledger.Filter) (ids []string) {
	t.Helper()
	filter.Scope, filter.Node = "scope", node
	ops, err := s.Operations(t.Context(), filter)
	require.NoError(t, err)
	for _, op := range ops {
		assert.Nil(t, op.Result)
		assert.Equal(t, "{}", string(op.Request))
		ids = append(ids, op.ID)
	}
	return ids
}

func together(n int, do func(i int)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { do(i) })
	}
	wg.Wait()
}

func TestACursorReturnsOnlyWhatIsNew(t *testing.T) {
	eachStore(t, func(t *testing.T, s ledger.Store) {
		var cursor int64
		for _, step := range []struct{ revoke, want []capability.ID }{
			{},
			{[]capability.ID{linkID(2), linkID(1), linkID(2)}, []capability.ID{linkID(2), linkID(1)}},
			{},
			{[]capability.ID{linkID(1), linkID(3)}, []capability.ID{linkID(3)}},
		} {
			for _, id := range step.revoke {
				require.NoError(t, s.Revoke(t.Context(), id, forGood))
			}
			got, next, err := s.Revocations(t.Context(), cursor)
			require.NoError(t, err)
			assert.ElementsMatch(t, step.want, got)
			cursor = next
		}
	})
}

func TestACursorMissesNothingWhileOthersRevoke(t *testing.T) {
	eachStore(t, func(t *testing.T, s ledger.Store) {
		const writers, each = 8, 25
		var done atomic.Bool
		go func() {
			defer done.Store(true)
			together(writers, func(w int) {
				for i := range each {
					assert.NoError(t, s.Revoke(t.Context(), linkID(w*each+i), forGood))
				}
			})
		}()
		var seen int
		var cursor int64
		for last := false; !last; {
			last = done.Load()
			got, next, err := s.Revocations(t.Context(), cursor)
			assert.NoError(t, err)
			seen, cursor = seen+len(got), next
		}
		assert.Equal(t, writers*each, seen)
	})
}

func TestSpendIsAllOrNothing(t *testing.T) {
	eachStore(t, func(t *testing.T, s ledger.Store) {
		ctx, once, twice := t.Context(), counter("z", 1), counter("a", 2)
		both := slices.Concat(once, twice)
		require.NoError(t, s.CanSpend(ctx, both))
		require.NoError(t, s.Spend(ctx, both, intent("first"), time.Hour))

		assert.Equal(t, &ledger.SpentError{ID: "z"}, s.CanSpend(ctx, both))
		assert.Equal(t, &ledger.SpentError{ID: "z"}, s.Spend(ctx, both, intent("second"), time.Hour))
		_, err := s.Operation(ctx, key("second"), nil)
		assert.ErrorIs(t, err, enforce.ErrNoOperation)
		assert.ErrorIs(t, s.Spend(ctx, twice, intent("first"), time.Hour), enforce.ErrOperationTaken)
		assert.ErrorIs(t, s.Spend(ctx, both, intent("first"), time.Hour), enforce.ErrOperationTaken)

		require.NoError(t, s.Spend(ctx, twice, nil, 0), "a refusal spent a use")
		assert.Equal(t, &ledger.SpentError{ID: "a"}, s.Spend(ctx, twice, nil, 0))
		assert.Equal(t, &ledger.SpentError{ID: "z"}, s.Spend(ctx, both, nil, 0), "the first as given")
		assert.Equal(t, &ledger.SpentError{ID: "none"}, s.Spend(ctx, counter("none", 0), nil, 0))
	})
}

func TestCountersInAnyOrderNeitherDeadlockNorOverspend(t *testing.T) {
	eachStore(t, func(t *testing.T, s ledger.Store) {
		const limit = 40
		var spent atomic.Int64
		together(64, func(i int) {
			var counters []ledger.Counter
			for _, n := range rand.New(rand.NewPCG(1, uint64(i))).Perm(6) {
				counters = append(counters, counter(fmt.Sprint(n), limit)...)
			}
			if err := s.Spend(t.Context(), counters, intent(fmt.Sprint(i)), time.Hour); err == nil {
				spent.Add(1)
			} else {
				assert.ErrorAs(t, err, new(*ledger.SpentError))
			}
		})
		assert.EqualValues(t, limit, spent.Load())
	})
}

func TestARecordComesBackAsItWent(t *testing.T) {
	eachStore(t, func(t *testing.T, s ledger.Store) {
		const odd = "a\x00b\u202e\uFEFF😀'\"\\x00 {now} $1"
		for _, executor := range []ledger.Executor{"a", ""} {
			want := ledger.Operation{
				Key: ledger.Key{Scope: odd, ID: odd + string(executor)}, Node: odd, Input: odd, Request: []byte(odd), Absent: true,
				Authority: "digest", Approvals: 2, Payers: []string{"p", "q"}, Executor: executor,
				Started: time.Unix(1, 0), Updated: time.Unix(1, 0), Report: ledger.Report{Outcome: "unchanged", RetrySafe: true},
			}
			require.NoError(t, s.Spend(t.Context(), nil, &want, time.Hour))
			if executor != "" {
				want.Report = ledger.Report{Outcome: "failed", Error: odd + "\xff", Result: []byte("\x00\xff")}
				require.NoError(t, finish(t, s, executor, want.Report))
			}

			got, err := s.Operation(t.Context(), want.Key, nil)
			require.NoError(t, err)
			assert.WithinDuration(t, time.Now(), got.Started, time.Minute)
			assert.WithinRange(t, got.Updated, got.Started, time.Now().Add(time.Minute))
			want.Started, want.Updated, want.Attempts = got.Started, got.Updated, 1
			assert.Equal(t, want, got)
		}
	})
}

func TestAnExecutorHoldsAnOperationUntilItReports(t *testing.T) {
	eachStore(t, func(t *testing.T, s ledger.Store) {
		ctx, done := t.Context(), ledger.Report{Outcome: "done", RetrySafe: true, Result: []byte("all")}
		require.NoError(t, s.Spend(ctx, nil, intent("op"), time.Hour))
		require.NoError(t, s.Spend(ctx, nil, intent("other"), time.Hour))
		assert.ErrorIs(t, s.Resume(ctx, nil, retry("op"), time.Hour), enforce.ErrOperationTaken)
		assert.ErrorIs(t, finish(t, s, "bop", done), enforce.ErrOperationTaken)
		holds(t, s, ledger.Holds{"op": false}, "op", "bop")
		assert.True(t, fetch(t, s, "op").Running)
		assert.Equal(t, ledger.Report{RetrySafe: true}, fetch(t, s, "op").Report)

		require.NoError(t, s.Cancel(ctx, key("op")))
		require.NoError(t, s.Cancel(ctx, key("no such")))
		holds(t, s, ledger.Holds{"op": true, "other": false}, "op", "other")

		require.NoError(t, finish(t, s, "op", done))
		holds(t, s, ledger.Holds{"other": false}, "op", "other")
		assert.ErrorIs(t, finish(t, s, "op", ledger.Report{Outcome: "failed"}), enforce.ErrOperationTaken)
		assert.False(t, fetch(t, s, "op").Running)
		assert.Equal(t, done, fetch(t, s, "op").Report)
	})
}

func TestAReportWhoseReplyWasLostCanBeGivenAgainAndCountsOnce(t *testing.T) {
	eachStore(t, func(t *testing.T, s ledger.Store) {
		unsent := ledger.Report{Outcome: "failed", RetrySafe: true, Free: true}
		finished(t, s, intent("op"), unsent)
		require.NoError(t, finish(t, s, "op", unsent))
		assert.Equal(t, 1, fetch(t, s, "op").FreeAttempts)
	})
}

func TestOutputIsAddedToDroppedAndReadFromAPosition(t *testing.T) {
	eachStore(t, func(t *testing.T, s ledger.Store) {
		ctx := t.Context()
		out := func(start int64, data string) ledger.Piece { return ledger.Piece{Start: start, Data: []byte(data)} }
		warning := ledger.Piece{Stream: ledger.Stderr, Start: 2, Data: []byte("\x00\xff")}
		lapsed(t, s, "op")
		for _, update := range []ledger.Update{
			{Add: []ledger.Piece{out(0, "ab"), out(2, "c"), warning}},
			{Add: []ledger.Piece{out(2, "cd"), out(4, "ef"), out(6, "gh")}},
			{Add: []ledger.Piece{out(6, "g")}, Drop: []ledger.Span{{Start: 2, End: 5}}},
		} {
			require.NoError(t, s.Append(ctx, map[ledger.Executor]ledger.Update{"op": update, "nobody": update}))
		}
		require.NoError(t, s.Finish(ctx, "op", ledger.Report{Outcome: "failed", RetrySafe: true}, ledger.Update{Add: []ledger.Piece{out(8, "i")}}))
		require.NoError(t, s.Append(ctx, map[ledger.Executor]ledger.Update{"op": {Add: []ledger.Piece{out(9, "late")}}}))
		for from, want := range map[int64][]ledger.Piece{
			0:  {out(0, "ab"), out(4, "ef"), out(6, "gh"), out(8, "i"), warning},
			7:  {out(6, "gh"), out(8, "i"), warning},
			99: {out(8, "i"), warning},
		} {
			op, err := s.Operation(ctx, key("op"), &ledger.Position{from})
			require.NoError(t, err)
			assert.Equal(t, want, op.Output)
		}
		require.NoError(t, s.Resume(ctx, nil, retry("op"), time.Hour))
		assert.Empty(t, fetch(t, s, "op").Output)
	})
}

func TestOneExecutorTakesOverALapsedLeaseAndFencesTheOld(t *testing.T) {
	eachStore(t, func(t *testing.T, s ledger.Store) {
		ctx := t.Context()
		lapsed(t, s, "op")
		assert.Equal(t, ledger.Report{Outcome: "unknown", RetrySafe: true}, fetch(t, s, "op").Report)
		require.NoError(t, s.Cancel(ctx, key("op")))
		third := retry("op")
		third.Attempts = 3
		assert.ErrorIs(t, s.Resume(ctx, nil, third, time.Hour), enforce.ErrOperationTaken)
		assert.ErrorIs(t, s.Resume(ctx, nil, retry("no such"), time.Hour), enforce.ErrOperationTaken)
		assert.Equal(t, &ledger.SpentError{ID: "none"}, s.Resume(ctx, counter("none", 0), retry("op"), time.Hour))

		var winners atomic.Int64
		together(8, func(int) {
			if err := s.Resume(ctx, counter("c", 2), retry("op"), time.Hour); err == nil {
				winners.Add(1)
			} else {
				assert.ErrorIs(t, err, enforce.ErrOperationTaken)
			}
		})
		assert.EqualValues(t, 1, winners.Load())
		assert.NoError(t, s.CanSpend(ctx, counter("c", 2)))
		assert.Error(t, s.CanSpend(ctx, counter("c", 1)))

		holds(t, s, ledger.Holds{"bop": false}, "op", "bop")
		assert.ErrorIs(t, finish(t, s, "op", ledger.Report{Outcome: "done"}), enforce.ErrOperationTaken)
		op := fetch(t, s, "op")
		assert.Equal(t, 2, op.Attempts)
		assert.Equal(t, []string{"p", "q"}, op.Payers)
		assert.Zero(t, op.Report)
	})
}

func TestALateReportIsKeptAndCanForbidATakeover(t *testing.T) {
	eachStore(t, func(t *testing.T, s ledger.Store) {
		for id, report := range map[string]ledger.Report{
			"done":      {Outcome: "done", RetrySafe: true},
			"unchanged": {Outcome: "unchanged", RetrySafe: true},
			"unsafe":    {Outcome: "failed"},
			"safe":      {Outcome: "failed", RetrySafe: true, Error: "no", Result: []byte("no")},
		} {
			lapsed(t, s, id)
			require.NoError(t, finish(t, s, ledger.Executor(id), report))
			if err := s.Resume(t.Context(), nil, retry(id), time.Hour); id == "safe" {
				assert.NoError(t, err)
				assert.Zero(t, fetch(t, s, id).Report)
			} else {
				assert.ErrorIs(t, err, enforce.ErrOperationTaken)
				assert.Equal(t, report, fetch(t, s, id).Report)
			}
		}
	})
}

func TestListingFiltersAndPagesInByteOrder(t *testing.T) {
	eachStore(t, func(t *testing.T, s ledger.Store) {
		elsewhere, foreign := intent("elsewhere"), intent("foreign")
		elsewhere.Node, foreign.Scope = "node-b", "another"
		for _, op := range []*ledger.Operation{intent("b"), intent("a.1"), intent("Z"), intent("a-2"), elsewhere, foreign} {
			finished(t, s, op, ledger.Report{Outcome: "done", Result: []byte("large")})
		}
		lapsed(t, s, "crashed")
		finished(t, s, intent("lost"), ledger.Report{Outcome: "unknown"})
		require.NoError(t, s.Spend(t.Context(), nil, intent("running"), time.Hour))

		for filter, want := range map[ledger.Filter][]string{
			{Limit: 9}:                     {"Z", "a-2", "a.1", "b", "crashed", "lost", "running"},
			{Limit: 2, After: "a-2"}:       {"a.1", "b"},
			{Limit: 9, After: "lost\x00"}:  {"running"},
			{Limit: 9, Outcome: "unknown"}: {"crashed", "lost"},
			{Limit: 9, Outcome: "failed"}:  nil,
		} {
			assert.Equal(t, want, listed(t, s, filter))
		}
	})
}

func TestACancelledCallChangesNothing(t *testing.T) {
	eachStore(t, func(t *testing.T, s ledger.Store) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		assert.ErrorIs(t, s.Spend(ctx, counter("c", 1), intent("op"), time.Hour), context.Canceled)
		assert.NoError(t, s.Spend(t.Context(), counter("c", 1), intent("op"), time.Hour))
	})
}
