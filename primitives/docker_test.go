package primitives_test

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/testing/forge"
	"github.com/capdock/capdock/internal/testing/realengine"
	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/catalog"
)

// The tests in this file hold what depends on how Docker really behaves.

func TestMintAttenuateAndAct(t *testing.T) {
	t.Parallel()
	ctx, daemon := t.Context(), realtest.Private(t)
	bench := daemon.RunNamed(t, "bench-7", `{"Labels":{"managed":"true"}}`)

	// The container must be a quarter of an hour old, so that is when this happens.
	later := time.Now().Add(16 * time.Minute)
	now := time.Now()
	parent, err := capability.Mint(issuer, capability.Spec{
		Subject: "reaper", TTL: 20 * time.Minute,
		Grants: []capability.Grant{{
			Nodes:      []string{"node-a"},
			Containers: []string{"bench-*"},
			Labels:     map[string]string{"managed": "true"},
			Verbs:      []capability.Verb{capability.Stop, capability.Remove, capability.Exec},
			Commands:   []string{"site.migrate"},
			Values:     map[string][]string{"site": {"crm.example.com"}},
		}},
		Caveats: []string{`now - container.created > duration("15m")`},
	})
	require.NoError(t, err)
	tok, err := parent.Attenuate(capability.Spec{NotBefore: later, TTL: time.Minute, Caveats: []string{`verb != "remove"`}})
	require.NoError(t, err)
	tok, err = capability.Parse(tok.Encode())
	require.NoError(t, err)

	var clock atomic.Pointer[time.Time]
	clock.Store(&now)
	enforcer, err := enforce.New(enforce.Config{Keys: []ed25519.PublicKey{forge.Public(issuer)}, Now: func() time.Time { return *clock.Load() }})
	require.NoError(t, err)
	cat, err := catalog.Parse([]byte(`commands: {site.migrate: {argv: [/probe, echo, "{site}"], effect: write, params: {site: {type: name}}}}`))
	require.NoError(t, err)
	fleet, err := primitives.New(primitives.Config{Enforcer: enforcer, Nodes: map[string]primitives.Node{"node-a": {Host: daemon.Host()}}, Catalog: cat})
	require.NoError(t, err)
	defer fleet.Close()

	reaper, err := fleet.Client(ctx, parent, "node-a")
	require.NoError(t, err)
	_, err = reaper.Stop(ctx, "bench-7")
	requireDenied(t, err, enforce.CodeCaveat)

	clock.Store(&later)
	client, err := fleet.Client(ctx, tok, "node-a")
	require.NoError(t, err)
	out, err := client.Exec(ctx, "bench-7", "site.migrate", primitives.Args{"site": "crm.example.com"})
	require.NoError(t, err)
	assert.Equal(t, []any{primitives.Done, 0, "crm.example.com\n", ""}, []any{out.Outcome, out.ExitCode, string(out.Stdout), string(out.Stderr)})
	res, err := client.Stop(ctx, "bench-7")
	require.NoError(t, err)
	assert.Equal(t, []any{primitives.Done, primitives.Exited, bench.ID}, []any{res.Outcome, res.Container.State, res.Container.ID})
	_, err = client.Remove(ctx, "bench-7")
	require.ErrorIs(t, err, enforce.ErrDenied)
	assert.Equal(t, "exited", daemon.State(t, bench.ID))
	require.NoError(t, enforcer.Authorize(ctx, tok, enforce.Request{Node: "node-a", Verb: capability.Stop,
		Container: enforce.Container{ID: bench.ID, Name: "bench-7", Labels: res.Container.Labels, Created: res.Container.Created}}))

	_, err = reaper.Remove(ctx, "bench-7")
	require.NoError(t, err)
	assert.Equal(t, realengine.Gone, daemon.State(t, bench.ID))
}

func TestTokenForOneNodeDoesNothingOnAnother(t *testing.T) {
	t.Parallel()
	ctx, b := t.Context(), realtest.Private(t)
	wireB := realengine.Record(b.Dial)
	a := onDocker(t, realtest.Private(t).Engine, withNode("node-b", primitives.Node{Dial: wireB.Dial}))
	onA := a.run("")
	onB := b.RunNamed(t, onA.Name, "")
	token := a.mint(a.grant())

	_, err := a.fleet.Client(ctx, token, "node-b")
	requireDenied(t, err, enforce.CodeNode)

	// A token that may look at B still cannot bring its rights on A there.
	look := a.grant(capability.Inspect)
	look.Nodes = []string{"node-b"}
	mixed, err := capability.Mint(issuer, capability.Spec{TTL: time.Hour, Grants: []capability.Grant{a.grant(), look}})
	require.NoError(t, err)
	visitor, err := a.fleet.Client(ctx, mixed, "node-b")
	require.NoError(t, err)
	_, err = visitor.Stop(ctx, onB.Name)
	require.ErrorIs(t, err, enforce.ErrDenied)

	_, err = a.clientOf(token).Remove(ctx, onA.Name, primitives.Force())
	require.NoError(t, err)
	assert.Equal(t, realengine.Gone, a.state(onA))
	assert.Equal(t, "running", b.State(t, onB.ID))
	assert.Empty(t, wireB.Requests())

	_, err = visitor.Inspect(ctx, onB.Name)
	require.NoError(t, err)
	assert.NotEmpty(t, wireB.Requests())
}

func TestEachMethodMakesExactlyItsOwnRequestsUnderItsOwnVerb(t *testing.T) {
	slow(t)
	d := onDocker(t, realtest.Local(t))
	ctx, c := t.Context(), d.run("")
	inspect, own := "GET /containers/"+c.Name+"/json", "/containers/"+c.ID
	reinspect := "GET " + own + "/json"
	_, err := d.client().Inspect(ctx, c.Name) // agrees on a version, once
	require.NoError(t, err)

	type client = *primitives.Client
	errSeen := errors.New("seen")
	for _, method := range []struct {
		verb capability.Verb
		call func(client) (any, error)
		want []string
	}{
		{capability.Inspect, func(x client) (any, error) { return x.Inspect(ctx, c.Name) }, []string{inspect}},
		{capability.Inspect, func(x client) (any, error) { return x.Hazards(ctx, c.Name) }, []string{inspect}},
		{capability.List, func(x client) (any, error) { return x.List(ctx) }, []string{"GET /containers/json"}},
		{capability.Logs, func(x client) (any, error) { return x.Logs(ctx, c.Name) }, []string{inspect, "GET " + own + "/logs"}},
		{capability.Stats, func(x client) (any, error) { return x.Stats(ctx, c.Name) }, []string{inspect, "GET " + own + "/stats"}},
		{capability.Exec, func(x client) (any, error) { return x.Exec(ctx, c.Name, "ok", nil) },
			[]string{inspect, "POST " + own + "/exec", "POST /exec/ID/start", "GET /exec/ID/json"}},
		// A raw stop is one request, so the gate costs one more.
		{capability.Stop, func(x client) (any, error) { return x.Stop(ctx, c.Name) }, []string{inspect, "POST " + own + "/stop"}},
		{capability.Start, func(x client) (any, error) { return x.Start(ctx, c.Name) }, []string{inspect, "POST " + own + "/start", reinspect}},
		{capability.Restart, func(x client) (any, error) { return x.Restart(ctx, c.Name, primitives.Grace(0)) },
			[]string{inspect, "POST " + own + "/restart", reinspect}},
		{capability.Events, func(x client) (any, error) {
			err := x.Events(ctx, func(primitives.Event) error { return errSeen }, primitives.Since(time.Unix(1, 0)), primitives.Labels(map[string]string{"test": d.prefix}))
			if errors.Is(err, errSeen) {
				return nil, nil
			}
			return nil, err
		}, nil},
		{capability.Remove, func(x client) (any, error) { return x.Remove(ctx, c.Name, primitives.Force()) }, []string{inspect, "DELETE " + own}},
	} {
		if method.verb == capability.Events {
			labelled := d.create(`{"Labels":{"test":"` + d.prefix + `"}}`)
			method.want = []string{"GET /events", "GET /containers/json", "GET /containers/" + labelled.ID + "/json"}
		}
		for _, verb := range capability.Verbs() {
			d.wire.Reset()
			_, err := method.call(d.clientOf(d.mint(d.grant(verb))))
			var sent []string
			for _, r := range d.wire.Requests() {
				if parts := strings.Split(r.Path, "/"); parts[1] == "exec" {
					r.Path = "/exec/ID/" + parts[3]
				}
				sent = append(sent, r.String())
			}
			if verb == method.verb {
				require.NoError(t, err, verb)
				assert.Equal(t, method.want, sent, verb)
			} else {
				requireDenied(t, err, enforce.CodeVerb)
				assert.Empty(t, sent, "%s under %s", method.verb, verb)
			}
		}
	}
}

func TestNameIsNeverTakenForTheStartOfAnID(t *testing.T) {
	t.Parallel()
	d := onDocker(t, realtest.Private(t).Engine)
	ctx, client := t.Context(), d.anywhere()

	// Of 17 IDs, two begin alike, and Docker then calls the reference ambiguous.
	var shared string
	var bystander realengine.Container
	for first := map[string]bool{}; shared == ""; first[bystander.ID[:1]] = true {
		if bystander = d.create(""); first[bystander.ID[:1]] {
			shared = bystander.ID[:1]
		}
	}
	for _, name := range []string{shared, bystander.ID[:8]} {
		res, err := client.Remove(ctx, name, primitives.Force())
		require.NoError(t, err)
		assert.Equal(t, primitives.Unchanged, res.Outcome)
		_, err = client.Inspect(ctx, name)
		require.ErrorIs(t, err, primitives.ErrNotFound)
	}

	res, err := client.Remove(ctx, bystander.ID[:12])
	require.ErrorContains(t, err, "a short ID is not enough")
	assert.Equal(t, primitives.Failed, res.Outcome)

	gone := strings.Repeat("ab", 32)
	d.engine.CreateNamed(t, gone, "")
	res, err = client.Remove(ctx, gone)
	require.NoError(t, err)
	assert.Equal(t, primitives.Unchanged, res.Outcome, "a name that looks like the ID")
	assert.Empty(t, d.wire.Changes())

	res, err = client.Remove(ctx, bystander.ID)
	require.NoError(t, err)
	assert.Equal(t, primitives.Done, res.Outcome)
}

func TestNameThatMovesAfterTheCheckLeavesItsNewOwnerAlone(t *testing.T) {
	t.Parallel()
	d := onDocker(t, realtest.Local(t))
	checked := d.run("")
	var successor realengine.Container
	d.onceAllowed(func() error {
		d.engine.Must(t, "POST", "/containers/"+checked.ID+"/rename?name="+checked.Name+"-old", "", nil)
		successor = d.engine.RunNamed(t, checked.Name, "")
		return nil
	})
	_, err := d.client().Remove(t.Context(), checked.Name, primitives.Force())
	require.NoError(t, err)
	assert.Equal(t, realengine.Gone, d.state(checked))
	assert.Equal(t, "running", d.state(successor))
}

func TestLifecycleSaysWhetherItChangedAnything(t *testing.T) {
	t.Parallel()
	d := onDocker(t, realtest.Local(t))
	ctx, client, c := t.Context(), d.client(), d.create("")
	type method = func(context.Context, string, ...primitives.Option) (primitives.Result, error)
	for i, step := range []struct {
		call    method
		outcome primitives.Outcome
		state   primitives.State
	}{
		{client.Stop, primitives.Unchanged, primitives.Created},
		{client.Start, primitives.Done, primitives.Running},
		{client.Start, primitives.Unchanged, primitives.Running},
		{client.Remove, primitives.Failed, primitives.Running},
		{client.Stop, primitives.Done, primitives.Exited},
		{client.Stop, primitives.Unchanged, primitives.Exited},
		{client.Remove, primitives.Done, primitives.Gone},
		{client.Remove, primitives.Unchanged, primitives.Gone},
		{client.Stop, primitives.Unchanged, primitives.Gone},
	} {
		res, err := step.call(ctx, c.Name)
		assert.Equal(t, []any{step.outcome, step.state, step.outcome.OK(), true}, []any{res.Outcome, res.Container.State, err == nil, res.RetrySafe}, "step %d: %v", i, err)
		assert.EqualValues(t, step.state, d.state(c), "step %d", i)
	}
	_, err := client.Start(ctx, c.Name)
	require.ErrorIs(t, err, primitives.ErrNotFound)

	res, err := client.Stop(ctx, d.run(`{"HostConfig":{"AutoRemove":true}}`).Name)
	require.NoError(t, err)
	assert.Equal(t, primitives.Removing, res.Container.State)
}

func TestCancelledStopIsUnknownAndStillHappens(t *testing.T) {
	slow(t)
	d := onDocker(t, realtest.Local(t))
	client, c := d.client(), d.run("{"+command("stubborn")+"}")
	require.Eventually(t, func() bool {
		logs, _ := client.Logs(t.Context(), c.Name)
		return len(logs.Stdout) > 0
	}, patience, tick)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	d.onceAllowed(func() error { time.AfterFunc(500*time.Millisecond, cancel); return nil })
	res, err := client.Stop(ctx, c.Name, primitives.Grace(1500*time.Millisecond))
	require.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, []any{primitives.Unknown, primitives.State(""), true}, []any{res.Outcome, res.Container.State, res.RetrySafe})
	assert.Equal(t, "2", d.wire.Changes()[0].Query.Get("t"), "the grace is rounded up")
	require.Eventually(t, func() bool { return d.state(c) == "exited" }, patience, 5*tick)
}

func TestConcurrentRemovesAllWaitAndOneIsDone(t *testing.T) {
	t.Parallel()
	d := onDocker(t, realtest.Local(t))
	client, c := d.client(), d.run("")
	var done atomic.Int32
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			res, err := client.Remove(t.Context(), c.Name, primitives.Force())
			assert.NoError(t, err)
			assert.Equal(t, realengine.Gone, d.state(c))
			if res.Outcome == primitives.Done {
				done.Add(1)
			}
		})
	}
	callers.Wait()
	assert.EqualValues(t, 1, done.Load())
}

func TestStartWaitsForHealthAndAnAddress(t *testing.T) {
	slow(t)
	d := onDocker(t, realtest.Private(t).Engine)
	ctx, client := t.Context(), d.client()
	checked := func(check string) string {
		return d.create(fmt.Sprintf(`{"HostConfig":{"NetworkMode":"bridge"},"Healthcheck":{"Test":["CMD","/probe",%s],"Interval":200000000}}`, check)).Name
	}

	c := checked(`"true"`)
	for _, start := range []func(context.Context, string, ...primitives.Option) (primitives.Result, error){client.Start, client.Restart} {
		res, err := start(ctx, c, primitives.WaitHealthy(), primitives.WaitAddress())
		require.NoError(t, err)
		assert.Equal(t, []any{primitives.Done, primitives.Running, primitives.Healthy}, []any{res.Outcome, res.Container.State, res.Container.Health})
		assert.True(t, res.Container.Addresses["bridge"].IsPrivate())
	}

	res, err := client.Start(ctx, checked(`"exit","1"`), primitives.WaitHealthy())
	require.ErrorContains(t, err, "its health check fails")
	assert.Equal(t, []any{primitives.Failed, primitives.Unhealthy}, []any{res.Outcome, res.Container.Health})

	listed, err := client.List(ctx)
	require.NoError(t, err)
	require.Len(t, listed, 2)
	assert.Equal(t, []primitives.Health{primitives.Unhealthy, primitives.Healthy}, []primitives.Health{listed[0].Health, listed[1].Health})
	assert.Equal(t, res.Container.Addresses, listed[0].Addresses)

	plain := d.create("").Name
	_, err = client.Start(ctx, plain, primitives.WaitHealthy())
	require.ErrorContains(t, err, "no health check")
	_, err = client.Start(ctx, plain, primitives.WaitAddress())
	require.ErrorContains(t, err, "no network that gives addresses")
}

func TestCommandThatCannotStartIsSafeToRetry(t *testing.T) {
	t.Parallel()
	d := onDocker(t, realtest.Local(t))
	client, c := d.client(), d.run("")
	for name, missing := range map[string]string{"no-program": "/nowhere", "no-dir": "/nowhere", "no-user": "nobody-at-all"} {
		res, err := client.Exec(t.Context(), c.Name, name, nil)
		require.ErrorIs(t, err, primitives.ErrNotStarted, name)
		assert.Equal(t, []any{primitives.Failed, -1, true}, []any{res.Outcome, res.ExitCode, res.RetrySafe}, name)
		// Docker 28 refuses an unknown user before there is any output.
		assert.Contains(t, string(res.Stdout)+err.Error(), missing, name)
	}

	// Docker uses this code for those, and for a broken connection.
	res, err := client.Exec(t.Context(), c.Name, "exit", primitives.Args{"code": 126})
	require.ErrorContains(t, err, "exited with code 126")
	assert.Equal(t, []any{primitives.Failed, 126, false}, []any{res.Outcome, res.ExitCode, res.RetrySafe})
}

func TestPlainTimeoutIsUnknownBecauseTheCommandRunsOn(t *testing.T) {
	slow(t)
	d := onDocker(t, realtest.Local(t))
	c := d.run("{" + command("sleep 1h") + "}")
	res, err := d.client().Exec(t.Context(), c.Name, "impatient", nil)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	assert.Equal(t, []any{primitives.Unknown, -1, false, false}, []any{res.Outcome, res.ExitCode, res.RetrySafe, res.Supervised})
	require.Eventually(t, func() bool {
		var top struct{ Processes [][]string }
		d.engine.Must(t, "GET", "/containers/"+c.ID+"/top", "", &top)
		return len(top.Processes) == 2
	}, patience, 5*tick)
}

func TestBrokenConnectionDuringAnExecIsUnknown(t *testing.T) {
	slow(t)
	// Docker calls the process running until it fails to write, and then says that it exited with 126.
	for _, lag := range []time.Duration{0, 500 * time.Millisecond} {
		engine := realtest.Local(t)
		var last atomic.Pointer[net.UnixConn]
		w := newWorld(t, primitives.Node{Dial: func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := engine.Dial(ctx, network, addr)
			if err == nil {
				last.Store(conn.(*net.UnixConn))
			}
			return conn, err
		}})
		res, err := w.client().Exec(t.Context(), engine.Run(t, w.prefix, "").Name, "chatter", nil, onOutput(func() {
			assert.NoError(t, last.Load().CloseRead())
			time.Sleep(lag)
		}))
		require.ErrorContains(t, err, "may still be running")
		assert.Equal(t, []any{primitives.Unknown, -1}, []any{res.Outcome, res.ExitCode})
	}
}

func TestDaemonRestartDuringAnExecIsUnknown(t *testing.T) {
	slow(t)
	daemon := realtest.Private(t, realtest.LiveRestore)
	d := onDocker(t, daemon.Engine)
	ctx, client, c := t.Context(), d.client(), d.run("")
	res, err := client.Exec(ctx, c.Name, "hang", nil, onOutput(func() { daemon.Restart(t) }))
	require.Error(t, err)
	assert.Equal(t, []any{primitives.Unknown, -1, false, "ready\n"}, []any{res.Outcome, res.ExitCode, res.RetrySafe, string(res.Stdout)})

	daemon.Stop(t)
	stopped, err := client.Stop(ctx, c.Name)
	require.ErrorIs(t, err, primitives.ErrUnreachable)
	assert.Equal(t, primitives.Failed, stopped.Outcome)

	daemon.Start(t)
	_, err = client.Exec(ctx, c.Name, "ok", nil)
	require.NoError(t, err)
}
