package primitives_test

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/testing/forge"
	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

func nameOf(c primitives.Container) string { return c.Name }

func TestListShowsOnlyWhatTheTokenMaySee(t *testing.T) {
	t.Parallel()
	d := onDocker(t, realtest.Local(t))
	blue, red := d.run(`{"Labels":{"team":"blue"}}`), d.create(`{"Labels":{"team":"red"}}`)
	d.engine.Create(t, "other-"+d.prefix, `{"Labels":{"team":"blue"}}`)
	list := func(client *primitives.Client, opts ...primitives.Option) []string {
		found, err := client.List(t.Context(), opts...)
		require.NoError(t, err)
		return each(found, nameOf)
	}
	labelled := d.grant()
	labelled.Labels = map[string]string{"team": "blue"}
	wanted := map[string]string{"team": "red"}
	onlyRed := primitives.Labels(wanted)
	wanted["team"] = "blue"

	assert.Equal(t, []string{red.Name, blue.Name}, list(d.client()))
	assert.Equal(t, []string{blue.Name}, list(d.clientOf(d.mint(labelled))))
	assert.Equal(t, []string{blue.Name}, list(d.client(`container.state == "running"`)))
	assert.Equal(t, []string{red.Name}, list(d.client(), onlyRed))
	assert.Empty(t, list(d.clientOf(d.mint(labelled)), onlyRed))
}

func TestReadThatFailsIsNeverEmptyOrUnknown(t *testing.T) {
	t.Parallel()
	m := inMemory(t)
	ctx, client := t.Context(), m.client()
	for op, read := range map[primitivestest.Op]func() error{
		primitivestest.OpList:   func() error { _, err := client.List(ctx); return err },
		primitivestest.OpLogs:   func() error { _, err := client.Logs(ctx, m.c); return err },
		primitivestest.OpStats:  func() error { _, err := client.Stats(ctx, m.c); return err },
		primitivestest.OpEvents: func() error { return client.Events(ctx, func(primitives.Event) error { return nil }) },
	} {
		m.engine.Fail(op, http.StatusBadGateway, "trouble")
		require.ErrorContains(t, read(), "failed: "+string(op))
	}
}

func TestInspectShowsNoEnvironmentOrCommandLine(t *testing.T) {
	t.Parallel()
	d := onDocker(t, realtest.Local(t))
	secret := forge.JSON(marker)
	c := d.run(`{"Env":[` + forge.JSON("PASSWORD="+marker) + `],"Cmd":["/probe","sleep","1h",` + secret + `],"Labels":{"team":"blue"},
		"Healthcheck":{"Test":["CMD","/probe","echo",` + secret + `]}}`)
	found, err := d.client().Inspect(t.Context(), c.Name)
	require.NoError(t, err)
	assert.Equal(t, []any{c.ID, c.Name, d.engine.Image(t), "blue", primitives.Running}, []any{found.ID, found.Name, found.Image, found.Labels["team"], found.State})
	assert.WithinRange(t, found.Started, found.Created, time.Now())
	listed, err := d.client().List(t.Context())
	require.NoError(t, err)
	require.Len(t, listed, 1)
	assertNoMarker(t, found, listed, d.audited())
}

func TestLogs(t *testing.T) {
	slow(t)
	d := onDocker(t, realtest.Local(t))
	ctx, client := t.Context(), d.client()
	read := func(name string, opts ...primitives.Option) primitives.Output {
		out, err := client.Logs(ctx, name, opts...)
		require.NoError(t, err)
		return out
	}
	// Following ends when the container does.
	plain := d.run("{" + command("stderr err --then lines 3 200ms") + "}").Name
	out := read(plain, primitives.Follow())
	assert.Equal(t, []string{"line 1\nline 2\nline 3\n", "err\n"}, []string{string(out.Stdout), string(out.Stderr)})
	assert.Equal(t, []string{"line 3"}, read(plain, primitives.Tail(1)).Lines())
	assert.Empty(t, read(plain, primitives.Tail(0)))
	assert.Equal(t, out, read(plain, primitives.Since(time.Now().Add(-time.Hour))))
	assert.Empty(t, read(plain, primitives.Since(time.Now())))

	out = read(d.run(`{"Tty":true,`+command("stderr err --then lines 1")+"}").Name, primitives.Follow())
	assert.Equal(t, primitives.Output{Stdout: []byte("err\r\nline 1\r\n")}, out)
}

func TestLogsAreCappedExceptForAWriter(t *testing.T) {
	t.Parallel()
	m := inMemory(t)
	line := strings.Repeat("x", 1023)
	for range 1100 {
		m.engine.Log(m.c, primitivestest.LogLine{Text: line})
	}
	var live strings.Builder
	out, err := m.client().Logs(t.Context(), m.c, primitives.Stdout(&live))
	require.NoError(t, err)
	assert.Equal(t, []int{1 << 20, 1100 << 10}, []int{len(out.Stdout), live.Len()})
	assert.Equal(t, primitives.Gap{At: 1 << 19, Dropped: 76 << 10}, out.StdoutGap)
}

func TestFollowedLogsEndWithTheTokenOrTheContext(t *testing.T) {
	t.Parallel()
	m := inMemory(t)
	m.engine.Log(m.c, primitivestest.LogLine{Text: "before"})
	ctx, cancel := context.WithCancel(t.Context())
	_, err := m.client().Logs(ctx, m.c, primitives.Follow(), onOutput(cancel))
	require.ErrorIs(t, err, context.Canceled)

	out, err := m.client().Logs(t.Context(), m.c, primitives.Follow(), onOutput(func() {
		m.expire()
		m.engine.Log(m.c, primitivestest.LogLine{Text: "after"})
	}))
	requireDenied(t, err, enforce.CodeExpired)
	assert.Equal(t, []string{"before"}, out.Lines())
}

func TestStats(t *testing.T) {
	t.Parallel()
	m := inMemory(t)
	busy := m.c + "-busy"
	m.engine.Add(primitivestest.Container{Name: busy, Usage: primitivestest.Usage{CPUPercent: 150, MemoryBytes: 25 << 20, MemoryLimit: 100 << 20, Pids: 7}})
	stats, err := m.client().Stats(t.Context(), busy)
	require.NoError(t, err)
	assert.InDelta(t, 150, stats.CPUPercent, 0.01)
	assert.Equal(t, []any{25.0, uint64(25 << 20), uint64(7)}, []any{stats.MemoryPercent, stats.MemoryBytes, stats.Pids})

	m.engine.Before(primitivestest.OpStats, func(primitivestest.Request) { m.engine.Exit(busy, 0) })
	for range 2 { // it stops during the first
		_, err = m.client().Stats(t.Context(), busy)
		require.ErrorIs(t, err, primitives.ErrNotRunning)
	}
}

func TestStatsOfARealContainer(t *testing.T) {
	slow(t)
	d := onDocker(t, realtest.Local(t))
	stats, err := d.client().Stats(t.Context(), d.run(`{"HostConfig":{"Memory":67108864}}`).Name)
	require.NoError(t, err)
	assert.EqualValues(t, 64<<20, stats.MemoryLimit)
	assert.Positive(t, stats.MemoryBytes)
	assert.Positive(t, stats.Pids)
}

func TestOffersListWhatTheTokenMayDo(t *testing.T) {
	t.Parallel()
	m := inMemory(t)
	g := m.grant(capability.Stop, capability.Remove, capability.Exec)
	g.Commands = []string{"site", "drop"}
	offers, err := m.clientOf(m.mint(g, `verb != "remove"`)).Offers(t.Context())
	require.NoError(t, err)
	byName := map[string]primitives.Offer{}
	for _, offer := range offers {
		byName[string(offer.Verb)+" "+offer.Name] = offer
	}
	require.Len(t, byName, 3, byName)
	assert.Equal(t, primitives.Offer{Verb: capability.Stop, Effect: capability.Write}, byName["stop "])
	assert.Equal(t, []any{capability.Destructive, true}, []any{byName["exec drop"].Effect, byName["exec drop"].Confirm})
	assert.Contains(t, string(byName["exec site"].Schema), `"enum":["crm.example.com"]`)
	assert.Empty(t, m.requests())

	offers, err = inMemory(t, func(c *primitives.Config) { c.Catalog = nil }).client().Offers(t.Context())
	require.NoError(t, err)
	assert.Len(t, offers, 11, "the verbs that need no catalog")
}
