package primitivestest_test

import (
	"context"
	"crypto/ed25519"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/catalog"
	"github.com/capdock/capdock/primitives/primitivestest"
)

// newWeb returns a kit with the containers web and db, and a function that stops one with a token.
func newWeb(t *testing.T, config primitivestest.Config) (*primitivestest.Kit, func(capability.Token, string, ...primitives.Option) func() error) {
	config.Nodes = primitivestest.Nodes{"node-a": {{Name: "web"}, {Name: "db"}}}
	kit := primitivestest.New(t, config)
	return kit, func(token capability.Token, name string, opts ...primitives.Option) func() error {
		return func() error {
			client, err := kit.Fleet.Client(t.Context(), token, "node-a")
			if err != nil {
				return err
			}
			return errorOf(client.Stop(t.Context(), name, opts...))
		}
	}
}

func TestAssertionsFailWithTheCause(t *testing.T) {
	kit, stop := newWeb(t, primitivestest.Config{})
	token := kit.Token(grant("web", capability.Stop))
	broken := func() error { return errors.New("broken") }
	late := func() error { return errors.Join(stop(token, "web")(), stop(token, "db")()) }
	for want, check := range map[string]func(t testing.TB){
		"allowed, but it was denied (container)":        func(t testing.TB) { kit.Allowed(t, stop(token, "db")) },
		"allowed and done, but it returned: broken":     func(t testing.TB) { kit.Allowed(t, broken) },
		"denied (verb), but it was allowed":             func(t testing.TB) { kit.Denied(t, enforce.CodeVerb, stop(token, "web")) },
		"denied (verb), but it was denied (container)":  func(t testing.TB) { kit.Denied(t, enforce.CodeVerb, stop(token, "db")) },
		"denied (verb), but it returned: broken":        func(t testing.TB) { kit.Denied(t, enforce.CodeVerb, broken) },
		"changed, but there was:\n  node-a: stop web\n": func(t testing.TB) { kit.Denied(t, enforce.CodeContainer, late) },
	} {
		assert.Contains(t, failures(t, check), want)
	}
	assert.Equal(t, 1, kit.Denied(t, enforce.CodeContainer, stop(token, "db")).Grant, "earlier changes do not count")
}

func TestTokensFollowTheClock(t *testing.T) {
	kit, stop := newWeb(t, primitivestest.Config{})
	spec := capability.Spec{TTL: time.Minute, Grants: []capability.Grant{grant("web", capability.Stop)}}
	own, err := capability.Mint(kit.Issuer, spec)
	require.NoError(t, err)
	kit.Allowed(t, stop(own, "web"))

	kit.Advance(48 * time.Hour)
	kit.Denied(t, enforce.CodeExpired, stop(own, "web"))
	brief := kit.Attenuate(kit.Mint(spec), capability.Spec{TTL: time.Second})
	kit.Advance(time.Second - time.Millisecond)
	kit.Allowed(t, stop(brief, "web"))
	kit.Advance(time.Millisecond)
	kit.Denied(t, enforce.CodeExpired, stop(brief, "web"))
}

func TestApproveMeetsAQuorum(t *testing.T) {
	kit, stop := newWeb(t, primitivestest.Config{Approvers: 2})
	token := kit.Mint(capability.Spec{
		Grants:  []capability.Grant{grant("web", capability.Stop)},
		Approve: &capability.ApprovalRule{Effects: []capability.Effect{capability.Write}, Quorum: 2},
	})
	kit.Advance(30 * time.Minute)
	approved := stop(token, "web", kit.Approve(stop(token, "web")()))
	kit.Allowed(t, approved)
	kit.Denied(t, enforce.CodeApproval, approved)
}

func TestTheEnforcerCanBeAdjusted(t *testing.T) {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	var auditFault error
	kit, stop := newWeb(t, primitivestest.Config{Enforce: func(c *enforce.Config) {
		c.Keys, c.Store = append(c.Keys, public), nil
		c.Audit = func(context.Context, enforce.Record) error { return auditFault }
	}})
	spec := capability.Spec{TTL: time.Minute, Grants: []capability.Grant{grant("web", capability.Stop)}}
	token, err := capability.Mint(private, spec)
	require.NoError(t, err)

	kit.Allowed(t, stop(token, "web"))
	require.Len(t, kit.Audit(), 2)
	assert.Equal(t, primitives.Done, kit.Audit()[1].Outcome)
	kit.Denied(t, enforce.CodeNoStore, stop(token, "web", primitives.OperationID("op")))
	auditFault = errors.New("disk full")
	kit.Denied(t, enforce.CodeAudit, stop(token, "web"))
}

func TestChangesOnOtherNodesComeFromTheAuditLog(t *testing.T) {
	outside := primitivestest.NewEngine(t, primitivestest.EngineConfig{Containers: []primitivestest.Container{{Name: "web"}}})
	kit := primitivestest.New(t, primitivestest.Config{Fleet: func(c *primitives.Config) { c.Nodes["node-a"] = primitives.Node{Dial: outside.Dial} }})
	client := kit.Client(kit.Token(grant("web", capability.Inspect, capability.Stop)), "node-a")
	require.NoError(t, errorOf(client.Inspect(t.Context(), "web")))
	require.NoError(t, errorOf(client.Stop(t.Context(), "web")))
	assert.Equal(t, []string{"node-a: stop web"}, kit.Changes())
}

func TestANodeThatIsReplacedIsNoLongerInMemory(t *testing.T) {
	config := primitivestest.Config{
		Nodes: primitivestest.Nodes{"node-a": nil, "node-b": nil},
		Fleet: func(c *primitives.Config) {
			c.Nodes["node-a"] = primitives.Node{Host: "unix://" + t.TempDir() + "/absent.sock"}
		},
	}
	assert.Contains(t, failures(t, func(t testing.TB) { primitivestest.New(t, config).Node("node-a") }), `there are ["node-b"]`)
}

func TestMistakesInAFixtureAreNamed(t *testing.T) {
	with := func(c primitivestest.Container) primitivestest.Config {
		return primitivestest.Config{Nodes: primitivestest.Nodes{"node-a": {c}}}
	}
	for want, config := range map[string]primitivestest.Config{
		"Catalog or CatalogYAML": {Catalog: new(catalog.Catalog), CatalogYAML: "roots: {}"},
		"comands":                {CatalogYAML: "comands: {}"},
		`state "asleep"`:         with(primitivestest.Container{Name: "web", State: "asleep"}),
		"Age or Created":         with(primitivestest.Container{Name: "web", Age: time.Hour, Created: time.Now()}),
		"absolute path":          with(primitivestest.Container{Name: "web", Files: map[string]string{"a.txt": ""}}),
	} {
		assert.Contains(t, failures(t, func(t testing.TB) { primitivestest.New(t, config) }), want)
	}
	for want, slip := range map[string]func(*primitivestest.Kit){
		`no node "node-b" in memory; there are ["node-a"]`: func(k *primitivestest.Kit) { k.Node("node-b") },
		`no container "web"`:          func(k *primitivestest.Kit) { k.Node("node-a").Remove("web") },
		"did not ask for an approval": func(k *primitivestest.Kit) { k.Approve(nil) },
		"set Config.Approvers":        func(k *primitivestest.Kit) { k.Approve(&enforce.Denial{Approval: &enforce.ApprovalRequest{Quorum: 2}}) },
	} {
		assert.Contains(t, failures(t, func(t testing.TB) { slip(primitivestest.New(t, primitivestest.Config{})) }), want)
	}
}

func TestANameThatMovesDoesNotMoveTheAction(t *testing.T) {
	kit, stop := newWeb(t, primitivestest.Config{})
	node := kit.Node("node-a")
	node.Before(primitivestest.OpStop, func(primitivestest.Request) {
		node.Rename("web", "was-web")
		node.Rename("db", "web")
	})
	kit.Allowed(t, stop(kit.Token(grant("web", capability.Stop)), "web"))
	states := map[string]string{}
	for _, c := range node.Containers() {
		states[c.Name] = string(c.State)
	}
	assert.Equal(t, map[string]string{"was-web": "exited", "web": "running"}, states)
}

func TestTheDaemonCanFailGoAwayAndRestart(t *testing.T) {
	kit, stop := newWeb(t, primitivestest.Config{})
	node, stopWeb := kit.Node("node-a"), stop(kit.Token(grant("web", capability.Stop)), "web")
	node.SetReachable(false)
	assert.ErrorIs(t, stopWeb(), primitives.ErrUnreachable)
	node.SetReachable(true)
	node.Fail(primitivestest.OpStop, http.StatusConflict, "busy")
	assert.ErrorContains(t, stopWeb(), "busy")
	web, _ := node.Container("web")
	assert.EqualValues(t, "running", web.State)

	node.Restart()
	web, _ = node.Container("web")
	assert.EqualValues(t, "exited", web.State)
	kit.Allowed(t, stopWeb)
}

func TestKitsShareNothing(t *testing.T) {
	shared := primitivestest.Config{CatalogYAML: workshop, Nodes: primitivestest.Nodes{
		"node-a": {{Name: "box", Labels: map[string]string{"a": "b"}, Files: map[string]string{"/work/in": "source"}}},
	}}
	foreign := primitivestest.New(t, shared).Token(grant("box", capability.Remove))
	for range 8 {
		t.Run("", func(t *testing.T) {
			t.Parallel()
			kit := primitivestest.New(t, shared)
			assert.WithinDuration(t, time.Now(), kit.Now(), time.Hour)
			kit.Advance(24 * time.Hour)
			kit.Denied(t, enforce.CodeIssuer, func() error { return errorOf(kit.Fleet.Client(t.Context(), foreign, "node-a")) })
			client := kit.Client(kit.Token(grant("box", capability.FileRead, capability.FileWrite, capability.Remove)), "node-a")
			require.NoError(t, errorOf(client.EditFile(t.Context(), "box", "work", "in", "source", "mine")))
			require.NoError(t, errorOf(client.Remove(t.Context(), "box", primitives.Force())))
			assert.Len(t, kit.Changes(), 2)
			assert.Len(t, kit.Audit(), 5)
		})
	}
}
