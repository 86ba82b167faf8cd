package primitives_test

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

func TestWaitExitGivesTheCodeWheneverTheExitComes(t *testing.T) {
	t.Parallel()
	for _, autoRemove := range []bool{false, true} {
		for _, when := range []string{"before the daemon watches", "once it does"} {
			m := inMemory(t)
			job, armed := m.c+"-job", 0
			m.engine.Add(primitivestest.Container{Name: job, AutoRemove: autoRemove})
			if when == "before the daemon watches" {
				m.engine.Before(primitivestest.OpWait, func(primitivestest.Request) { m.engine.Exit(job, 7) })
			}
			code, err := m.client().WaitExit(t.Context(), job, primitives.OnWaiting(func() {
				if armed++; when == "once it does" {
					m.engine.Exit(job, 7)
				}
			}))
			require.NoError(t, err, when)
			assert.Equal(t, []int{7, 1}, []int{code, armed}, when)
			assert.Empty(t, m.engine.Changes())
		}
	}
}

func TestWaitExitInventsNoCode(t *testing.T) {
	t.Parallel()
	m := inMemory(t)
	ctx, client := t.Context(), m.client()
	fresh, sly := m.c+"-fresh", m.c+"-sly"
	m.engine.Add(primitivestest.Container{Name: fresh, State: primitives.Created})
	code, err := client.WaitExit(ctx, fresh, primitives.OnWaiting(func() { m.engine.Remove(fresh) }))
	require.ErrorIs(t, err, primitives.ErrNotFound)
	assert.Equal(t, -1, code, "Docker says 0")

	m.engine.Add(primitivestest.Container{Name: sly, AutoRemove: true, Labels: map[string]string{"exitCode": "0"}})
	m.engine.Before(primitivestest.OpWait, func(primitivestest.Request) { m.engine.Exit(sly, 7) })
	require.ErrorContains(t, failureOf(client.WaitExit(ctx, sly)), "no longer knows", "the event says 0")

	code, err = client.WaitExit(ctx, m.c, primitives.OnWaiting(func() { m.engine.SetReachable(false) }))
	require.ErrorContains(t, err, "without an exit code")
	assert.Equal(t, -1, code)
}

func TestWaitsAndStatsEndWithTheTokenOrTheContext(t *testing.T) {
	t.Parallel()
	for name, stream := range map[string]func(context.Context, *primitives.Client, string, func()) error{
		"wait": func(ctx context.Context, c *primitives.Client, container string, begun func()) error {
			return failureOf(c.WaitExit(ctx, container, primitives.OnWaiting(begun)))
		},
		"stats": func(ctx context.Context, c *primitives.Client, container string, begun func()) error {
			return c.WatchStats(ctx, container, func(primitives.Stats) error { begun(); return nil })
		},
	} {
		for _, code := range []enforce.Code{enforce.CodeExpired, enforce.CodeRevoked, ""} {
			t.Run(name+" "+string(code), func(t *testing.T) {
				t.Parallel()
				m := inMemory(t)
				token := m.mint(m.grant())
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				revoke := func() { assert.NoError(t, m.enforcer.Revoke(ctx, token.ID())) }
				end := map[enforce.Code]func(){enforce.CodeExpired: m.expire, enforce.CodeRevoked: revoke, "": cancel}[code]
				if err := stream(ctx, m.clientOf(token), m.c, end); code == "" {
					require.ErrorIs(t, err, context.Canceled)
				} else {
					requireDenied(t, err, code)
				}
			})
		}
	}
}

func TestWatchedStatsEndWithTheContainerOrTheHandler(t *testing.T) {
	t.Parallel()
	m := inMemory(t)
	ctx, client, busy := t.Context(), m.client(), m.c+"-busy"
	m.engine.Add(primitivestest.Container{Name: busy, Usage: primitivestest.Usage{CPUPercent: 150, MemoryBytes: 1 << 20}})
	requireDenied(t, client.WatchStats(ctx, busy, nil), enforce.CodeRequest)
	enough := errors.New("enough")
	require.ErrorIs(t, client.WatchStats(ctx, busy, func(primitives.Stats) error { return enough }), enough)

	var percents []float64
	collect := func(s primitives.Stats) error {
		if percents = append(percents, s.CPUPercent); len(percents) == 2 {
			m.engine.Exit(busy, 0)
		}
		return nil
	}
	require.NoError(t, client.WatchStats(ctx, busy, collect))
	require.ErrorIs(t, client.WatchStats(ctx, busy, collect), primitives.ErrNotRunning)
	assert.InDeltaSlice(t, []float64{150, 150}, percents, 0.01)

	m.engine.Fail(primitivestest.OpStats, http.StatusInternalServerError, "trouble")
	require.ErrorContains(t, client.WatchStats(ctx, m.c, collect), "trouble", "a failure is no stop")
}

func TestPingAsksTheDaemonEachTime(t *testing.T) {
	t.Parallel()
	m := inMemory(t)
	ctx, client := t.Context(), m.clientOf(m.mint(m.grant(capability.List)))
	requireDenied(t, m.clientOf(m.mint(m.grant(capability.Stop))).Ping(ctx), enforce.CodeVerb)
	assert.Empty(t, m.requests())

	require.NoError(t, client.Ping(ctx))
	m.engine.Fail("ping", http.StatusBadGateway, "no daemon behind the proxy")
	require.ErrorIs(t, client.Ping(ctx), primitives.ErrUnreachable)
	m.engine.SetReachable(false)
	require.ErrorIs(t, client.Ping(ctx), primitives.ErrUnreachable)
	m.engine.SetReachable(true)
	require.NoError(t, client.Ping(ctx))
}

func TestAWaitForHealthSaysWhyItEnded(t *testing.T) {
	t.Parallel()
	m := inMemory(t)
	ctx, client := t.Context(), m.client()
	for _, wait := range []primitives.Option{primitives.WaitHealthy(), primitives.WaitThroughUnhealthy()} {
		require.ErrorIs(t, failureOf(client.Start(ctx, m.c, wait)), primitives.ErrNoHealthCheck)
	}
	m.engine.SetHealth(m.c, primitives.Unhealthy)
	require.ErrorIs(t, failureOf(client.Start(ctx, m.c, primitives.WaitHealthy())), primitives.ErrUnhealthy)

	looks := 0
	m.engine.BeforeEach(func(r primitivestest.Request) {
		if r.Op == primitivestest.OpInspect {
			if looks++; looks == 4 {
				m.engine.SetHealth(m.c, primitives.Healthy)
			}
		}
	})
	res, err := client.Start(ctx, m.c, primitives.WaitThroughUnhealthy())
	require.NoError(t, err)
	assert.Equal(t, primitives.Healthy, res.Container.Health)
}

func TestAWaitForHealthEndsIfTheContainerIsPaused(t *testing.T) {
	t.Parallel()
	m := inMemory(t)
	ctx, client := t.Context(), m.client()
	m.engine.SetHealth(m.c, primitives.Unhealthy)
	var looks atomic.Int64
	m.engine.BeforeEach(func(r primitivestest.Request) {
		if r.Op == primitivestest.OpInspect && looks.Add(1) == 3 {
			assert.NoError(t, failureOf(client.Pause(ctx, m.c)))
		}
	})
	res, err := client.Start(ctx, m.c, primitives.WaitThroughUnhealthy())
	require.ErrorIs(t, err, primitives.ErrPaused)
	assert.ErrorContains(t, err, "it started, but is not ready")
	assert.Equal(t, []any{primitives.Failed, primitives.Paused}, []any{res.Outcome, res.Container.State})

	require.NoError(t, failureOf(client.Unpause(ctx, m.c)))
	m.engine.SetHealth(m.c, primitives.Healthy)
	assert.NoError(t, failureOf(client.Start(ctx, m.c, primitives.WaitThroughUnhealthy())))
}

func TestTheKitShowsPortsAndNetworks(t *testing.T) {
	t.Parallel()
	m := inMemory(t, withCatalog(t, `profiles: {db: {image: db, shim: false, restart: always, networks: [{name: backend, aliases: [sql]}]}}`))
	require.NoError(t, failureOf(m.client().Create(t.Context(), m.c+"-db", "db", nil)))
	db, err := m.client().Inspect(t.Context(), m.c+"-db")
	require.NoError(t, err)
	assert.Equal(t, []any{primitives.RestartAlways, []string{"sql"}}, []any{db.RestartPolicy, db.Networks["backend"].Aliases})

	web, host := m.c+"-web", netip.MustParseAddrPort("127.0.0.1:8080")
	m.engine.Add(primitivestest.Container{Name: web, Ports: map[string]netip.AddrPort{"80/tcp": host, "53/udp": {}}})
	inspected, err := m.client().Inspect(t.Context(), web)
	require.NoError(t, err)
	listed, err := m.client().List(t.Context())
	require.NoError(t, err)
	for _, c := range []primitives.Container{inspected, listed[0]} {
		assert.Equal(t, []primitives.Port{{Number: 53, Protocol: "udp"}, {Number: 80, Protocol: "tcp", Host: host}}, c.Ports)
		assert.Equal(t, []any{"bridge", "172.17.0.1", 64}, []any{c.NetworkMode, c.Networks["bridge"].Gateway.String(), len(c.Networks["bridge"].ID)})
	}
}

func TestAWaitOutlastsItsTokenIfThereIsASource(t *testing.T) {
	t.Parallel()
	m := inMemory(t)
	client, err := m.fleet.ClientFrom(t.Context(), func(context.Context) (capability.Token, error) {
		now := time.Now().Add(time.Duration(m.ahead.Load()))
		return capability.Mint(issuer, capability.Spec{NotBefore: now, TTL: time.Hour, Grants: []capability.Grant{m.grant(capability.Inspect)}})
	}, node)
	require.NoError(t, err)
	code, err := client.WaitExit(t.Context(), m.c, primitives.OnWaiting(func() {
		m.expire()
		m.engine.Exit(m.c, 7)
	}))
	require.NoError(t, err)
	assert.Equal(t, 7, code)
}
