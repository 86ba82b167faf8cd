package enforce_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/ledger"
)

func TestRevokeEndsALinkItsDescendantsAndTheirWork(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		parent := k.token
		k.token = narrowed(parent, "sub", `"job"`)
		permit := k.start(byName(exec()))
		require.NoError(t, k.Revoke(t.Context(), k.token.ID()))
		expect(t, enforce.CodeRevoked, k.Authorize(t.Context(), k.token, stop()))
		expect(t, enforce.CodeRevoked, k.Authorize(t.Context(), narrowed(k.token, "sub", `"step"`), stop()))
		expect(t, allowed, k.Authorize(t.Context(), parent, stop()))
		time.Sleep(time.Second)
		expect(t, enforce.CodeRevoked, context.Cause(permit.Context()))
	})
}

func TestRevokeSucceedsOnlyOnceEveryEnforcerMustKnow(t *testing.T) {
	require.ErrorIs(t, newGate(t).Revoke(t.Context(), anyVerb().ID()), enforce.ErrNoStore)
	durably(t, func(t *testing.T, k *keeper) {
		require.ErrorContains(t, k.Revoke(t.Context(), "B7"), "64 lower-case hex digits")
		require.ErrorContains(t, k.Revoke(soon(t, time.Millisecond), k.token.ID()), "may not know")
		k.store.fail("Revoke", errDown)
		require.ErrorIs(t, k.Revoke(t.Context(), k.token.ID()), errDown)
	})
}

func TestAStaleRevokedSetDenies(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		expect(t, allowed, k.Check(t.Context(), k.token, stop()))
		k.store.fail("Revocations", errDown)
		time.Sleep(time.Second - time.Nanosecond)
		expect(t, allowed, k.Check(t.Context(), k.token, stop()))
		time.Sleep(time.Nanosecond)
		expect(t, enforce.CodeStore, k.Check(t.Context(), k.token, stop()))
	})
}

func TestCallersShareOneQueryForTheRevokedSet(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		k.store.before("Revocations", func() error { time.Sleep(100 * time.Millisecond); return nil })
		var callers sync.WaitGroup
		for range 8 {
			callers.Go(func() { assert.NoError(t, k.Check(t.Context(), k.token, stop())) })
		}
		callers.Wait()
		assert.Equal(t, 1, k.store.called("Revocations"))
	})
}

func TestAStoreWhoseAnswersAreAlwaysStaleIsNotAskedPastTheTimeout(t *testing.T) {
	// With both its turn and the timeout at hand, a caller picks one at random.
	for range 30 {
		durably(t, func(t *testing.T, k *keeper) {
			k.store.before("Revocations", func() error { time.Sleep(2 * time.Second); return nil })
			expect(t, enforce.CodeStore, k.Check(t.Context(), k.token, stop()))
			require.Equal(t, 3, k.store.called("Revocations"))
		})
	}
}

func TestATokenThatLapsesWhileItsUseIsSpentIsDenied(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		k.token = narrowed(k.token, "uses", "3")
		k.store.fail("Spend", errDown)
		expect(t, enforce.CodeStore, k.Authorize(t.Context(), k.token, stop()))
		k.store.before("Spend", nil)
		expect(t, allowed, k.Authorize(t.Context(), k.token, stop()))
		time.Sleep(time.Hour - time.Second)
		k.store.before("Spend", func() error { time.Sleep(time.Second); return nil })
		expect(t, enforce.CodeExpired, k.Authorize(t.Context(), k.token, stop()))
	})
}

func TestADryRunSaysThatTheUsesAreGone(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		k.token = narrowed(k.token, "uses", "1")
		expect(t, allowed, dryRun(t.Context(), k.Enforcer, k.token, byName(stop()), k.daemon.resolve))
		k.attempt(byName(stop()), enforce.Done)
		expect(t, enforce.CodeUsedUp, dryRun(t.Context(), k.Enforcer, k.token, byName(stop()), k.daemon.resolve))
		expect(t, enforce.CodeUsedUp, k.Check(t.Context(), k.token, stop()))
		_ = k.refused(enforce.CodeUsedUp, under("op", stop()))
	})
}

func TestATokenThatLapsesDuringTheLookUpSpendsNothing(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		k.token = narrowed(k.token, "uses", "2")
		k.attempt(byName(stop()), enforce.Done)
		_, err := k.Begin(t.Context(), k.token, byName(stop()), func(context.Context) (enforce.Container, error) {
			time.Sleep(time.Hour)
			return bench7(), nil
		})
		expect(t, enforce.CodeExpired, err)
		assert.Equal(t, 1, k.store.called("Spend"))
		assert.Equal(t, 1, k.store.called(string(enforce.EventAllowed)))
	})
}

func TestAStoreThatBlamesAnUnknownCounterStillDenies(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		k.token = narrowed(k.token, "uses", "1")
		k.store.fail("Spend", &ledger.SpentError{ID: "unheard-of"})
		expect(t, enforce.CodeApproval, k.Authorize(t.Context(), k.token, exec()))
		unreadable := with(exec(), func(r *enforce.Request) { r.Data = func() (string, error) { return "", errDown } })
		expect(t, enforce.CodeRequest, k.Authorize(t.Context(), k.token, unreadable))
	})
}

func TestAnEnforcerLooksUpOnlyTheLinksThatItIsShown(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		revoked := narrowed(k.token, "sub", `"old"`)
		require.NoError(t, k.store.Revoke(t.Context(), revoked.ID(), time.Time{}))
		for range 3 {
			expect(t, allowed, k.Check(t.Context(), k.token, stop()))
			expect(t, enforce.CodeRevoked, k.Check(t.Context(), revoked, stop()))
			time.Sleep(time.Second)
		}
		assert.Equal(t, 2, k.store.called("Revoked"))
		k.store.fail("Revoked", errDown)
		expect(t, enforce.CodeStore, k.Check(t.Context(), narrowed(k.token, "sub", `"new"`), stop()))
	})
}

func TestARevocationDuringTheFirstLookAtALinkIsNotMissed(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		child := narrowed(k.token, "sub", `"job"`)
		expect(t, allowed, k.Check(t.Context(), k.token, stop()))
		k.store.before("Revoked", func() error {
			k.store.before("Revoked", nil)
			require.NoError(t, k.Revoke(t.Context(), child.ID()))
			return k.Check(t.Context(), k.token, stop()) // reads past that revocation
		})
		expect(t, enforce.CodeRevoked, k.Check(t.Context(), child, stop()))
	})
}

func TestARevocationIsRecordedAndWorksWithoutTheAuditLog(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		first, second := narrowed(k.token, "sub", `"1"`), narrowed(k.token, "sub", `"2"`)
		require.NoError(t, k.Revoke(t.Context(), first.ID()))
		assert.Equal(t, 1, k.store.called(string(enforce.EventRevoked)))

		k.store.fail(string(enforce.EventRevoked), errDown)
		require.ErrorIs(t, k.RevokeToken(t.Context(), second), enforce.ErrUnrecorded)
		expect(t, enforce.CodeRevoked, k.Check(t.Context(), second, stop()))
		expect(t, allowed, k.Check(t.Context(), k.token, stop()))
	})
}
