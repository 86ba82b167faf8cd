package primitives_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/enforce/sqlstore"
	"github.com/capdock/capdock/internal/testing/forge"
	"github.com/capdock/capdock/internal/testing/testdb"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

// The frozen stores were written with this catalog, on the frozen containers, under the key "issuer".
const releasedCatalog = `
commands:
  once: {argv: [quick], effect: write}
profiles:
  plain: {image: "app:1"}
`

// A releasedWorld is a kit on a frozen store. In that of schema 1, "worker" has run the command as "ran", and
// lost the reply to the create "cut-short". A token with no subject has run the command as "unnamed",
// and so has "bob", below "worker", as "bobs".
type releasedWorld struct {
	*primitivestest.Kit
	runs int
}

func eachReleased(t *testing.T, test func(*testing.T, *releasedWorld, testdb.DB)) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, db testdb.DB) { test(t, openFrozen(t, "testdata/schema1/", db), db) })
}

// openFrozen loads a folder's store into db, and its containers into a kit. Each command prints "again".
func openFrozen(t *testing.T, folder string, db testdb.DB) *releasedWorld {
	dump, err := os.ReadFile(folder + db.Driver + ".sql")
	require.NoError(t, err)
	_, err = db.Open(t).Exec(string(dump))
	require.NoError(t, err)
	store, err := sqlstore.New(t.Context(), db.Open(t), sqlstore.WithRetention(100*365*24*time.Hour))
	require.NoError(t, err)

	var containers []primitivestest.Container
	frozen, err := os.ReadFile(folder + "containers.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(frozen, &containers))
	w := &releasedWorld{Kit: primitivestest.New(t, primitivestest.Config{
		CatalogYAML: releasedCatalog, Nodes: primitivestest.Nodes{node: containers},
		Enforce: func(c *enforce.Config) { c.Store, c.Keys = store, append(c.Keys, forge.Public(issuer)) },
	})}
	w.Node(node).Handle(nil, func(_ context.Context, p primitivestest.Process) int {
		w.runs++
		fmt.Fprint(p.Stdout, "again")
		return 0
	})
	return w
}

func (w *releasedWorld) client(t *testing.T, subjects ...string) *primitives.Client {
	token, err := capability.Mint(issuer, capability.Spec{Subject: subjects[0], TTL: time.Hour, Grants: []capability.Grant{opsGrant("*")}})
	require.NoError(t, err)
	for _, subject := range subjects[1:] {
		token = w.Attenuate(token, capability.Spec{Subject: subject})
	}
	return w.Client(token, node)
}

func TestAFinishedOperationOfSchema1DoesNotRunAgain(t *testing.T) {
	eachReleased(t, func(t *testing.T, w *releasedWorld, _ testdb.DB) {
		rotated := w.Client(w.Mint(capability.Spec{Subject: "worker", Grants: []capability.Grant{opsGrant("*")}}), node)
		for client, id := range map[*primitives.Client]string{w.client(t, "worker"): "ran", rotated: "ran", w.client(t, "worker", "bob", ""): "bobs"} {
			res, err := client.Exec(t.Context(), "app", "once", nil, primitives.OperationID(id))
			require.NoError(t, err)
			assert.Equal(t, []any{true, "said " + id}, []any{res.Replayed, string(res.Stdout)})
		}
		progress, err := rotated.ReadOutput(t.Context(), "ran", primitives.Cursor{Stdout: 5})
		require.NoError(t, err)
		assert.Equal(t, "ran", string(progress.Stdout))
		assert.Zero(t, w.runs)
	})
}

func TestACreateThatSchema1LeftUnknownResumes(t *testing.T) {
	eachReleased(t, func(t *testing.T, w *releasedWorld, _ testdb.DB) {
		made, _ := w.Node(node).Container("made")
		res, err := w.client(t, "worker").Create(t.Context(), "made", "plain", nil, primitives.OperationID("cut-short"))
		require.NoError(t, err)
		assert.Equal(t, []any{primitives.Done, made.ID}, []any{res.Outcome, res.Container.ID})
	})
}

func TestARecordOfSchema1ThatMayBeAnothersIsListedAndConflicts(t *testing.T) {
	eachReleased(t, func(t *testing.T, w *releasedWorld, _ testdb.DB) {
		for client, id := range map[*primitives.Client]string{w.client(t, ""): "unnamed", w.client(t, "worker", "", "bob"): "bobs"} {
			exec := func(id string) func() error {
				return func() error {
					_, err := client.Exec(t.Context(), "app", "once", nil, primitives.OperationID(id))
					return err
				}
			}
			assert.Contains(t, w.Denied(t, enforce.CodeConflict, exec(id)).Reason, "another tenant's")
			w.Denied(t, enforce.CodeConflict, func() error { _, err := client.Cancel(t.Context(), id); return err })
			w.Allowed(t, exec("new"))
			listed, err := client.Operations(t.Context(), primitives.OperationFilter{})
			require.NoError(t, err)
			assert.ElementsMatch(t, []string{id, "new"}, each(listed, func(op primitives.Operation) string { return op.ID }))
		}
	})
}

func TestARunningReplicaOfSchema1CanNoLongerLookUpAnOperation(t *testing.T) {
	eachReleased(t, func(t *testing.T, _ *releasedWorld, db testdb.DB) {
		_, err := db.Open(t).Exec(`SELECT scope, id, input FROM capdock_operations`)
		require.ErrorContains(t, err, "input")
	})
}
