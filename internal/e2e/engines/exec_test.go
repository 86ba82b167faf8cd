package engines_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/primitives"
)

const commands = `
commands:
  greet: {argv: [/probe, echo, out, --then, stderr, err], effect: read}
  fail: {argv: [/probe, exit, "3", oops], effect: write}
  exit-126: {argv: [/probe, exit, "126"], effect: write}
  exit-127: {argv: [/probe, exit, "127"], effect: write}
  cat: {argv: [/probe, cat], effect: read, stdin_data: true, output: raw}
  who: {argv: [/probe, id, --then, pwd, --then, env, COLOUR], effect: read, user: app, dir: /work, env: {COLOUR: blue}}
  no-program: {argv: [/missing], effect: write}
  no-folder: {argv: [/probe, "true"], effect: write, dir: /missing}
  no-user: {argv: [/probe, "true"], effect: write, user: missing}
  no-group: {argv: [/probe, "true"], effect: write, user: "app:missing"}
  hang: {argv: [/probe, sleep, 1h], effect: write, timeout: 1s}
  ps: {argv: [/probe, ps], effect: read}
`

func (contract) ExecWithoutTheShim(t *testing.T, w *world) {
	client, c := w.client(setup{catalog: commands}), w.run("a", "")
	checkExec(t, w, client, c.Name, false)

	res, err := client.Exec(t.Context(), c.Name, "hang", nil)
	require.Error(t, err)
	assert.Equal(t, []any{primitives.Unknown, false}, []any{res.Outcome, res.RetrySafe})
}

func (contract) ExecWithTheShim(t *testing.T, w *world) {
	client, c := w.client(setup{catalog: commands, shim: true}), w.run("a", "")
	checkExec(t, w, client, c.Name, true)

	res, err := client.Exec(t.Context(), c.Name, "hang", nil)
	require.Error(t, err)
	assert.Equal(t, primitives.TimedOut, res.Outcome)
	processes := w.output(client, c.Name, "ps")
	assert.Contains(t, processes, "/probe sleep")
	assert.NotContains(t, processes, "sleep 1h")
}

func checkExec(t *testing.T, w *world, client *primitives.Client, container string, supervised bool) {
	ctx := t.Context()
	res, err := client.Exec(ctx, container, "greet", nil)
	require.NoError(t, err)
	assert.Equal(t, []any{primitives.Done, 0, "out\n", "err\n", supervised},
		[]any{res.Outcome, res.ExitCode, string(res.Stdout), string(res.Stderr), res.Supervised})
	assert.Equal(t, "uid=1000 gid=1000\n/work\nblue", w.output(client, container, "who"))

	var echoed bytes.Buffer
	data := strings.Repeat("\x00\xff binary\r\n", 30_000)
	w.output(client, container, "cat", primitives.Stdin(strings.NewReader(data)), primitives.Stdout(&echoed))
	assert.True(t, data == echoed.String(), "%d bytes went in, and %d came back", len(data), echoed.Len())

	// Engines give 126 and 127 for what they cannot start, and so may a program that ran.
	for command, code := range map[string]int{"fail": 3, "exit-126": 126, "exit-127": 127} {
		res, err := client.Exec(ctx, container, command, nil)
		require.Error(t, err, command)
		assert.NotErrorIs(t, err, primitives.ErrNotStarted, command)
		assert.Equal(t, []any{primitives.Failed, code, false}, []any{res.Outcome, res.ExitCode, res.RetrySafe}, command)
	}
	for _, command := range []string{"no-program", "no-folder", "no-user", "no-group"} {
		res, err := client.Exec(ctx, container, command, nil)
		assert.ErrorIs(t, err, primitives.ErrNotStarted, command)
		assert.Equal(t, []any{primitives.Failed, -1, true}, []any{res.Outcome, res.ExitCode, res.RetrySafe}, command)
	}
}

func (contract) ExecNeedsARunningContainer(t *testing.T, w *world) {
	ctx, client := t.Context(), w.client(setup{catalog: commands + "profiles: {box: {image: $IMAGE}}\n"})
	created := w.is(primitives.Done)(client.Create(ctx, w.name("created"), "box", nil))
	stopped := w.is(primitives.Done)(client.Stop(ctx, w.run("stopped", "").Name))
	for _, c := range []primitives.Container{created, stopped} {
		res, err := client.Exec(ctx, c.Name, "greet", nil)
		require.ErrorIs(t, err, primitives.ErrNotRunning)
		assert.Equal(t, primitives.Failed, res.Outcome)
	}
}
