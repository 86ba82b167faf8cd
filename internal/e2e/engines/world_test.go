package engines_test

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/enforce/sqlstore"
	"github.com/capdock/capdock/internal/testing/realengine"
	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/internal/testing/testdb"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/catalog"
)

const (
	node = "node-a"

	// patience bounds a wait on a busy machine. No case passes by waiting for it.
	patience = time.Minute
	poll     = 20 * time.Millisecond
)

// A world is one case's share of a daemon: the containers, volumes and networks whose names begin with prefix.
type world struct {
	t      *testing.T
	daemon *realtest.Engine
	prefix string
}

func newWorld(t *testing.T, daemon *realtest.Engine) *world {
	w := &world{t: t, daemon: daemon, prefix: realengine.UniqueName("c")}
	t.Cleanup(func() {
		var all []struct {
			ID    string
			Names []string
		}
		daemon.Must(t, "GET", "/containers/json?all=1", "", &all)
		for _, c := range all {
			if strings.HasPrefix(c.Names[0], "/"+w.prefix) {
				daemon.RemoveLater(t, c.ID)
			}
		}
	})
	return w
}

// name returns a name that the world's tokens cover.
func (w *world) name(ending string) string { return w.prefix + "-" + ending }

// run starts a container without capdock, from the JSON of a create request, which may be empty.
func (w *world) run(ending, config string) realengine.Container {
	w.t.Helper()
	return w.daemon.RunNamed(w.t, w.name(ending), config)
}

// exists asks the engine for a path such as /volumes/NAME.
func (w *world) exists(path string) bool {
	w.t.Helper()
	err := w.daemon.Call(w.t.Context(), "GET", path, "", nil)
	if !realengine.IsNotFound(err) {
		require.NoError(w.t, err)
	}
	return err == nil
}

// A setup describes a fleet and a token. The token allows every verb and entry on the world's containers.
type setup struct {
	catalog string // YAML, in which $IMAGE is the probe's image and $PREFIX the world's prefix
	shim    bool
	caveats []string
	secrets map[string]string // by reference
	hazards []capability.Hazard
	dial    realengine.DialFunc // by default, the fleet is given the daemon's socket

	audit     enforce.Audit
	digestKey []byte
}

// client returns a client of a new fleet, which has a store of its own.
func (w *world) client(s setup) *primitives.Client {
	t := w.t
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	store, err := sqlstore.New(t.Context(), testdb.SQLite(t).Open(t))
	require.NoError(t, err)
	config := primitives.Config{Nodes: map[string]primitives.Node{node: {Host: w.daemon.Host(), Dial: s.dial}}}
	config.Enforcer, err = enforce.New(enforce.Config{Keys: []ed25519.PublicKey{public}, Store: store, Audit: s.audit, DigestKey: s.digestKey})
	require.NoError(t, err)
	text := strings.NewReplacer("$IMAGE", fmt.Sprintf("%q", w.daemon.Image(t)), "$PREFIX", w.prefix).Replace(s.catalog)
	config.Catalog, err = catalog.Parse([]byte(cmp.Or(text, "commands: {noop: {argv: [/probe, 'true'], effect: read}}")))
	require.NoError(t, err)
	config.Secrets = func(_ context.Context, ref string) ([]byte, error) { return []byte(s.secrets[ref]), nil }
	if s.shim {
		config.Shim = realtest.Shim(t)
	}
	fleet, err := primitives.New(config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, fleet.Close()) })

	all := []string{"*"}
	token, err := capability.Mint(private, capability.Spec{Subject: "contract", TTL: time.Hour, Caveats: s.caveats, Grants: []capability.Grant{{
		Nodes: []string{node}, Containers: []string{w.name("*")}, Verbs: capability.Verbs(),
		Commands: all, Profiles: all, Roots: all, Hazards: s.hazards,
	}}})
	require.NoError(t, err)
	client, err := fleet.Client(t.Context(), token, node)
	require.NoError(t, err)
	return client
}

// launch creates a container from a profile and starts it, and returns its name.
func (w *world) launch(client *primitives.Client, ending, profile string) string {
	w.t.Helper()
	name := w.name(ending)
	w.is(primitives.Done)(client.Create(w.t.Context(), name, profile, nil))
	w.is(primitives.Done)(client.Start(w.t.Context(), name))
	return name
}

// is returns a check that a call had a good outcome, which gives the container afterwards.
func (w *world) is(want primitives.Outcome) func(primitives.Result, error) primitives.Container {
	return func(res primitives.Result, err error) primitives.Container {
		w.t.Helper()
		require.NoError(w.t, err)
		require.Equal(w.t, want, res.Outcome)
		return res.Container
	}
}

// output runs a command that must succeed, and returns its standard output.
func (w *world) output(client *primitives.Client, container, command string, opts ...primitives.Option) string {
	w.t.Helper()
	res, err := client.Exec(w.t.Context(), container, command, nil, opts...)
	require.NoError(w.t, err, "stderr: %s", res.Stderr)
	return string(res.Stdout)
}
