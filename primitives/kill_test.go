package primitives_test

import (
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

func failureOf[T any](_ T, err error) error { return err }

func (m *memory) stateNow() primitives.State {
	c, _ := m.engine.Container(m.c)
	return c.State
}

func (m *memory) signalsSent() []string {
	return each(m.engine.Changes(), func(r primitivestest.Request) string { return r.Query.Get("signal") })
}

func TestASignalThatCannotWorkAsksNothing(t *testing.T) {
	t.Parallel()
	m := inMemory(t)
	for signal, remedy := range map[primitives.Signal]string{"": "such as HUP", "HUPP": "such as HUP", "0": "such as HUP", "HUP&t=1": "such as HUP", "STOP": "pause", "19": "pause"} {
		_, err := m.client().Kill(t.Context(), m.c, signal)
		requireDenied(t, err, enforce.CodeRequest)
		require.ErrorContains(t, err, remedy)
	}
	assert.Empty(t, m.requests())

	res, err := m.client().Kill(t.Context(), m.c, "sighup")
	require.NoError(t, err)
	assert.Equal(t, []any{primitives.Done, primitives.Running, []string{"HUP"}}, []any{res.Outcome, res.Container.State, m.signalsSent()})
	assert.Equal(t, map[string]string{"signal": "HUP"}, m.audited()[len(m.audited())-1].Options)
}

func TestACaveatSeesOneSpellingOfASignal(t *testing.T) {
	t.Parallel()
	m := inMemory(t)
	ctx, client := t.Context(), m.client(`signal != "KILL"`)
	for _, signal := range []primitives.Signal{"KILL", "SIGKILL", "kill", "9"} {
		requireDenied(t, failureOf(client.Kill(ctx, m.c, signal)), enforce.CodeCaveat)
	}
	assert.Empty(t, m.requests())
	require.NoError(t, failureOf(client.Kill(ctx, m.c, primitives.SIGUSR1)))
	require.NoError(t, failureOf(m.client(`signal == ""`).Inspect(ctx, m.c)), "other verbs have none")

	unsaid := enforce.Request{Node: node, Verb: capability.Kill, Container: enforce.Container{Name: m.c}}
	requireDenied(t, m.enforcer.Check(ctx, m.mint(m.grant(), `signal != "KILL"`), unsaid), enforce.CodeCaveat)

	for _, useless := range []string{`signal != "SIGKILL"`, `"9" != signal`, `!(signal in ["TERM", "kill"])`} {
		_, err := m.mint(m.grant()).Attenuate(capability.Spec{Caveats: []string{useless}})
		require.ErrorContains(t, err, "without SIG", useless)
	}
}

func TestAKillInDoubtIsNotRepeated(t *testing.T) {
	t.Parallel()
	m := inMemory(t)
	ctx, client, once := t.Context(), m.client(), primitives.OperationID("reload")
	m.engine.LoseReply(primitivestest.OpKill)
	for range 2 {
		res, err := client.Kill(ctx, m.c, primitives.SIGHUP, once)
		require.Error(t, err)
		assert.Equal(t, []any{primitives.Unknown, false}, []any{res.Outcome, res.RetrySafe})
	}
	requireDenied(t, failureOf(client.Kill(ctx, m.c, primitives.SIGKILL, once)), enforce.CodeConflict)
	assert.Equal(t, []string{"HUP"}, m.signalsSent())
}

func TestAKillThatComesTooLateFails(t *testing.T) {
	t.Parallel()
	m := inMemory(t)
	m.engine.Before(primitivestest.OpKill, func(primitivestest.Request) { m.engine.Exit(m.c, 0) })
	for range 2 { // it stops during the first
		res, err := m.client().Kill(t.Context(), m.c, primitives.SIGTERM)
		require.ErrorIs(t, err, primitives.ErrNotRunning)
		assert.Equal(t, []any{primitives.Failed, true, primitives.Exited}, []any{res.Outcome, res.RetrySafe, res.Container.State})
	}
	require.ErrorIs(t, failureOf(m.client().Kill(t.Context(), m.c+"-absent", primitives.SIGKILL)), primitives.ErrNotFound)
}

func TestOnlyItsOwnVerbKillsPausesOrUnpauses(t *testing.T) {
	t.Parallel()
	m := inMemory(t)
	ctx := t.Context()
	released := slices.DeleteFunc(capability.Verbs(), func(v capability.Verb) bool { return v == capability.Kill || v == capability.Pause })
	widened, err := m.mint(m.grant(released...)).Attenuate(capability.Spec{Grants: []capability.Grant{m.grant()}})
	require.NoError(t, err)
	old := m.clientOf(widened)
	requireDenied(t, failureOf(old.Kill(ctx, m.c, primitives.SIGHUP)), enforce.CodeVerb)
	requireDenied(t, failureOf(old.Pause(ctx, m.c)), enforce.CodeVerb)
	assert.Empty(t, m.requests())

	require.NoError(t, failureOf(m.client().Pause(ctx, m.c)))
	requireDenied(t, failureOf(old.Unpause(ctx, m.c)), enforce.CodeVerb)
	require.ErrorIs(t, failureOf(old.Start(ctx, m.c)), primitives.ErrPaused)
	killer := m.clientOf(m.mint(m.grant(capability.Kill)))
	require.ErrorIs(t, failureOf(killer.Kill(ctx, m.c, primitives.SIGWINCH)), primitives.ErrPaused)
	assert.Equal(t, []any{primitives.Paused, 1}, []any{m.stateNow(), len(m.engine.Changes())})

	require.NoError(t, failureOf(killer.Kill(ctx, m.c, primitives.SIGKILL)))
	assert.Equal(t, primitives.Exited, m.stateNow())
}

func TestAPauseAndAnUnpauseAreDifferentOperations(t *testing.T) {
	t.Parallel()
	m := inMemory(t)
	ctx, client, id := t.Context(), m.client(), primitives.OperationID("nap")
	m.engine.LoseReply(primitivestest.OpPause)
	res, err := client.Pause(ctx, m.c, id)
	require.Error(t, err)
	assert.Equal(t, []any{primitives.Unknown, true}, []any{res.Outcome, res.RetrySafe})
	res, err = client.Pause(ctx, m.c, id)
	require.NoError(t, err)
	assert.Equal(t, primitives.Unchanged, res.Outcome)

	requireDenied(t, failureOf(client.Unpause(ctx, m.c, id)), enforce.CodeConflict)
	assert.Equal(t, primitives.Paused, m.stateNow())
}

func TestARefusedPauseIsExplainedByTheStateThatFollows(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		meanwhile func(*memory)
		outcome   primitives.Outcome
		err       error
	}{
		"another paused it": {func(m *memory) { _, _ = m.client().Pause(m.t.Context(), m.c) }, primitives.Unchanged, nil},
		"it exited":         {func(m *memory) { m.engine.Exit(m.c, 0) }, primitives.Failed, primitives.ErrNotRunning},
		"it was removed":    {func(m *memory) { m.engine.Remove(m.c) }, primitives.Failed, primitives.ErrNotFound},
	} {
		m := inMemory(t)
		m.engine.Before(primitivestest.OpPause, func(primitivestest.Request) { c.meanwhile(m) })
		res, err := m.client().Pause(t.Context(), m.c)
		require.ErrorIs(t, err, c.err, name)
		assert.Equal(t, c.outcome, res.Outcome, name)
	}

	m := inMemory(t)
	m.engine.Fail(primitivestest.OpPause, http.StatusInternalServerError, "no freezer")
	res, err := m.client().Pause(t.Context(), m.c)
	require.ErrorContains(t, err, "no freezer")
	assert.Equal(t, []any{primitives.Failed, primitives.Running}, []any{res.Outcome, res.Container.State})
}
