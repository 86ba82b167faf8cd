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
	"github.com/capdock/capdock/internal/memstore"
	"github.com/capdock/capdock/internal/testdb"
)

// eachStore holds every implementation to one contract.
func eachStore(t *testing.T, test func(*testing.T, enforce.Store)) {
	t.Run("memory", func(t *testing.T) { test(t, memstore.New()) })
	testdb.Each(t, func(t *testing.T, db testdb.DB) { test(t, open(t, db)) })
}

func linkID(n int) capability.ID { return capability.ID(fmt.Sprintf("%064x", n)) }

func counter(id string, limit int) []enforce.Counter {
	return []enforce.Counter{{ID: id, Limit: limit, Expires: time.Now().Add(time.Hour)}}
}

func key(id string) enforce.OperationKey { return enforce.OperationKey{Scope: "scope", ID: id} }

func intent(id string) *enforce.Operation {
	return &enforce.Operation{OperationKey: key(id), Input: "input", Request: stop(), Report: enforce.Report{RetrySafe: true}}
}

func held(executor string) enforce.Claim { return enforce.Claim{Executor: executor, Lease: time.Hour} }

func fetch(t testing.TB, s enforce.Store, id string) enforce.Operation {
	t.Helper()
	op, err := s.Operation(t.Context(), key(id))
	require.NoError(t, err)
	return op
}

func finished(t testing.TB, s enforce.Store, op *enforce.Operation, report enforce.Report) {
	t.Helper()
	require.NoError(t, s.Spend(t.Context(), nil, op, held("a")))
	require.NoError(t, s.Finish(t.Context(), op.OperationKey, held("a"), report))
}

// lapsed records an operation whose executor, a, has fallen silent.
func lapsed(t testing.TB, s enforce.Store, id string) {
	t.Helper()
	require.NoError(t, s.Spend(t.Context(), nil, intent(id), enforce.Claim{Executor: "a", Lease: time.Millisecond}))
	require.Eventually(t, func() bool { return !fetch(t, s, id).Running }, patience, time.Millisecond)
}

func ids(ops []enforce.Operation) (ids []string) {
	for _, op := range ops {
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
	eachStore(t, func(t *testing.T, s enforce.Store) {
		var cursor int64
		for _, step := range []struct{ revoke, want []capability.ID }{
			{},
			{[]capability.ID{linkID(2), linkID(1), linkID(2)}, []capability.ID{linkID(2), linkID(1)}},
			{},
			{[]capability.ID{linkID(1), linkID(3)}, []capability.ID{linkID(3)}},
		} {
			for _, id := range step.revoke {
				require.NoError(t, s.Revoke(t.Context(), id))
			}
			got, next, err := s.Revocations(t.Context(), cursor)
			require.NoError(t, err)
			assert.ElementsMatch(t, step.want, got)
			cursor = next
		}
	})
}

func TestACursorMissesNothingWhileOthersRevoke(t *testing.T) {
	eachStore(t, func(t *testing.T, s enforce.Store) {
		const writers, each = 8, 25
		var done atomic.Bool
		go func() {
			defer done.Store(true)
			together(writers, func(w int) {
				for i := range each {
					assert.NoError(t, s.Revoke(t.Context(), linkID(w*each+i)))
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
	eachStore(t, func(t *testing.T, s enforce.Store) {
		ctx, once, twice := t.Context(), counter("z", 1), counter("a", 2)
		both := slices.Concat(once, twice)
		require.NoError(t, s.CanSpend(ctx, both))
		require.NoError(t, s.Spend(ctx, both, intent("first"), held("a")))

		assert.Equal(t, &enforce.SpentError{ID: "z"}, s.CanSpend(ctx, both))
		assert.Equal(t, &enforce.SpentError{ID: "z"}, s.Spend(ctx, both, intent("second"), held("a")))
		_, err := s.Operation(ctx, key("second"))
		assert.ErrorIs(t, err, enforce.ErrNoOperation)
		assert.ErrorIs(t, s.Spend(ctx, twice, intent("first"), held("b")), enforce.ErrOperationTaken)
		assert.ErrorIs(t, s.Spend(ctx, both, intent("first"), held("b")), enforce.ErrOperationTaken)

		require.NoError(t, s.Spend(ctx, twice, nil, enforce.Claim{}), "a refusal spent a use")
		assert.Equal(t, &enforce.SpentError{ID: "a"}, s.Spend(ctx, twice, nil, enforce.Claim{}))
		assert.Equal(t, &enforce.SpentError{ID: "z"}, s.Spend(ctx, both, nil, enforce.Claim{}), "the first as given")
		assert.Equal(t, &enforce.SpentError{ID: "none"}, s.Spend(ctx, counter("none", 0), nil, enforce.Claim{}))
	})
}

func TestCountersInAnyOrderNeitherDeadlockNorOverspend(t *testing.T) {
	eachStore(t, func(t *testing.T, s enforce.Store) {
		const limit = 40
		var spent atomic.Int64
		together(64, func(i int) {
			var counters []enforce.Counter
			for _, n := range rand.New(rand.NewPCG(1, uint64(i))).Perm(6) {
				counters = append(counters, counter(fmt.Sprint(n), limit)...)
			}
			if err := s.Spend(t.Context(), counters, intent(fmt.Sprint(i)), held("a")); err == nil {
				spent.Add(1)
			} else {
				assert.ErrorAs(t, err, new(*enforce.SpentError))
			}
		})
		assert.EqualValues(t, limit, spent.Load())
	})
}

func TestARecordComesBackAsItWent(t *testing.T) {
	eachStore(t, func(t *testing.T, s enforce.Store) {
		const odd = "a\x00b\u202e\uFEFF😀'\"\\x00 {now} $1"
		for i, labels := range []map[string]string{nil, {}, {odd: odd}} {
			want := enforce.Operation{
				OperationKey: enforce.OperationKey{Scope: odd, ID: fmt.Sprint(odd, i)}, Input: odd, Absent: true, Approvals: 2,
				Request: enforce.Request{
					Node: odd, Verb: capability.Exec, Command: "c", Force: true, Paths: []string{odd}, Options: labels,
					Args:  []enforce.Arg{{Name: "n", Type: enforce.ListArg, Values: []string{odd, ""}, Declared: true}},
					Entry: enforce.Entry{Digest: "d", Preview: []string{odd}, Confirm: true},
					Container: enforce.Container{Name: odd, Labels: labels, Hazards: capability.Hazards(),
						Created: time.Date(2030, 1, 2, 3, 4, 5, 678901234, time.UTC)},
				},
				Started: time.Unix(1, 0), Updated: time.Unix(1, 0),
			}
			if len(labels) == 0 {
				want.Request.Options = nil
			}
			report := enforce.Report{Outcome: enforce.Failed, Error: odd + "\xff", Result: []byte("\x00\xff")}
			finished(t, s, &want, report)

			got, err := s.Operation(t.Context(), want.OperationKey)
			require.NoError(t, err)
			assert.WithinDuration(t, time.Now(), got.Started, time.Minute)
			assert.WithinRange(t, got.Updated, got.Started, time.Now().Add(time.Minute))
			want.Started, want.Updated, want.Attempts, want.Report = got.Started, got.Updated, 1, report
			assert.Equal(t, want, got)
		}
	})
}

func TestAnExecutorHoldsAnOperationUntilItReports(t *testing.T) {
	eachStore(t, func(t *testing.T, s enforce.Store) {
		ctx, done := t.Context(), enforce.Report{Outcome: enforce.Done, RetrySafe: true, Result: []byte("all")}
		require.NoError(t, s.Spend(ctx, nil, intent("op"), held("a")))
		assert.ErrorIs(t, s.Resume(ctx, key("op"), 1, held("b"), true), enforce.ErrOperationTaken)
		assert.ErrorIs(t, s.Finish(ctx, key("op"), held("b"), done), enforce.ErrOperationTaken)
		for _, progress := range [][]byte{[]byte("half"), nil} {
			cancelled, err := s.Renew(ctx, key("op"), held("a"), progress)
			require.NoError(t, err)
			assert.False(t, cancelled)
			op := fetch(t, s, "op")
			assert.True(t, op.Running)
			assert.Equal(t, enforce.Report{RetrySafe: true, Result: []byte("half")}, op.Report)
		}

		require.NoError(t, s.Cancel(ctx, key("op")))
		require.NoError(t, s.Cancel(ctx, key("no such")))
		cancelled, err := s.Renew(ctx, key("op"), held("a"), nil)
		require.NoError(t, err)
		assert.True(t, cancelled)

		require.NoError(t, s.Finish(ctx, key("op"), held("a"), done))
		_, err = s.Renew(ctx, key("op"), held("a"), []byte("late"))
		assert.ErrorIs(t, err, enforce.ErrOperationTaken)
		assert.ErrorIs(t, s.Finish(ctx, key("op"), held("a"), enforce.Report{Outcome: enforce.Failed}), enforce.ErrOperationTaken)
		assert.False(t, fetch(t, s, "op").Running)
		assert.Equal(t, done, fetch(t, s, "op").Report)
	})
}

func TestOneExecutorTakesOverALapsedLeaseAndFencesTheOld(t *testing.T) {
	eachStore(t, func(t *testing.T, s enforce.Store) {
		ctx := t.Context()
		lapsed(t, s, "op")
		assert.Equal(t, enforce.Report{Outcome: enforce.Unknown, RetrySafe: true}, fetch(t, s, "op").Report)
		require.NoError(t, s.Cancel(ctx, key("op")))
		assert.ErrorIs(t, s.Resume(ctx, key("op"), 2, held("b"), false), enforce.ErrOperationTaken)

		var winners atomic.Int64
		together(8, func(int) {
			if err := s.Resume(ctx, key("op"), 1, held("b"), false); err == nil {
				winners.Add(1)
			} else {
				assert.ErrorIs(t, err, enforce.ErrOperationTaken)
			}
		})
		assert.EqualValues(t, 1, winners.Load())

		_, err := s.Renew(ctx, key("op"), held("a"), []byte("stale"))
		assert.ErrorIs(t, err, enforce.ErrOperationTaken)
		assert.ErrorIs(t, s.Finish(ctx, key("op"), held("a"), enforce.Report{Outcome: enforce.Done}), enforce.ErrOperationTaken)
		cancelled, err := s.Renew(ctx, key("op"), held("b"), nil)
		require.NoError(t, err)
		assert.False(t, cancelled)
		op := fetch(t, s, "op")
		assert.Equal(t, 2, op.Attempts)
		assert.Zero(t, op.Report)
	})
}

func TestALateReportIsKeptAndCanForbidATakeover(t *testing.T) {
	eachStore(t, func(t *testing.T, s enforce.Store) {
		for id, report := range map[string]enforce.Report{
			"done":      {Outcome: enforce.Done, RetrySafe: true},
			"unchanged": {Outcome: enforce.Unchanged, RetrySafe: true},
			"unsafe":    {Outcome: enforce.Failed},
			"safe":      {Outcome: enforce.Failed, RetrySafe: true, Error: "no", Result: []byte("no")},
		} {
			lapsed(t, s, id)
			require.NoError(t, s.Finish(t.Context(), key(id), held("a"), report))
			if err := s.Resume(t.Context(), key(id), 1, held("b"), false); id == "safe" {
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
	eachStore(t, func(t *testing.T, s enforce.Store) {
		elsewhere, foreign := intent("elsewhere"), intent("foreign")
		elsewhere.Request.Node, foreign.Scope = "node-b", "another"
		for _, op := range []*enforce.Operation{intent("b"), intent("a.1"), intent("Z"), intent("a-2"), elsewhere, foreign} {
			finished(t, s, op, enforce.Report{Outcome: enforce.Done, Result: []byte("large")})
		}
		lapsed(t, s, "crashed")
		finished(t, s, intent("lost"), enforce.Report{Outcome: enforce.Unknown})
		require.NoError(t, s.Spend(t.Context(), nil, intent("running"), held("a")))

		for filter, want := range map[enforce.OperationFilter][]string{
			{Limit: 9}:                           {"Z", "a-2", "a.1", "b", "crashed", "lost", "running"},
			{Limit: 2, After: "a-2"}:             {"a.1", "b"},
			{Limit: 9, After: "lost\x00"}:        {"running"},
			{Limit: 9, Outcome: enforce.Unknown}: {"crashed", "lost"},
			{Limit: 9, Outcome: enforce.Failed}:  nil,
		} {
			filter.Node = node
			ops, err := s.Operations(t.Context(), "scope", filter)
			require.NoError(t, err)
			assert.Equal(t, want, ids(ops))
			for _, op := range ops {
				assert.Nil(t, op.Result)
				assert.Equal(t, stop(), op.Request)
			}
		}
	})
}

func TestACancelledCallChangesNothing(t *testing.T) {
	eachStore(t, func(t *testing.T, s enforce.Store) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		assert.ErrorIs(t, s.Spend(ctx, counter("c", 1), intent("op"), held("a")), context.Canceled)
		assert.NoError(t, s.Spend(t.Context(), counter("c", 1), intent("op"), held("a")))
	})
}
