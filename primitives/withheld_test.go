package primitives_test

import (
	"context"
	"fmt"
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

func TestAShortIDTellsNothingOfAContainerOutOfScope(t *testing.T) {
	const hidden, unused = "abcdef012345", "abcdef012346"
	kit := primitivestest.New(t, primitivestest.Config{Nodes: primitivestest.Nodes{node: {{Name: "db", ID: hidden + "67"}}}})
	stop := capability.Grant{Nodes: []string{node}, Containers: []string{"*"}, Verbs: []capability.Verb{capability.Stop}}
	labelled, other := stop, stop
	labelled.Labels, other.Containers = map[string]string{"managed": "true"}, []string{strings.Repeat("0", 64)}
	for _, spec := range []capability.Spec{
		{Grants: []capability.Grant{labelled}},
		{Grants: []capability.Grant{other}},
		{Grants: []capability.Grant{stop}, Caveats: []string{`container.name != "db"`}},
	} {
		client := kit.Client(kit.Mint(spec), node)
		answer := func(reference string) string {
			res, err := client.Stop(t.Context(), reference)
			return strings.ReplaceAll(fmt.Sprint(res, err), reference, "")
		}
		assert.Equal(t, answer(unused), answer(hidden))
	}
	assert.Empty(t, kit.Changes())
}

func TestAContainerIsLookedUpOnce(t *testing.T) {
	m := inMemory(t)
	_, err := m.client().Inspect(t.Context(), m.c)
	require.NoError(t, err)
	lookUps := slices.DeleteFunc(m.requests(), func(r primitivestest.Request) bool { return r.Op != primitivestest.OpInspect })
	assert.Len(t, lookUps, 1)
}
