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
	"github.com/capdock/capdock/internal/testing/forge"
)

func TestARecordIsGivenOnlyToATokenThatWouldAllowItsCall(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		permit := k.start(under("op", stop()))
		for code, token := range map[enforce.Code]capability.Token{
			enforce.CodeMalformed: {},
			enforce.CodeVerb:      narrowed(k.token, "grants", forge.JSON(grants{grant(capability.Inspect)})),
			enforce.CodeApproval:  narrowed(k.token, "approve", `{"effects":["write"]}`),
		} {
			op, err := k.AwaitOperation(t.Context(), token, "node-a", "op")
			expect(t, code, err)
			assert.Zero(t, op)
			expect(t, code, k.CancelOperation(t.Context(), token, "node-a", "op"))
			listed, _ := k.Operations(t.Context(), token, enforce.OperationFilter{Node: "node-a"})
			assert.Empty(t, listed)
		}
		time.Sleep(time.Second)
		require.NoError(t, permit.Context().Err())
		assert.True(t, k.record("op").Running)
	})
}

func TestAMissingOperationIsNamedAndIsNoDenial(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		k.token = chain(link(with(grant(capability.Stop), func(g *capability.Grant) { g.Nodes = []string{"*"} })))
		k.attempt(under("op", stop()), enforce.Done)
		for node, id := range map[string]string{"node-a": "other", "node-b": "op"} {
			_, err := k.Operation(t.Context(), k.token, node, id)
			require.ErrorIs(t, err, enforce.ErrNoOperation)
			require.EqualError(t, err, "no such operation: "+id)
		}
		assert.Zero(t, k.store.called(string(enforce.EventDenied)))
	})
}

func TestRecordsNeedAWorkingStoreAndAuditLog(t *testing.T) {
	both := func(t *testing.T, e *enforce.Enforcer, code enforce.Code) {
		t.Helper()
		_, err := e.Operation(t.Context(), anyVerb(), "node-a", "op")
		expect(t, code, err)
		_, err = e.Operations(t.Context(), anyVerb(), enforce.OperationFilter{Node: "node-a"})
		expect(t, code, err)
	}
	both(t, newGate(t).Enforcer, enforce.CodeNoStore)
	durably(t, func(t *testing.T, k *keeper) {
		k.start(under("op", stop()))
		both(t, k.Enforcer, allowed)
		k.store.fail(string(enforce.EventRead), errDown)
		both(t, k.Enforcer, enforce.CodeAudit)
		k.store.fail("Cancel", errDown)
		expect(t, enforce.CodeStore, k.CancelOperation(t.Context(), k.token, "node-a", "op"))
		k.store.fail("Operation", errDown)
		k.store.fail("Operations", errDown)
		both(t, k.Enforcer, enforce.CodeStore)
	})
}

func TestCancelReachesAnExecutorAndLeavesAFinishedRecordAlone(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		permit := k.start(under("op", exec()))
		require.NoError(t, k.CancelOperation(t.Context(), k.token, "node-a", "op"))
		time.Sleep(time.Second)
		require.ErrorIs(t, context.Cause(permit.Context()), enforce.ErrOperationCancelled)
		require.NoError(t, permit.Finish(enforce.Report{Outcome: enforce.Cancelled}))
		require.NoError(t, k.CancelOperation(t.Context(), k.token, "node-a", "op"))
		assert.Equal(t, 1, k.store.called("Cancel"))
	})
}

func TestAwaitEndsWithTheOperationOrItsCaller(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		permit := k.start(under("op", exec()))
		op, err := k.AwaitOperation(soon(t, 120*time.Millisecond), k.token, "node-a", "op")
		assert.Contains(t, denied(t, enforce.CodeCancelled, err).Reason, "still running")
		assert.True(t, op.Running)

		time.AfterFunc(time.Second, func() { assert.NoError(t, permit.Finish(enforce.Report{Outcome: enforce.Done})) })
		op, err = k.AwaitOperation(t.Context(), k.token, "node-a", "op")
		require.NoError(t, err)
		assert.Equal(t, enforce.Done, op.Outcome)
		assert.Equal(t, 3, k.store.called(string(enforce.EventRead)))
	})
}

func TestAListingReadsOnlyThePagesThatItNeeds(t *testing.T) {
	durably(t, func(t *testing.T, k *keeper) {
		for i := range 1001 {
			k.attempt(under(fmt.Sprintf("op-%04d", i), stop()), enforce.Done)
		}
		for limit, want := range map[int]int{2: 2, 0: 1000, 1001: 1000} {
			before := k.store.called("Operations")
			ops, err := k.Operations(t.Context(), k.token, enforce.OperationFilter{Node: "node-a", Limit: limit})
			require.NoError(t, err)
			assert.Len(t, ops, want)
			assert.Equal(t, before+2, k.store.called("Operations"), "one for the owner's scope, and one for that of schema 1")
		}

		k.attempt(under("zz", exec()), enforce.Done)
		ops, err := k.Operations(t.Context(), narrowed(k.token, "grants", forge.JSON(grants{grant(capability.Exec)})), enforce.OperationFilter{Node: "node-a", Limit: 2})
		require.NoError(t, err)
		require.Len(t, ops, 1)
		assert.Equal(t, "zz", ops[0].ID)

		_, err = k.Operations(t.Context(), k.token, enforce.OperationFilter{Node: "node-a", Outcome: "fine"})
		expect(t, enforce.CodeRequest, err)
		_, err = k.Operations(t.Context(), k.token, enforce.OperationFilter{Node: "node-b"})
		expect(t, enforce.CodeNode, err)
	})
}
