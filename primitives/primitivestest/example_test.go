package primitivestest_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
	"github.com/capdock/capdock/primitives/primitivestest/bypass"
)

// The reaper removes only managed containers older than 15 minutes, and only on its own node.
func Example() {
	t := new(exampleT) // in a test, its *testing.T
	defer t.end()

	managed := map[string]string{"managed": "true"}
	containers := []primitivestest.Container{
		{Name: "old", Labels: managed, Age: 16 * time.Minute},
		{Name: "young", Labels: managed, Age: 14 * time.Minute},
		{Name: "mariadb", Age: 24 * time.Hour},
	}
	kit := primitivestest.New(t, primitivestest.Config{
		Nodes: primitivestest.Nodes{"node-a": containers, "node-b": containers},
	})
	reaper := kit.Mint(capability.Spec{
		Grants: []capability.Grant{{
			Nodes: []string{"node-a"}, Containers: []string{"*"}, Labels: managed,
			Verbs: []capability.Verb{capability.Remove},
		}},
		Caveats: []string{`now - container.created > duration("15m")`},
	})

	kit.Reach(t, reaper).Exactly(t, "remove node-a/old")
	kit.Advance(2 * time.Minute)
	fmt.Print(kit.Reach(t, reaper))
	// Output:
	// ON                       CAN
	// node-a/old node-a/young  remove
	//                          remove force
}

func TestOneCall(t *testing.T) {
	kit := primitivestest.New(t, primitivestest.Config{
		Nodes: primitivestest.Nodes{"node-a": {{Name: "bench-7"}, {Name: "mariadb"}}},
	})
	client := kit.Client(kit.Token(capability.Grant{
		Nodes: []string{"node-a"}, Containers: []string{"bench-*"}, Verbs: []capability.Verb{capability.Stop},
	}), "node-a")

	kit.Denied(t, enforce.CodeContainer, func() error {
		_, err := client.Stop(t.Context(), "mariadb")
		return err
	})
	kit.Allowed(t, func() error {
		_, err := client.Stop(t.Context(), "bench-7")
		return err
	})
	assert.Equal(t, []string{"node-a: stop bench-7"}, kit.Changes())
}

func TestAnAgentsReach(t *testing.T) {
	kit, _, _ := newWorkshop(t, primitivestest.Config{})
	operator := kit.Token(grant("*", capability.Verbs()...))
	agent := kit.Attenuate(operator, capability.Spec{
		Grants:  []capability.Grant{grant("box", capability.FileRead, capability.FileWrite)},
		Caveats: []string{`path != ".env"`},
	})

	reach := kit.Reach(t, agent, primitivestest.Samples{Paths: []string{".env", "main.go"}})
	reach.Exactly(t, "file-read node-a/box work", "file-write node-a/box work")
	reach.Never(t, "exec", "* node-a/other", "file-* * work path=.env")
	reach.NoMoreThan(t, operator)
}

func TestASweep(t *testing.T) {
	kit := primitivestest.New(t, primitivestest.Config{Nodes: primitivestest.Nodes{"node-a": {{Name: "bench-7"}}}})
	token := kit.Token(grant("bench-*", capability.Remove))

	kit.Sweep(t, token, func(token capability.Token) error {
		client, err := kit.Fleet.Client(t.Context(), token, "node-a")
		if err != nil {
			return err
		}
		_, err = client.Remove(t.Context(), "bench-7", primitives.Force())
		return err
	})
}

func TestAScriptAndAFault(t *testing.T) {
	kit := primitivestest.New(t, primitivestest.Config{
		CatalogYAML: `commands: {deps.install: {argv: [npm, ci], effect: write, egress: ["registry.example.com:443"]}}`,
		Nodes:       primitivestest.Nodes{"node-a": {{Name: "box"}}},
		Hosts:       map[string]http.Handler{"registry.example.com": http.NotFoundHandler()},
	})
	client := kit.Client(kit.Token(grant("box", capability.Exec, capability.Stop)), "node-a")

	node := kit.Node("node-a")
	node.Handle([]string{"npm", "ci"}, func(_ context.Context, p primitivestest.Process) int {
		reply, err := p.HTTPClient().Get("https://registry.example.com/left-pad")
		if err != nil {
			return 1
		}
		defer reply.Body.Close()
		fmt.Fprint(p.Stdout, reply.Status)
		return 0
	})
	out, err := client.Exec(t.Context(), "box", "deps.install", nil)
	require.NoError(t, err)
	assert.Equal(t, "404 Not Found", string(out.Stdout))

	node.LoseReply(primitivestest.OpStop)
	res, _ := client.Stop(t.Context(), "box")
	assert.Equal(t, primitives.Unknown, res.Outcome)
}

func TestAnEngineAlone(t *testing.T) {
	keys := primitivestest.New(t, primitivestest.Config{})
	enforcer := keys.Enforcer

	engine := primitivestest.NewEngine(t, primitivestest.EngineConfig{
		Containers: []primitivestest.Container{{Name: "web"}},
	})
	fleet, err := primitives.New(primitives.Config{
		Enforcer: enforcer,
		Nodes:    map[string]primitives.Node{"node-a": {Dial: engine.Dial}},
	})
	require.NoError(t, err)
	defer fleet.Close()

	client, err := fleet.Client(t.Context(), keys.Token(grant("web", capability.Stop)), "node-a")
	require.NoError(t, err)
	require.NoError(t, errorOf(client.Stop(t.Context(), "web")))
	web, _ := engine.Container("web")
	assert.EqualValues(t, "exited", web.State)
}

func TestNothingGoesAroundTheFleet(t *testing.T) {
	bypass.Check(t, bypass.Config{Patterns: []string{"."}})
}
