package primitives_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

func TestADenialComesAsItIs(t *testing.T) {
	m := inMemory(t)
	client := m.client(`verb != "remove"`)
	res, err := client.Remove(t.Context(), m.c)
	require.IsType(t, &enforce.Denial{}, err)
	assert.Equal(t, primitives.Failed, res.Outcome)
	assert.Empty(t, m.requests())
	_, err = client.Stop(t.Context(), m.c)
	assert.NoError(t, err)
}

func TestACallGivenUpUnderAnOperationIDIsUnknown(t *testing.T) {
	m := inMemory(t)
	client, id := m.client(), primitives.OperationID("op")
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	res, err := client.Stop(gone, m.c)
	requireDenied(t, err, enforce.CodeCancelled)
	assert.Equal(t, primitives.Failed, res.Outcome)

	res, err = client.Stop(gone, m.c, id)
	requireDenied(t, err, enforce.CodeCancelled)
	assert.Equal(t, primitives.Unknown, res.Outcome, "another executor may be at it")
	assert.Empty(t, m.requests())

	res, err = client.Stop(t.Context(), m.c, id)
	require.NoError(t, err)
	assert.Equal(t, primitives.Done, res.Outcome)
}

func TestAChangeThatADenialEndsHalfWayIsNoDenial(t *testing.T) {
	m := inMemory(t)
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	revoked := &enforce.Denial{Code: enforce.CodeRevoked, Reason: "is revoked"}
	res, err := m.client().Exec(ctx, m.c, "hang", nil, onOutput(func() { cancel(revoked) }))
	require.ErrorContains(t, err, "is revoked")
	require.NotErrorIs(t, err, enforce.ErrDenied)
	assert.Equal(t, primitives.Unknown, res.Outcome)
}

func TestAClosedFleetDoesNotEvenDecide(t *testing.T) {
	m := inMemory(t)
	client := m.client()
	_, err := client.Inspect(t.Context(), m.c)
	require.NoError(t, err)
	require.NoError(t, m.fleet.Close())
	m.forget()
	records := len(m.audited())

	_, err = client.Stop(t.Context(), m.c)
	require.Equal(t, primitives.ErrClosed, err)
	assert.Len(t, m.audited(), records)
	assert.Empty(t, m.requests())
}

func TestAShortIDIsNeitherActedOnNorCalledGone(t *testing.T) {
	m := inMemory(t)
	res, err := m.anywhere().Stop(t.Context(), m.id[:12])
	require.ErrorIs(t, err, primitives.ErrNotFound)
	require.ErrorContains(t, err, "a short ID is not enough")
	assert.Equal(t, primitives.Failed, res.Outcome)
	assert.Empty(t, m.engine.Changes())
	_, err = m.anywhere().Stop(t.Context(), m.id)
	assert.NoError(t, err)
}

func TestAShortIDIsNotCalledGoneWhenACaveatWouldRefuseTheCall(t *testing.T) {
	kit := primitivestest.New(t, primitivestest.Config{Nodes: primitivestest.Nodes{node: {{Name: "db", ID: "abcdef01234567"}}}})
	token := kit.Mint(capability.Spec{
		Grants:  []capability.Grant{{Nodes: []string{node}, Containers: []string{"*"}, Verbs: []capability.Verb{capability.Remove}}},
		Caveats: []string{`container.state == "exited"`},
	})
	res, err := kit.Client(token, node).Remove(t.Context(), "abcdef012345")
	require.ErrorContains(t, err, "a short ID is not enough")
	assert.Equal(t, primitives.Failed, res.Outcome)
	assert.Empty(t, kit.Changes())
}

func TestAFileCallThatCanNeverWorkSpendsNothing(t *testing.T) {
	kit := primitivestest.New(t, primitivestest.Config{Nodes: primitivestest.Nodes{node: {{Name: "box"}}}, CatalogYAML: "roots: {work: {path: /work}}"})
	all := []string{"*"}
	client := kit.Client(kit.Mint(capability.Spec{Uses: 1, Grants: []capability.Grant{{
		Nodes: all, Containers: all, Roots: all, Verbs: []capability.Verb{capability.FileRead, capability.FileWrite},
	}}}), node)
	ctx := t.Context()
	for _, err := range []error{
		shimErr(client.WriteFile(ctx, "box", "work", strings.Repeat("d/", 65)+"f", nil)),
		shimErr(client.WriteFile(ctx, "box", "work", "f", nil, primitives.IfVersion("latest"))),
		shimErr(client.EditFile(ctx, "box", "work", "f", "", "new")),
		shimErr(client.FindFiles(ctx, "box", "work", ".", "[")),
		shimErr(client.Grep(ctx, "box", "work", ".", primitives.Search{})),
	} {
		requireDenied(t, err, enforce.CodeRequest)
	}
	assert.Empty(t, kit.Node(node).Requests())
	assert.NoError(t, shimErr(client.WriteFile(ctx, "box", "work", "f", nil)))
}

func TestAContainerIsLookedUpOnce(t *testing.T) {
	m := inMemory(t)
	_, err := m.client().Inspect(t.Context(), m.c)
	require.NoError(t, err)
	lookUps := slices.DeleteFunc(m.requests(), func(r primitivestest.Request) bool { return r.Op != primitivestest.OpInspect })
	assert.Len(t, lookUps, 1)
}
