package enforce_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
)

func TestOnlyBeginTakesAnOperationID(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		r := with(stop(), func(r *enforce.Request) { r.Operation = "op" })
		expect(t, enforce.CodeRequest, k.Authorize(t.Context(), k.token, r))
		assert.Equal(t, "op", k.start(r).Operation().ID)
		assert.Nil(t, k.start(stop()).Operation())
	})
}

func TestAnOperationRunsUntilItIsDoneAndOnlyForItsOwnCall(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		r := under("op", stop())
		assert.True(t, k.attempt(r, enforce.Failed))
		k.daemon.container.ID = otherID
		second := k.start(r)
		assert.Equal(t, benchID, second.Container().ID)
		assert.True(t, second.Repeatable())
		assert.False(t, second.InDoubt())
		require.NoError(t, second.Finish(enforce.Report{Outcome: enforce.Done}))
		assert.False(t, k.attempt(r, enforce.Done))
		_ = k.refused(enforce.CodeConflict, under("op", exec()))
		k.token = narrowed(k.token, "caveats", `["container.state == 'exited'"]`)
		_ = k.refused(enforce.CodeCaveat, r)
		assert.Equal(t, 1, k.daemon.asked)
	})
}

func TestAFailingStoreStopsAnOperationAtEachStep(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		r := under("op", stop())
		for _, method := range []string{"Operation", "Spend", "Resume"} {
			if method == "Resume" {
				require.True(t, k.attempt(r, enforce.Failed))
			}
			k.store.fail(method, errDown)
			assert.ErrorIs(t, k.refused(enforce.CodeStore, r), errDown, method)
			k.store.before(method, nil)
		}
		permit := k.start(r)
		assert.Equal(t, 2, permit.Operation().Attempts)
		k.store.fail("Finish", errDown)
		assert.ErrorIs(t, permit.Finish(enforce.Report{Outcome: enforce.Done}), errDown)
	})
}

func TestTheLoserOfARaceForAnOperationGetsTheWinnersRecord(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		r := under("op", stop())
		for _, c := range []struct {
			method string
			winner enforce.Outcome
		}{{"Spend", enforce.Failed}, {"Resume", enforce.Done}} {
			k.store.before(c.method, func() error {
				k.store.before(c.method, nil)
				assert.True(t, k.attempt(r, c.winner))
				return nil
			})
			record := k.start(r).Recorded()
			require.NotNil(t, record)
			assert.Equal(t, c.winner, record.Outcome)
		}
	})
}

func TestARepeatWaitsForARunningOperationWhileItsCallerAndTokenLast(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		r := under("op", stop())
		k.start(r)
		assert.True(t, k.start(with(r, func(r *enforce.Request) { r.Background = true })).Recorded().Running)

		_, err := k.Begin(soon(t, 120*time.Millisecond), k.token, r, k.daemon.resolve)
		assert.Contains(t, denied(t, enforce.CodeCancelled, err).Reason, "still running")

		time.Sleep(time.Until(epoch.Add(time.Hour - time.Second)))
		_, err = k.Begin(soon(t, time.Minute), k.token, r, k.daemon.resolve)
		expect(t, enforce.CodeExpired, err)
		assert.Equal(t, 1, k.daemon.asked)
	})
}

func TestAnAbsenceThatWasNotRecordedToItsEndStillSparesANewContainer(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		r := under("op", stop())
		k.daemon.err = enforce.ErrNoContainer
		k.store.fail("Finish", errDown)
		_ = k.refused(enforce.CodeStore, r)

		k.daemon.err = nil
		k.store.before("Finish", nil)
		for range 2 {
			_, err := k.try(r)
			require.ErrorIs(t, err, enforce.ErrNoContainer)
			assert.Equal(t, enforce.Unchanged, k.record("op").Outcome)
		}
		assert.Equal(t, 1, k.daemon.asked)
	})
}

func TestWhatPaidForAnOperationCoversOnlySoManyAttempts(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		runs := func(r enforce.Request) (n int) {
			for range 5 {
				if k.attempt(r, enforce.Failed) {
					n++
				}
			}
			return n
		}
		assert.Equal(t, 5, runs(under("free", exec())))
		assert.Equal(t, 3, runs(under("approved", k.approvedBy(confirmed(), alice))))

		late := under("late", k.approvedBy(confirmed(), alice))
		require.True(t, k.attempt(late, enforce.Failed))
		time.Sleep(enforce.MaxApprovalTTL + time.Second)
		assert.Zero(t, runs(late))

		k.token = narrowed(k.token, "uses", "3")
		assert.Equal(t, 3, runs(under("counted", exec())))
		assert.Equal(t, 5, runs(under("stop", stop())))
		assert.Equal(t, 5, runs(under("start", request(capability.Start))))
	})
}

func TestAnAttemptThatCannotBeAuditedLeavesTheOutcomeAsItWas(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		require.True(t, k.attempt(under("doubted", stop()), enforce.Unknown))
		k.store.fail(string(enforce.EventAllowed), errDown)
		for id, want := range map[string]enforce.Outcome{"new": enforce.Failed, "doubted": enforce.Unknown} {
			_ = k.refused(enforce.CodeAudit, under(id, stop()))
			assert.Equal(t, want, k.record(id).Outcome)
		}
	})
}

func TestWorkStartsOnlyWithMostOfALease(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		k.store.before(string(enforce.EventAllowed), func() error { time.Sleep(lease); return nil })
		require.True(t, k.attempt(under("kept", stop()), enforce.Done))
		k.store.fail("Renew", enforce.ErrOperationTaken)
		_ = k.refused(enforce.CodeStore, under("lost", stop()))
	})
}

func TestWorkEndsWhenItsOperationIsTakenOrItsLeaseRunsOut(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		taken := k.start(under("taken", exec()))
		taken.Progress(func() []byte { return []byte("so far") })
		time.Sleep(2 * lease)
		require.NoError(t, taken.Context().Err())
		assert.Equal(t, "so far", string(k.record("taken").Result))
		k.store.fail("Renew", enforce.ErrOperationTaken)
		time.Sleep(time.Second)
		require.ErrorIs(t, context.Cause(taken.Context()), enforce.ErrOperationTaken)

		k.store.fail("Renew", errDown)
		cutOff := k.start(under("cut-off", exec()))
		time.Sleep(lease - time.Second)
		require.NoError(t, cutOff.Context().Err())
		time.Sleep(2 * time.Second)
		assert.ErrorContains(t, context.Cause(cutOff.Context()), "could not be reached")
	})
}

func TestARecordThatAnswersIsNotTakenOver(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		r := with(under("op", stop()), func(r *enforce.Request) { r.Background = true })
		first := k.start(r)
		assert.True(t, k.start(r).Recorded().Running)
		require.NoError(t, first.Finish(enforce.Report{Outcome: enforce.Done, RetrySafe: true}))
		assert.Equal(t, enforce.Done, k.start(r).Recorded().Outcome)
		assert.Zero(t, k.store.called("Resume"))
	})
}

func TestAnOperationIsFoundAgainThoughItsPreviewIsReworded(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		r := under("op", exec())
		r.Entry = enforce.Entry{Digest: "1", Preview: []string{"run migrate"}}
		require.True(t, k.attempt(r, enforce.Done))
		r.Entry.Preview = []string{"runs: migrate"}
		assert.False(t, k.attempt(r, enforce.Done))
		r.Entry.Digest = "2"
		assert.False(t, k.refused(enforce.CodeConflict, r).Retryable)
	})
}
