package engines_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/primitives"
)

func (contract) ListAndInspectAgree(t *testing.T, w *world) {
	ctx, client := t.Context(), w.client(setup{})
	up := w.run("up", `{"Labels":{"team":"blue"}}`)
	down := w.daemon.CreateNamed(t, w.name("down"), `{"Labels":{"team":"red"}}`)
	w.daemon.Create(t, "outside", `{"Labels":{"team":"blue"}}`)

	listed, err := client.List(ctx)
	require.NoError(t, err)
	states := map[string]primitives.State{}
	for _, c := range listed {
		states[c.ID] = c.State
		full, err := client.Inspect(ctx, c.Name)
		require.NoError(t, err)
		assert.Equal(t, []any{full.ID, full.Image, full.ImageID, full.Labels, full.State}, []any{c.ID, c.Image, c.ImageID, c.Labels, c.State})
		assert.WithinDuration(t, full.Created, c.Created, time.Second)
	}
	assert.Equal(t, map[string]primitives.State{up.ID: primitives.Running, down.ID: primitives.Created}, states)

	listed, err = client.List(ctx, primitives.Labels(map[string]string{"team": "blue"}))
	require.NoError(t, err)
	require.Len(t, listed, 1)
	assert.Equal(t, up.ID, listed[0].ID)
}

// The reader is steady and too slow. Once the container has exited, Podman sends such a reader only some of the lines.
func (contract) FollowedLogsHaveNoGaps(t *testing.T, w *world) {
	const lines = 60_000
	c, count := w.run("a", fmt.Sprintf(`{"Cmd":["/probe","lines","%d","--then","sleep","1s"]}`, lines)), 0
	_, err := w.client(setup{}).Logs(t.Context(), c.Name, primitives.Follow(), primitives.OnLine(func(line primitives.LogLine) error {
		if count++; line.Text != fmt.Sprintln("line", count) {
			return fmt.Errorf("line %d is %q", count, line.Text)
		}
		if count%20 == 0 {
			time.Sleep(time.Millisecond)
		}
		return nil
	}))
	require.NoError(t, err)
	assert.Equal(t, lines, count)
}

// The reader is slow, so that the container exits while the daemon is still sending what it had at first.
func (contract) FollowedLogsReachTheirEnd(t *testing.T, w *world) {
	const lines = 60_000
	c := w.run("a", fmt.Sprintf(`{"Cmd":["/probe","lines","%d","--then","sleep","1s","--then","stderr","end"]}`, lines))
	client, count := w.client(setup{}), 0
	require.Eventually(t, func() bool {
		out, err := client.Logs(t.Context(), c.Name, primitives.Tail(1))
		return err == nil && len(out.Stdout)+len(out.Stderr) > 0
	}, time.Minute, 10*time.Millisecond)
	out, err := client.Logs(t.Context(), c.Name, primitives.Follow(), primitives.OnLine(func(primitives.LogLine) error {
		if count++; count == 1 {
			time.Sleep(3 * time.Second)
		}
		return nil
	}))
	require.NoError(t, err)
	assert.Equal(t, lines+1, count)
	assert.Equal(t, "end\n", string(out.Stderr))

	again, err := client.Logs(t.Context(), c.Name, primitives.Follow())
	require.NoError(t, err)
	assert.True(t, assert.ObjectsAreEqual(out, again), "following a container that has exited gave %d bytes, and not %d", len(again.Stdout), len(out.Stdout))
}

// docker-py's run follows the logs, waits, removes the container, and only then reads.
func (contract) FollowedLogsOutlastARemoval(t *testing.T, w *world) {
	const lines = 60_000
	var exitsLate string // this container exits after a removal has looked at it
	ctx, client := t.Context(), w.client(setup{audit: func(ctx context.Context, r enforce.Record) error {
		if r.Event != enforce.EventAllowed || r.Verb != capability.Remove || r.ContainerName != exitsLate {
			return nil
		}
		return w.daemon.Call(ctx, "POST", "/containers/"+exitsLate+"/stop?t=0", "", nil)
	}})
	// follow reads one line, then removes the container once it has written all, and then reads on.
	follow := func(name, lasts string, remove func(name string) error) (count int, err error) {
		c := w.run(name, fmt.Sprintf(`{"Cmd":["/probe","lines","%d","--then","sleep","2s","--then","stderr","end","--then","sleep",%q]}`, lines, lasts))
		last := func() primitives.Output {
			out, _ := client.Logs(ctx, c.Name, primitives.Tail(1))
			return out
		}
		require.Eventually(t, func() bool { return len(last().Stdout)+len(last().Stderr) > 0 }, time.Minute, 10*time.Millisecond)
		_, err = client.Logs(ctx, c.Name, primitives.Follow(), primitives.OnLine(func(line primitives.LogLine) error {
			if count++; !line.Stderr {
				require.Equal(t, fmt.Sprintln("line", count), line.Text)
			}
			if count == 1 && lasts == "1h" {
				_, err := client.Remove(ctx, c.Name)
				require.Error(t, err, "a removal that is refused, before the last line")
			}
			if count == 1 {
				require.Eventually(t, func() bool { return len(last().Stderr) > 0 && remove(c.Name) == nil }, time.Minute, 100*time.Millisecond)
			}
			return nil
		}))
		return count, err
	}
	by := func(client *primitives.Client, opts ...primitives.Option) func(string) error {
		return func(name string) error { _, err := client.Remove(ctx, name, opts...); return err }
	}

	count, err := follow("exited", "1ms", by(client))
	assert.Equal(t, []any{lines + 1, nil}, []any{count, err}, "removed after its exit")
	count, err = follow("running", "1h", by(client, primitives.Force()))
	assert.Equal(t, []any{lines + 1, nil}, []any{count, err}, "removed by force")
	count, err = follow("late", "1h", func(name string) error { exitsLate = name; return by(client)(name) })
	assert.Equal(t, []any{lines + 1, nil}, []any{count, err}, "exited during its removal")
	if count, err = follow("other", "1h", by(w.client(setup{}), primitives.Force())); count <= lines {
		require.ErrorContains(t, err, "removed before the end of its logs", "%d lines came after another fleet's removal", count)
	}
}

func (contract) LogsKeepTheStreamsApart(t *testing.T, w *world) {
	ctx, client := t.Context(), w.client(setup{})
	c := w.run("a", `{"Cmd":["/probe","stderr","oops","--then","sleep","100ms","--then","lines","3","200ms"]}`)
	out, err := client.Logs(ctx, c.Name, primitives.Follow())
	require.NoError(t, err)
	assert.Equal(t, []string{"line 1\nline 2\nline 3\n", "oops\n"}, []string{string(out.Stdout), string(out.Stderr)})

	out, err = client.Logs(ctx, c.Name, primitives.Tail(1))
	require.NoError(t, err)
	assert.Equal(t, []string{"line 3\n", ""}, []string{string(out.Stdout), string(out.Stderr)})
	out, err = client.Logs(ctx, c.Name, primitives.Since(time.Now().Add(time.Hour)))
	require.NoError(t, err)
	assert.Zero(t, len(out.Stdout)+len(out.Stderr))
}

func (contract) StatsNeedARunningContainer(t *testing.T, w *world) {
	ctx, client, c := t.Context(), w.client(setup{}), w.run("a", `{"HostConfig":{"Memory":67108864}}`)
	stats, err := client.Stats(ctx, c.Name)
	require.NoError(t, err)
	assert.EqualValues(t, 64<<20, stats.MemoryLimit)
	assert.NotZero(t, stats.MemoryBytes)
	assert.NotZero(t, stats.Pids)

	w.is(primitives.Done)(client.Stop(ctx, c.Name))
	_, err = client.Stats(ctx, c.Name)
	require.ErrorIs(t, err, primitives.ErrNotRunning)
}

func (contract) HealthIsAwaitedAndListed(t *testing.T, w *world) {
	client := w.client(setup{catalog: `
profiles:
  well: {image: $IMAGE, healthcheck: {argv: [/probe, "true"], interval: 1s}}
  ill: {image: $IMAGE, healthcheck: {argv: [/probe, exit, "1"], interval: 1s, retries: 1}}
`})
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	well, ill := w.name("well"), w.name("ill")
	w.is(primitives.Done)(client.Create(ctx, well, "well", nil))
	w.is(primitives.Done)(client.Create(ctx, ill, "ill", nil))
	assert.Equal(t, primitives.Healthy, w.is(primitives.Done)(client.Start(ctx, well, primitives.WaitHealthy())).Health)
	_, err := client.Start(ctx, ill, primitives.WaitHealthy())
	require.ErrorContains(t, err, "its health check fails")

	listed, err := client.List(ctx)
	require.NoError(t, err)
	health := map[string]primitives.Health{}
	for _, c := range listed {
		health[c.Name] = c.Health
	}
	assert.Equal(t, map[string]primitives.Health{well: primitives.Healthy, ill: primitives.Unhealthy}, health)
}

func (contract) EventsTellALifeInOrder(t *testing.T, w *world) {
	ctx, client := t.Context(), w.client(setup{})
	labels := map[string]string{"life": w.prefix}
	next := w.watch(client, primitives.Labels(labels))
	c := w.run("a", `{"Cmd":["/probe","stubborn"],"Labels":{"life":"`+w.prefix+`"}}`)
	expect := func(want primitives.Action) primitives.Container {
		t.Helper()
		event := next()
		for event.Action == primitives.ActionKill { // there is one for each signal, or none
			event = next()
		}
		require.Equal(t, want, event.Action)
		assert.Equal(t, []any{c.ID, c.Name, w.daemon.Image(t), labels},
			[]any{event.Container.ID, event.Container.Name, event.Container.Image, event.Container.Labels}, want)
		return event.Container
	}
	expect(primitives.ActionCreate)
	expect(primitives.ActionStart)
	w.awaitLog(client, c.Name, "ready\n")
	w.is(primitives.Done)(client.Stop(ctx, c.Name, primitives.Grace(time.Second)))
	assert.Equal(t, 137, expect(primitives.ActionDie).ExitCode)
	w.is(primitives.Done)(client.Remove(ctx, c.Name))
	life := []primitives.Action{primitives.ActionCreate, primitives.ActionStart, primitives.ActionDie}
	// Podman logs no stop if its clean-up sees the exit first.
	following, live := next(), next
	for following.Action == primitives.ActionKill {
		following = next()
	}
	next = func() primitives.Event { next = live; return following }
	if following.Action == primitives.ActionStop || !w.exists("/v4.0.0/libpod/_ping") {
		expect(primitives.ActionStop)
		life = append(life, primitives.ActionStop)
	}
	expect(primitives.ActionDestroy)

	// The container cannot be inspected any more, so these have only the events' own attributes to go by.
	next = w.watch(client, primitives.Labels(labels), primitives.SinceAgo(time.Hour))
	for _, action := range append(life, primitives.ActionDestroy) {
		expect(action)
	}
}

// watch follows the events from now until the case ends, and returns a function that waits for the next.
func (w *world) watch(client *primitives.Client, opts ...primitives.Option) (next func() primitives.Event) {
	t, events, ended := w.t, make(chan primitives.Event, 100), make(chan struct{})
	opts = append([]primitives.Option{primitives.Since(time.Now())}, opts...)
	go func() {
		defer close(ended)
		err := client.Events(t.Context(), func(e primitives.Event) error { events <- e; return nil }, opts...)
		assert.True(t, errors.Is(err, context.Canceled), "%v", err)
	}()
	t.Cleanup(func() { <-ended })
	return func() primitives.Event {
		t.Helper()
		select {
		case e := <-events:
			return e
		case <-ended:
		case <-time.After(patience):
		}
		require.FailNow(t, "no event came")
		return primitives.Event{}
	}
}

func (contract) EventsEndAtTheirUntil(t *testing.T, w *world) {
	client, since := w.client(setup{}), time.Now()
	labels := primitives.Labels(map[string]string{"life": w.prefix})
	w.run("a", `{"Labels":{"life":"`+w.prefix+`"}}`)
	until := time.Now().Add(2 * time.Second)
	for _, when := range []string{"to come", "past"} {
		var actions []primitives.Action
		require.NoError(t, client.Events(t.Context(), func(e primitives.Event) error {
			actions = append(actions, e.Action)
			return nil
		}, labels, primitives.Since(since), primitives.Until(until)), when)
		assert.Equal(t, []primitives.Action{primitives.ActionCreate, primitives.ActionStart}, actions, when)
	}
}
