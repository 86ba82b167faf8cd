package enforce_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/ledger"
)

func TestOnlyBeginTakesAnOperationID(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		r := with(stop(), func(r *enforce.Request) { r.Operation = "op" })
		expect(t, enforce.CodeRequest, k.Authorize(t.Context(), k.token, r))
		assert.Equal(t, "op", inner.Of(k.start(r)).Operation().ID)
		assert.Nil(t, inner.Of(k.start(stop())).Operation())
	})
}

func TestAnOperationRunsUntilItIsDoneAndOnlyForItsOwnCall(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		r := under("op", stop())
		assert.True(t, k.attempt(r, enforce.Failed))
		second := k.start(r)
		assert.Equal(t, benchID, second.Container().ID)
		assert.True(t, inner.Of(second).Repeatable())
		assert.False(t, inner.Of(second).InDoubt())
		require.NoError(t, second.Finish(enforce.Report{Outcome: enforce.Done}))
		assert.False(t, k.attempt(r, enforce.Done))
		_ = k.refused(enforce.CodeConflict, under("op", exec()))
		k.token = narrowed(k.token, "caveats", `["container.state == 'exited'"]`)
		_ = k.refused(enforce.CodeCaveat, r)
		assert.Equal(t, 2, k.daemon.asked, "once for each attempt")
	})
}

func TestAnotherAttemptNeedsTheRecordedContainerAsItIsNow(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		k.token = narrowed(k.token, "caveats", `["container.state == 'running'"]`)
		r := under("op", stop())
		require.True(t, k.attempt(r, enforce.Unknown))

		k.daemon.container.State = "paused"
		_ = k.refused(enforce.CodeCaveat, r)
		k.daemon.err = errDown
		_, err := k.try(r)
		require.ErrorIs(t, err, errDown)
		assert.Equal(t, 1, k.record("op").Attempts)

		k.daemon = daemon{container: with(bench7(), func(c *enforce.Container) { c.ID = otherID })}
		assert.Equal(t, enforce.Unknown, k.start(r).Recorded().Outcome, "it may have been renamed")

		k.daemon = daemon{container: bench7()}
		exact := byID(with(stop(), func(r *enforce.Request) { r.Operation = "exact" }))
		require.True(t, k.attempt(exact, enforce.Unknown))
		k.daemon.err = enforce.ErrNoContainer
		_, err = k.try(exact)
		require.ErrorIs(t, err, enforce.ErrNoContainer)
		assert.Equal(t, enforce.Unchanged, k.record("exact").Outcome)
	})
}

func TestAnotherAttemptIsRefusedIfItWouldNowNeedAnApproval(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		signed := with(grant(capability.Exec), func(g *capability.Grant) { g.Values = values{"site": {"crm"}} })
		unsigned := with(grant(capability.Exec), func(g *capability.Grant) { g.Containers = []string{"live-*"} })
		k.token = chain(capability.Spec{Grants: grants{signed, unsigned}})
		r := under("op", exec(arg("site", "crm")))
		require.True(t, k.attempt(r, enforce.Failed))

		k.daemon.container.Name = "live-7"
		assert.Contains(t, k.refused(enforce.CodeApproval, r).Reason, "begun without it")
		assert.Equal(t, 1, k.record("op").Attempts)

		k.daemon.container.Name = "bench-8"
		assert.True(t, k.attempt(r, enforce.Done))
	})
}

func TestACallerThatIsKeptFromAnUndecidedOperationIsToldUnknown(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		outcome := func(id string) enforce.Outcome {
			_, outcome, err := inner.Of(k.Enforcer).Begin(t.Context(), k.token, under(id, stop()), k.daemon.resolve, nil)
			require.ErrorIs(t, err, errDown)
			return outcome
		}
		require.True(t, k.attempt(under("lost", stop()), enforce.Unknown))
		k.start(under("running", stop()))
		k.store.fail(string(enforce.EventAllowed), errDown)
		assert.Equal(t, enforce.Failed, outcome("new"))
		assert.Equal(t, enforce.Unknown, outcome("lost"))
		time.AfterFunc(time.Second, func() { k.store.fail("Operation", errDown) })
		assert.Equal(t, enforce.Unknown, outcome("running"))
	})
}

func TestAWaitingCallTakesOverFromACrashUnlessItWasCancelled(t *testing.T) {
	for _, cancelled := range []bool{false, true} {
		durably(t, func(t *testing.T, k *keeper) {
			r := under("op", stop())
			require.True(t, k.attempt(r, enforce.Failed))
			crashed := *inner.Of(k.record("op"))
			crashed.Attempts, crashed.Executor = 2, "elsewhere"
			require.NoError(t, k.store.Resume(t.Context(), nil, &crashed, lease))
			if cancelled {
				require.NoError(t, k.CancelOperation(t.Context(), k.token, "node-a", "op"))
			}
			assert.Equal(t, cancelled, k.start(r).Recorded() != nil)
		})
	}
}

func TestATokenPaysForAnOperationOnceWhoeverTriesBetween(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		first, second := narrowed(k.token, "uses", "1"), narrowed(narrowed(k.token, "uses", "1"), "uses", "1")
		for _, k.token = range []capability.Token{first, second, first} {
			assert.True(t, k.attempt(under("op", stop()), enforce.Failed))
		}
	})
}

func TestADuplicateThatLosesTheRaceToItsContainerGetsTheRecord(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		k.token = narrowed(k.token, "uses", "1")
		r := under("op", request(capability.Remove))
		permit, err := k.Begin(t.Context(), k.token, r, func(context.Context) (enforce.Container, error) {
			require.True(t, k.attempt(r, enforce.Done))
			return enforce.Container{}, enforce.ErrNoContainer
		})
		require.NoError(t, err)
		assert.Equal(t, enforce.Done, permit.Recorded().Outcome)
		require.NoError(t, permit.Finish(enforce.Report{}))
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
		assert.Equal(t, 2, inner.Of(permit).Operation().Attempts)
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

func TestAnAbsenceIsRecordedInOneStepAndSparesANewContainer(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		r := under("op", stop())
		k.daemon.err = enforce.ErrNoContainer
		k.store.fail("Finish", errDown)
		_, err := k.try(r)
		require.ErrorIs(t, err, enforce.ErrNoContainer)

		k.daemon.err = nil
		for range 2 {
			record := k.start(r).Recorded()
			require.NotNil(t, record)
			assert.True(t, record.Absent && record.Outcome == enforce.Unchanged)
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
		assert.Equal(t, 3, runs(under("stop", stop())))

		start := under("start", request(capability.Start))
		for range 5 {
			require.NoError(t, k.start(start).Finish(enforce.Report{Outcome: enforce.Failed, RetrySafe: true, NothingSent: true}))
		}
		assert.Equal(t, 3, runs(start), "after those that sent nothing")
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

func TestWorkEndsWhenItsOperationIsTakenOrCouldBe(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		taken := k.start(under("taken", exec()))
		time.Sleep(2 * lease)
		require.NoError(t, taken.Context().Err())
		k.store.fail("Renew", enforce.ErrOperationTaken)
		time.Sleep(lease / 4)
		require.ErrorIs(t, context.Cause(taken.Context()), enforce.ErrOperationTaken)

		k.store.fail("Renew", errDown)
		repeatable, unrepeatable := k.start(under("stop", stop())), k.start(under("exec", exec()))
		time.Sleep(lease - time.Second)
		require.NoError(t, repeatable.Context().Err())
		time.Sleep(2 * time.Second)
		assert.ErrorContains(t, context.Cause(repeatable.Context()), "could not be reached")
		time.Sleep(10 * lease)
		assert.NoError(t, unrepeatable.Context().Err(), "nobody can take it over")
		assert.True(t, k.record("exec").Running)
	})
}

func TestLeasesAreRenewedTogetherWhateverBecomesOfTheOutput(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		k.store.before("Append", func() error { time.Sleep(lease / 2); return errDown })
		var permits []*enforce.Permit
		for i := range 50 {
			permit := k.start(under(fmt.Sprint("op", i), stop()))
			inner.Of(permit).Share(func() (ledger.Update, func()) {
				return ledger.Update{Add: []ledger.Piece{{Data: make([]byte, 1<<20)}}}, func() {}
			})
			permits = append(permits, permit)
		}
		time.Sleep(3*lease + time.Millisecond)
		for _, permit := range permits {
			require.NoError(t, permit.Context().Err())
			require.NoError(t, permit.Finish(enforce.Report{Outcome: enforce.Done}))
		}
		assert.Equal(t, 15, k.store.called("Renew"))
		time.Sleep(lease) // for the last append to end
	})
}

func TestAnOutcomeReachesAStoreThatComesBack(t *testing.T) {
	for away, want := range map[time.Duration]error{lease: nil, 30 * time.Minute: enforce.ErrUnrecorded} {
		durably(t, func(t *testing.T, k *keeper) {
			permit := k.start(under("op", exec()))
			k.store.fail("Finish", errDown)
			k.store.fail("Renew", errDown)
			time.AfterFunc(away, func() { k.store.before("Finish", nil) })
			require.ErrorIs(t, permit.Finish(enforce.Report{Outcome: enforce.Done}), want)
			op, err := k.AwaitOperation(t.Context(), k.token, "node-a", "op")
			require.NoError(t, err)
			assert.Equal(t, enforce.Done, op.Outcome)
		})
	}
}

func TestALateReportDoesNotCostANewerAttemptItsLease(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		r := under("op", stop())
		late := k.start(r)
		k.store.fail("Renew", errDown)
		time.Sleep(2 * lease)
		crashed := *inner.Of(k.record("op"))
		crashed.Attempts, crashed.Executor = 2, "elsewhere"
		require.NoError(t, k.store.Resume(t.Context(), nil, &crashed, lease))
		k.store.before("Renew", nil)
		newer := k.start(r)
		require.Nil(t, newer.Recorded())

		k.store.fail("Finish", errDown)
		assert.ErrorIs(t, late.Finish(enforce.Report{Outcome: enforce.Failed}), enforce.ErrOperationTaken)
		k.store.before("Finish", nil)
		time.Sleep(2 * lease)
		assert.NoError(t, newer.Context().Err())
		require.NoError(t, newer.Finish(enforce.Report{Outcome: enforce.Done}))
		assert.Equal(t, enforce.Done, k.record("op").Outcome)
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
