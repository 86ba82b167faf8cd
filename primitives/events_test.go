package primitives_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

// A watch is a call of Events in the background, from the moment at which it was made.
type watch struct {
	t      *testing.T
	events chan primitives.Event
	ended  chan error
}

func watchEvents(t *testing.T, client *primitives.Client) watch {
	w, since := watch{t, make(chan primitives.Event, 100), make(chan error, 1)}, primitives.Since(time.Now())
	go func() {
		w.ended <- client.Events(t.Context(), func(e primitives.Event) error { w.events <- e; return nil }, since)
	}()
	return w
}

// expect requires exactly these events next, each an action and a name, and returns the last.
func (w watch) expect(want ...string) (e primitives.Event) {
	w.t.Helper()
	for _, next := range want {
		e = receive(w.t, w.events)
		require.Equal(w.t, next, string(e.Action)+" "+e.Container.Name)
	}
	return e
}

func TestEventsShowOnlyTheLifeOfVisibleContainers(t *testing.T) {
	t.Parallel()
	d := onDocker(t, realtest.Local(t))
	ctx, client := t.Context(), d.client()
	// No event holds a container's age, and by its last one it cannot be inspected.
	w := watchEvents(t, d.client(`container.labels["team"] == "blue"`, `now - container.created < duration("1h")`))
	d.run(`{"Labels":{"team":"red"}}`)
	d.engine.Run(t, "other-"+d.prefix, `{"Labels":{"team":"blue"}}`)
	c := d.run(`{"Labels":{"team":"blue"}}`)
	w.expect("create "+c.Name, "start "+c.Name)

	_, err := client.Exec(ctx, c.Name, "ok", nil)
	require.NoError(t, err)
	_, err = client.Remove(ctx, c.Name, primitives.Force())
	require.NoError(t, err)
	died := w.expect("kill "+c.Name, "die "+c.Name)
	assert.Equal(t, []any{c.ID, 137, "blue"}, []any{died.Container.ID, died.Container.ExitCode, died.Container.Labels["team"]})
	assert.NotContains(t, died.Container.Labels, "exitCode")
	if e := receive(t, w.events); e.Action != primitives.ActionDestroy { // some engines put a stop between
		w.expect("destroy " + c.Name)
	}
}

func TestEventsReconnectWithNoLossOrRepeat(t *testing.T) {
	t.Parallel()
	m := inMemory(t)
	w := watchEvents(t, m.client(`container.created < now`))
	m.engine.SetHealth(m.c, "unhealthy")
	assert.Equal(t, primitives.Unhealthy, w.expect("health_status "+m.c).Container.Health)

	m.engine.SetReachable(false)
	m.engine.Exit(m.c, 3)
	m.engine.Remove(m.c)
	m.engine.SetReachable(true)
	w.expect("reconnected ", "die "+m.c, "destroy "+m.c)

	m.engine.Add(primitivestest.Container{Name: "hidden"})
	m.engine.Rename("hidden", "still-hidden")
	m.engine.Rename("still-hidden", m.c)
	w.expect("rename " + m.c)
}

func TestEventsSurviveADaemonRestart(t *testing.T) {
	slow(t)
	daemon := realtest.Private(t)
	d := onDocker(t, daemon.Engine)
	w := watchEvents(t, d.client())
	w.expect("create " + d.create("").Name)
	daemon.Restart(t)
	w.expect("reconnected ", "create "+d.create("").Name)
}

func TestEventsEndWithTheToken(t *testing.T) {
	t.Parallel()
	for _, code := range []enforce.Code{enforce.CodeExpired, enforce.CodeRevoked} {
		for _, idle := range []bool{true, false} {
			m := inMemory(t)
			token := m.mint(m.grant())
			w := watchEvents(t, m.clientOf(token))
			m.engine.SetHealth(m.c, "healthy")
			w.expect("health_status " + m.c)
			if code == enforce.CodeExpired {
				m.expire()
			} else {
				require.NoError(t, m.enforcer.Revoke(t.Context(), token.ID()))
			}
			if !idle {
				m.engine.Exit(m.c, 0)
			}
			requireDenied(t, receive(t, w.ended), code)
			assert.Empty(t, w.events)
		}
	}
}

func TestEventsEndWithTheirHandlerOrContext(t *testing.T) {
	t.Parallel()
	m := inMemory(t)
	since, enough := primitives.Since(time.Now()), errors.New("enough")
	m.engine.Exit(m.c, 0)
	require.ErrorIs(t, m.client().Events(t.Context(), func(primitives.Event) error { return enough }, since), enough)

	ctx, cancel := context.WithCancel(t.Context())
	require.ErrorIs(t, m.client().Events(ctx, func(primitives.Event) error { cancel(); return nil }, since), context.Canceled)

	m.engine.SetReachable(false)
	require.Error(t, m.client().Events(t.Context(), func(primitives.Event) error { return nil }), "it retries only once it has connected")
}
