package engines_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/testing/realengine"
	"github.com/capdock/capdock/primitives"
)

// fails returns a check that a call failed for a cause.
func (w *world) fails(cause error) func(primitives.Result, error) {
	return func(res primitives.Result, err error) {
		w.t.Helper()
		require.ErrorIs(w.t, err, cause)
		require.Equal(w.t, primitives.Failed, res.Outcome, err)
	}
}

func (w *world) exitOf(client *primitives.Client, container string, opts ...primitives.Option) int {
	w.t.Helper()
	ctx, cancel := context.WithTimeout(w.t.Context(), patience)
	defer cancel()
	code, err := client.WaitExit(ctx, container, opts...)
	require.NoError(w.t, err)
	return code
}

func (contract) KillSendsItsSignal(t *testing.T, w *world) {
	ctx, client, c := t.Context(), w.client(setup{}), w.run("a", `{"Cmd":["/probe","stubborn"]}`)
	w.awaitLog(client, c.Name, "ready\n")
	for _, ignored := range []primitives.Signal{primitives.SIGTERM, primitives.SIGWINCH, "RTMIN+3", "RTMAX"} {
		assert.Equal(t, primitives.Running, w.is(primitives.Done)(client.Kill(ctx, c.Name, ignored)).State, ignored)
	}
	w.fails(enforce.ErrDenied)(w.client(setup{caveats: []string{`signal == "HUP"`}}).Kill(ctx, c.Name, primitives.SIGKILL))
	assert.Equal(t, "running", w.daemon.State(t, c.ID))

	// Go's runtime answers QUIT with exit code 2.
	assert.Equal(t, 2, w.exitOf(client, c.Name, primitives.OnWaiting(func() { w.is(primitives.Done)(client.Kill(ctx, c.Name, primitives.SIGQUIT)) })))
	w.fails(primitives.ErrNotRunning)(client.Kill(ctx, c.Name, primitives.SIGKILL))

	w.is(primitives.Done)(client.Start(ctx, c.Name))
	killed := w.is(primitives.Done)(client.Kill(ctx, c.Name, primitives.SIGKILL))
	assert.Equal(t, []any{primitives.Exited, 137}, []any{killed.State, killed.ExitCode})
}

func (contract) PauseOutcomesAreTrue(t *testing.T, w *world) {
	ctx, client, c := t.Context(), w.client(setup{}), w.daemon.CreateNamed(t, w.name("a"), "")
	w.fails(primitives.ErrNotRunning)(client.Pause(ctx, c.Name))
	w.fails(primitives.ErrNotRunning)(client.Unpause(ctx, c.Name))
	w.is(primitives.Done)(client.Start(ctx, c.Name))
	w.is(primitives.Unchanged)(client.Unpause(ctx, c.Name))

	for _, step := range []struct {
		call func(context.Context, string, ...primitives.Option) (primitives.Result, error)
		want primitives.State
	}{{client.Pause, primitives.Paused}, {client.Unpause, primitives.Running}} {
		var callers sync.WaitGroup
		outcomes := make([]string, 3)
		for i := range outcomes {
			callers.Go(func() {
				res, err := step.call(ctx, c.Name)
				outcomes[i] = fmt.Sprint(res.Outcome, " ", res.Container.State, " ", err)
			})
		}
		callers.Wait()
		ending := " " + string(step.want) + " <nil>"
		assert.ElementsMatch(t, []string{"done" + ending, "unchanged" + ending, "unchanged" + ending}, outcomes)
		assert.Equal(t, string(step.want), w.daemon.State(t, c.ID))
	}
}

func (contract) PausedContainerIsEndedOnlyOnPurpose(t *testing.T, w *world) {
	ctx, client, c := t.Context(), w.client(setup{}), w.run("a", "")
	pause := func() {
		t.Helper()
		_, err := client.Start(ctx, c.Name)
		require.NoError(t, err)
		w.is(primitives.Done)(client.Pause(ctx, c.Name))
	}
	pause()
	w.fails(primitives.ErrPaused)(client.Start(ctx, c.Name))
	w.fails(primitives.ErrPaused)(client.Kill(ctx, c.Name, primitives.SIGWINCH))
	w.fails(primitives.ErrEngineRefused)(client.Remove(ctx, c.Name))
	stats, err := client.Stats(ctx, c.Name)
	require.NoError(t, err)
	assert.NotZero(t, stats.MemoryBytes)
	_, err = client.Logs(ctx, c.Name)
	require.NoError(t, err)
	assert.Equal(t, "paused", w.daemon.State(t, c.ID))

	assert.Equal(t, primitives.Exited, w.is(primitives.Done)(client.Stop(ctx, c.Name)).State)
	assert.Equal(t, "exited", w.daemon.State(t, c.ID))
	pause()
	assert.Equal(t, primitives.Running, w.is(primitives.Done)(client.Restart(ctx, c.Name)).State)
	assert.Equal(t, "running", w.daemon.State(t, c.ID))
	pause()
	assert.Equal(t, primitives.Exited, w.is(primitives.Done)(client.Kill(ctx, c.Name, primitives.SIGKILL)).State)
	assert.Equal(t, "exited", w.daemon.State(t, c.ID))
	pause()
	w.is(primitives.Done)(client.Remove(ctx, c.Name, primitives.Force()))
	assert.Equal(t, realengine.Gone, w.daemon.State(t, c.ID))
}

func (contract) PausedContainerTakesNoCommandOrFile(t *testing.T, w *world) {
	const catalog = `
profiles: {box: {image: $IMAGE}}
roots: {tmp: {path: /tmp}}
commands:
  mark: {argv: [/probe, write, /tmp/mark, x], effect: write}
  hang: {argv: [/probe, echo, ready, --then, sleep], effect: write}
`
	ctx, client, plain := t.Context(), w.client(setup{catalog: catalog, shim: true}), w.client(setup{catalog: catalog})
	box := w.launch(client, "a", "box")

	// Nothing can end a command that is frozen, so nobody may say that it has ended.
	hanging, cancel := context.WithCancel(ctx)
	defer cancel()
	res, err := client.Exec(hanging, box, "hang", nil, primitives.Stdout(onFirstWrite(func() {
		_, err := client.Pause(ctx, box)
		assert.NoError(t, err)
		cancel()
	})))
	assert.Equal(t, primitives.Unknown, res.Outcome, err)

	for _, caller := range []*primitives.Client{client, plain} {
		res, err := caller.Exec(ctx, box, "mark", nil)
		w.fails(primitives.ErrPaused)(res.Result, err)
	}
	written, err := client.WriteFile(ctx, box, "tmp", "mark", []byte("x"))
	w.fails(primitives.ErrPaused)(written.Result, err)
	_, err = client.ReadFile(ctx, box, "tmp", "mark")
	require.ErrorIs(t, err, primitives.ErrPaused)

	w.is(primitives.Done)(client.Unpause(ctx, box))
	_, err = client.ReadFile(ctx, box, "tmp", "mark")
	require.ErrorIs(t, err, primitives.ErrNoFile, "nothing was queued")
	w.output(client, box, "mark")
	_, err = client.ReadFile(ctx, box, "tmp", "mark")
	require.NoError(t, err)
}

type hookWriter struct{ hook func() }

func onFirstWrite(hook func()) hookWriter { return hookWriter{sync.OnceFunc(hook)} }

func (h hookWriter) Write(p []byte) (int, error) {
	h.hook()
	return len(p), nil
}

func (contract) WaitsForHealthOutlastAPauseAndFailures(t *testing.T, w *world) {
	client := w.client(setup{catalog: `
profiles:
  slow: {image: $IMAGE, healthcheck: {argv: [/probe, read, /tmp/ready], interval: 1s, retries: 1}}
commands:
  finish: {argv: [/probe, write, /tmp/ready, x], effect: write}
`})
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	defer cancel()
	w.fails(primitives.ErrNoHealthCheck)(client.Start(ctx, w.run("plain", "").Name, primitives.WaitThroughUnhealthy()))

	slow := w.launch(client, "slow", "slow")
	w.fails(primitives.ErrUnhealthy)(client.Start(ctx, slow, primitives.WaitHealthy()))
	w.output(client, slow, "finish")
	assert.Equal(t, primitives.Healthy, w.is(primitives.Unchanged)(client.Start(ctx, slow, primitives.WaitThroughUnhealthy())).Health)
	w.is(primitives.Done)(client.Pause(ctx, slow))
	assert.Equal(t, primitives.Healthy, w.is(primitives.Done)(client.Unpause(ctx, slow, primitives.WaitHealthy())).Health)
}

func (contract) WaitExitGivesTheCodeOfEachRun(t *testing.T, w *world) {
	ctx, client := t.Context(), w.client(setup{})
	start := func(name string) primitives.Option {
		return primitives.OnWaiting(func() { w.is(primitives.Done)(client.Start(ctx, name)) })
	}
	job := w.daemon.CreateNamed(t, w.name("job"), `{"Cmd":["/probe","sleep","300ms","--then","exit","7"]}`)
	assert.Equal(t, 7, w.exitOf(client, job.Name, start(job.Name)))
	assert.Equal(t, 7, w.exitOf(client, job.Name), "it has stopped")
	assert.Equal(t, 7, w.exitOf(client, job.Name, primitives.NextExit(), start(job.Name)))
	runs, err := client.Inspect(ctx, job.Name)
	require.NoError(t, err)
	assert.Equal(t, primitives.Exited, runs.State)

	brief := w.daemon.CreateNamed(t, w.name("brief"), `{"Cmd":["/probe","exit","3"],"HostConfig":{"AutoRemove":true}}`)
	assert.Equal(t, 3, w.exitOf(client, brief.Name, primitives.WaitRemoved(), start(brief.Name)))
	assert.Equal(t, realengine.Gone, w.daemon.State(t, brief.ID))

	served := w.run("served", `{"HostConfig":{"AutoRemove":true}}`)
	assert.Equal(t, 137, w.exitOf(client, served.Name, primitives.OnWaiting(func() { w.is(primitives.Done)(client.Kill(ctx, served.Name, primitives.SIGKILL)) })))

	unused := w.daemon.CreateNamed(t, w.name("unused"), "")
	_, err = client.WaitExit(ctx, unused.Name, primitives.OnWaiting(func() { w.is(primitives.Done)(client.Remove(ctx, unused.Name)) }))
	require.ErrorIs(t, err, primitives.ErrNotFound)
}
