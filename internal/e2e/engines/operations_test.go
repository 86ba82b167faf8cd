package engines_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/primitives"
)

const operations = `
profiles: {plain: {image: $IMAGE}}
commands:
  mark-and-fail: {argv: [/probe, write, /tmp/mark, ran, --then, exit, "3"], effect: write}
  unmark: {argv: [/probe, write, /tmp/mark, cleared], effect: write}
  read: {argv: [/probe, read, /tmp/mark], effect: read}
  hang: {argv: [/probe, echo, up, --then, sleep, 1h], effect: write}
`

func (contract) AFailedWriteRunsOnceUnderOneID(t *testing.T, w *world) {
	for ending, shim := range map[string]bool{"plain": false, "shim": true} {
		client, c := w.client(setup{catalog: operations, shim: shim}), w.run(ending, "")
		for attempt, mark := range []string{"ran", "cleared"} {
			res, err := client.Exec(t.Context(), c.Name, "mark-and-fail", nil, primitives.OperationID("once"))
			require.Error(t, err)
			assert.Equal(t, []any{primitives.Failed, 3, attempt > 0}, []any{res.Outcome, res.ExitCode, res.Replayed}, ending)
			assert.Equal(t, mark, w.output(client, c.Name, "read"), ending)
			w.output(client, c.Name, "unmark")
		}
	}
}

func (contract) ARepeatedRemoveSparesTheNextOfThatName(t *testing.T, w *world) {
	ctx, client, name := t.Context(), w.client(setup{catalog: operations}), w.name("a")
	first := w.is(primitives.Done)(client.Create(ctx, name, "plain", nil, primitives.OperationID("create")))
	assert.Equal(t, first.ID, w.is(primitives.Done)(client.Create(ctx, name, "plain", nil, primitives.OperationID("create"))).ID)
	w.is(primitives.Done)(client.Remove(ctx, name, primitives.OperationID("remove")))

	second := w.daemon.CreateNamed(t, name, "")
	assert.Equal(t, first.ID, w.is(primitives.Done)(client.Remove(ctx, name, primitives.OperationID("remove"))).ID)
	assert.True(t, w.exists("/containers/"+second.ID+"/json"))
}

func (contract) ALaunchedCommandIsReadAndCancelled(t *testing.T, w *world) {
	ctx, client, c := t.Context(), w.client(setup{catalog: operations, shim: true}), w.run("a", "")
	id, err := client.Launch(ctx, c.Name, "hang", nil)
	require.NoError(t, err)
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		progress, err := client.ReadOutput(ctx, id, primitives.Cursor{})
		require.NoError(t, err)
		assert.Equal(t, []any{true, "up\n"}, []any{progress.Running, string(progress.Stdout)})
	}, patience, poll)
	op, err := client.Cancel(ctx, id)
	require.NoError(t, err)
	assert.Equal(t, primitives.Cancelled, op.Result.Outcome)
}
