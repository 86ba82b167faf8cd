package primitives_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

func resolveKit(t *testing.T) (*primitivestest.Kit, func(capability.Verb, ...string) capability.Spec) {
	blue := map[string]string{"team": "blue"}
	kit := primitivestest.New(t, primitivestest.Config{
		CatalogYAML: "commands: {x: {argv: [x], effect: write}}\nprofiles: {p: {image: x, secrets: {PASSWORD: db}}}",
		Nodes: primitivestest.Nodes{node: {
			{Name: "web-1", ID: "aaaaaaaaaaaa1", Labels: blue, TTY: true, Env: []string{"HOST=a.example", "PASSWORD=hunter2-hunter2", "URL=db://hunter2-hunter2", "OTHER=1"}},
			{Name: "web-red", ID: "bbbbbbbbbbbb1", Labels: map[string]string{"team": "red"}},
			{Name: "web-root", ID: "cccccccccccc1", Labels: blue, Hazards: []capability.Hazard{capability.HostNetwork}},
			{Name: "db", ID: "dddddddddddd1", Labels: blue},
		}},
	})
	return kit, func(verb capability.Verb, caveats ...string) capability.Spec {
		g := capability.Grant{Nodes: []string{node}, Containers: []string{"web-*"}, Labels: blue, Verbs: []capability.Verb{verb}}
		switch verb {
		case capability.Exec:
			g.Commands = []string{"x"}
		case capability.Create:
			g.Profiles = []string{"p"}
		}
		return capability.Spec{Grants: []capability.Grant{g}, Caveats: caveats}
	}
}

func TestResolveTellsLittleAndOnlyOfWhatTheTokenCouldCall(t *testing.T) {
	t.Parallel()
	kit, allow := resolveKit(t)
	once := allow(capability.Exec)
	once.Uses = 1
	client := kit.Client(kit.Mint(once), node)
	web, _ := kit.Node(node).Container("web-1")
	for _, reference := range []string{"web-1", web.ID, web.ID[:12], web.ID[:40]} {
		found, err := client.Resolve(t.Context(), reference)
		require.NoError(t, err, reference)
		assert.Equal(t, primitives.Container{ID: web.ID, Name: "web-1", State: primitives.Running, TTY: true}, found)
		records := kit.Audit()
		assert.Equal(t, []any{enforce.EventResolved, web.ID}, []any{records[len(records)-1].Event, records[len(records)-1].ContainerID})
	}
	_, err := client.Resolve(t.Context(), "web-gone")
	require.ErrorIs(t, err, primitives.ErrNotFound)

	resolve := func(c *primitives.Client, reference string) func() error {
		return func() error { _, err := c.Resolve(t.Context(), reference); return err }
	}
	kit.Denied(t, enforce.CodeContainer, resolve(client, "db"))
	kit.Denied(t, enforce.CodeLabel, resolve(client, "web-red"))
	kit.Denied(t, enforce.CodeHazard, resolve(client, "web-root"))
	kit.Denied(t, enforce.CodeContainer, resolve(kit.Client(kit.Mint(allow(capability.Create)), node), "web-1"))
	kit.Denied(t, enforce.CodeCaveat, resolve(kit.Client(kit.Mint(allow(capability.Stop, `container.state == "exited"`)), node), "web-1"))
	absent := kit.Denied(t, enforce.CodeContainer, resolve(client, "eeeeeeeeeeee"))
	for _, hidden := range []string{"bbbbbbbbbbbb", "cccccccccccc", "dddddddddddd"} {
		assert.Equal(t, absent.Reason, kit.Denied(t, enforce.CodeContainer, resolve(client, hidden)).Reason)
	}

	kit.Node(node).Add(primitivestest.Container{Name: web.ID[:12]})
	kit.Denied(t, enforce.CodeContainer, resolve(client, web.ID[:12])) // a name goes first

	kit.Node(node).Handle(nil, primitivestest.Reply("", "", 0))
	_, err = client.Exec(t.Context(), "web-1", "x", nil)
	require.NoError(t, err, "its one use was not spent")
	kit.Denied(t, enforce.CodeUsedUp, resolve(client, "web-1"))
}

func TestInspectShowsOnlyTheNamedVariablesThatHoldNoSecret(t *testing.T) {
	t.Parallel()
	kit, allow := resolveKit(t)
	options := []primitives.Option{primitives.OrResolve(), primitives.ShowEnv("HOST", "PASSWORD", "URL", "UNSET")}
	found, err := kit.Client(kit.Mint(allow(capability.Inspect)), node).Inspect(t.Context(), "web-1", options...)
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"HOST": "a.example"}, found.Env)

	least, err := kit.Client(kit.Mint(allow(capability.Logs)), node).Inspect(t.Context(), "web-1", options...)
	require.NoError(t, err)
	assert.Equal(t, primitives.Container{ID: found.ID, Name: "web-1", State: primitives.Running, TTY: true}, least)
	for _, record := range kit.Audit() {
		assert.NotEqual(t, enforce.EventDenied, record.Event)
	}
}

func TestListsShareARequestAndAreNeverStale(t *testing.T) {
	t.Parallel()
	kit, allow := resolveKit(t)
	engine, client := kit.Node(node), kit.Client(kit.Mint(allow(capability.List)), node)
	var made, requests atomic.Int64
	sent, answer := make(chan struct{}), make(chan struct{})
	engine.BeforeEach(func(r primitivestest.Request) {
		if r.Op == primitivestest.OpList && requests.Add(1) == 1 {
			close(sent)
			<-answer
		}
	})
	first, giveUp := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	callers.Go(func() {
		_, err := client.List(first)
		assert.ErrorIs(t, err, context.Canceled)
	})
	<-sent
	const others, rounds = 16, 20
	for range others {
		callers.Go(func() {
			for range rounds {
				name := fmt.Sprint("web-new-", made.Add(1))
				engine.Add(primitivestest.Container{Name: name, Labels: map[string]string{"team": "blue"}})
				listed, err := client.List(t.Context())
				assert.NoError(t, err)
				seen := false
				for _, c := range listed {
					seen = seen || c.Name == name
					assert.Equal(t, "blue", c.Labels["team"])
					c.Labels["team"] = "mine" // must reach no other caller
				}
				assert.True(t, seen, name)
				engine.Remove(name)
			}
		})
	}
	require.Eventually(t, func() bool { return made.Load() >= others }, patience, tick)
	giveUp()
	close(answer)
	callers.Wait()
	assert.Less(t, requests.Load(), int64(others*rounds))
}
