package soak_test

import (
	"context"
	"crypto/ed25519"
	"database/sql"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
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

// Every container has one folder of the host at /soak. Each run of a command adds a byte to a file
// there, so the count of runs needs no daemon. That file's name also marks the processes that linger.
const catalogYAML = `
profiles:
  box: {image: %q, binds: [{source: %q, target: /soak, writable: true}]}
roots:
  soak: {path: /soak}
commands:
  count:
    argv: [/bin/sh, -c, '` + countScript + `', sh, "runs-{n}", "{size}"]
    effect: write
    secrets: {MARKER: marker}
    params: {n: {type: int, max: 1000000000}, size: {type: int, max: 1000000, default: 0}}
  hang:
    argv: [/bin/sh, -c, 'echo >> /soak/$1; echo $MARKER >&2; setsid /probe sleep 4s $1 & /probe sleep 4s $1', sh, "runs-{n}"]
    effect: write
    timeout: 1s
    secrets: {MARKER: marker}
    params: {n: {type: int, max: 1000000000}}
  stay: # for long enough that a cancellation comes first, even on a busy machine
    argv: [/bin/sh, -c, 'echo >> /soak/$1; setsid /probe sleep 1m $1 & /probe sleep 1m $1', sh, "runs-{n}"]
    effect: write
    timeout: 15s
    params: {n: {type: int, max: 1000000000}}
`

const (
	countScript = "echo >> /soak/$1 && echo $MARKER >&2 && exec /probe emit $2"

	marker = "marker-secret-7f3a9c41e0"

	// The containers that each node always has. Good tokens cover soak-*.
	supervised = "soak-supervised"
	plain      = "soak-plain" // its root is read-only, so it cannot be given a shim
	bystander  = "bystander"

	// logSize is how much each of them logs when it starts.
	logSize = 3700
)

// A world is four engines, and two replicas of a service that share a database.
type world struct {
	t        *testing.T
	issuer   ed25519.PrivateKey
	dir      string
	cluster  *testdb.Cluster
	nodes    []*node
	replicas []*replica

	serial    atomic.Int64
	minted    atomic.Int64
	tally     tally
	unrun     sync.Map // the counter files that must never appear, with the reason
	abandoned sync.Map // the names of containers whose callers could not remove them
}

type node struct {
	*realtest.Engine
	daemon   *realtest.Daemon // nil for Podman, which has none to restart
	name     string
	token    capability.Token // a good one
	recorder *realengine.Recorder
	ids      map[string]string // of the containers that it always has

	up       sync.RWMutex // holds back the test's own requests during a restart, but not the library's
	restarts atomic.Int64 // odd during one
}

type replica struct {
	*primitives.Fleet
	enforcer *enforce.Enforcer
	db       *sql.DB
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, issuer: ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)), dir: t.TempDir(), cluster: testdb.NewCluster(t)}
	require.NoError(t, os.Chmod(w.dir, 0o777))
	add := func(name string, d *realtest.Daemon) { w.addNode(&node{name: name, Engine: d.Engine, daemon: d}) }
	add("node-a", realtest.Private(t))
	add("node-28", realtest.Docker28.Start(t))
	add("node-live", realtest.Private(t, realtest.LiveRestore))
	image := w.addNode(&node{name: "node-podman", Engine: realtest.StartPodman(t).Engine})
	declared, err := catalog.Parse(fmt.Appendf(nil, catalogYAML, image, w.dir))
	require.NoError(t, err)
	w.addReplica(declared)
	w.addReplica(declared)
	t.Cleanup(w.close)
	return w
}

func (w *world) addNode(n *node) (image string) {
	n.ids, n.token = map[string]string{}, w.mint(n.spec("soak-*"))
	n.recorder, image = realengine.Record(n.Dial), n.ShellImage(w.t)
	for _, container := range []string{supervised, plain, bystander} {
		n.ids[container] = n.RunNamed(w.t, container, fmt.Sprintf(`{
			"Image": %q, "Hostname": %q, "User": "1000", "Cmd": ["/probe", "emit", "%d", "--then", "sleep"],
			"HostConfig": {"Init": true, "Binds": [%q], "ReadonlyRootfs": %t, "RestartPolicy": {"Name": "always"}}
		}`, image, container, logSize, w.dir+":/soak", container == plain)).ID
	}
	w.nodes = append(w.nodes, n)
	return image
}

func (w *world) addReplica(declared *catalog.Catalog) {
	r := &replica{db: w.cluster.DB().Open(w.t)}
	store, err := sqlstore.New(w.t.Context(), r.db)
	require.NoError(w.t, err)
	r.enforcer, err = enforce.New(enforce.Config{
		Keys: []ed25519.PublicKey{w.issuer.Public().(ed25519.PublicKey)}, Store: store,
		Audit: func(_ context.Context, record enforce.Record) error {
			w.checkSecret("an audit record", fmt.Sprint(record))
			return nil
		},
	})
	require.NoError(w.t, err)
	nodes := map[string]primitives.Node{}
	for _, n := range w.nodes {
		nodes[n.name] = primitives.Node{Dial: n.recorder.Dial}
	}
	r.Fleet, err = primitives.New(primitives.Config{
		Enforcer: r.enforcer, Nodes: nodes, Catalog: declared, Shim: realtest.Shim(w.t),
		Secrets: func(context.Context, string) ([]byte, error) { return []byte(marker), nil },
	})
	require.NoError(w.t, err)
	w.replicas = append(w.replicas, r)
}

func (w *world) close() {
	for _, r := range w.replicas {
		assert.NoError(w.t, r.Close())
		assert.NoError(w.t, r.db.Close())
	}
}
