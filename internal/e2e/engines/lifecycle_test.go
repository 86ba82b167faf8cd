package engines_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/testing/realengine"
	"github.com/capdock/capdock/primitives"
)

func (contract) LifecycleOutcomesAreTrue(t *testing.T, w *world) {
	ctx, client := t.Context(), w.client(setup{})
	c := w.daemon.CreateNamed(t, w.name("a"), "")

	w.is(primitives.Unchanged)(client.Stop(ctx, c.Name))
	started := w.is(primitives.Done)(client.Start(ctx, c.Name))
	assert.Equal(t, []any{c.ID, primitives.Running}, []any{started.ID, started.State})
	w.is(primitives.Unchanged)(client.Start(ctx, c.Name))
	restarted := w.is(primitives.Done)(client.Restart(ctx, c.ID))
	assert.True(t, restarted.Started.After(started.Started))

	res, err := client.Remove(ctx, c.Name)
	require.Error(t, err)
	assert.Equal(t, primitives.Failed, res.Outcome)
	assert.Equal(t, "running", w.daemon.State(t, c.ID))

	assert.Equal(t, primitives.Exited, w.is(primitives.Done)(client.Stop(ctx, c.Name)).State)
	assert.Equal(t, "exited", w.daemon.State(t, c.ID))
	w.is(primitives.Unchanged)(client.Stop(ctx, c.Name))
	assert.Equal(t, primitives.Gone, w.is(primitives.Done)(client.Remove(ctx, c.Name)).State)
	assert.Equal(t, realengine.Gone, w.daemon.State(t, c.ID))

	w.is(primitives.Unchanged)(client.Remove(ctx, c.Name))
	w.is(primitives.Unchanged)(client.Stop(ctx, c.Name))
	_, err = client.Start(ctx, c.Name)
	require.ErrorIs(t, err, primitives.ErrNotFound)
	_, err = client.Inspect(ctx, c.Name)
	require.ErrorIs(t, err, primitives.ErrNotFound)
}

func (contract) StopKillsAfterTheGrace(t *testing.T, w *world) {
	client, c := w.client(setup{}), w.run("a", `{"Cmd":["/probe","stubborn"]}`)
	w.awaitLog(client, c.Name, "ready\n")
	w.is(primitives.Done)(client.Stop(t.Context(), c.Name, primitives.Grace(time.Second)))
	stopped, err := client.Inspect(t.Context(), c.Name)
	require.NoError(t, err)
	assert.Equal(t, []any{primitives.Exited, 137}, []any{stopped.State, stopped.ExitCode})
}

func (contract) ForceRemovesARunningContainer(t *testing.T, w *world) {
	c := w.run("a", "")
	w.is(primitives.Done)(w.client(setup{}).Remove(t.Context(), c.Name, primitives.Force()))
	assert.Equal(t, realengine.Gone, w.daemon.State(t, c.ID))
}

func (contract) ADenialChangesNothing(t *testing.T, w *world) {
	client := w.client(setup{caveats: []string{`container.labels["team"] == "blue"`}})
	blue, red := w.run("blue", `{"Labels":{"team":"blue"}}`), w.run("red", `{"Labels":{"team":"red"}}`)
	_, err := client.Stop(t.Context(), red.Name)
	require.ErrorIs(t, err, enforce.ErrDenied)
	assert.Equal(t, "running", w.daemon.State(t, red.ID))
	w.is(primitives.Done)(client.Stop(t.Context(), blue.Name))
}

// awaitLog waits until a container has written exactly this on its standard output.
func (w *world) awaitLog(client *primitives.Client, container, want string) {
	w.t.Helper()
	require.EventuallyWithT(w.t, func(t *assert.CollectT) {
		out, err := client.Logs(w.t.Context(), container)
		require.NoError(t, err)
		assert.Equal(t, want, string(out.Stdout))
	}, patience, poll)
}
