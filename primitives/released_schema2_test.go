package primitives_test

import (
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/testing/testdb"
	"github.com/capdock/capdock/primitives"
)

// schema2Time is when the frozen tokens are valid. It is far ahead, so that the store prunes nothing of theirs.
var schema2Time = time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)

// A schema2World is a kit on the frozen store of schema 2. In it:
//
//   - "worker" has run the command as "ran", and stopped the absent container "late" as "absent";
//   - "bob", below "worker" and an unnamed link, has run it as "bobs", and a token with no subject as "unnamed";
//   - the frozen token "spent" paid its only use for the create "cut-short", whose reply was lost;
//   - the frozen token "revoked" is revoked, and "live" is not.
type schema2World struct {
	*releasedWorld
	tokens map[string]string
}

func openSchema2(t *testing.T) *schema2World {
	t.Parallel()
	w := &schema2World{releasedWorld: openFrozen(t, "testdata/schema2/", testdb.SQLite(t))}
	tokens, err := os.ReadFile("testdata/schema2/tokens.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(tokens, &w.tokens))
	w.Advance(schema2Time.Sub(w.Now()))
	return w
}

// fresh returns a client with a new token. Its grant is written out, since an unnamed owner goes by its digest.
func (w *schema2World) fresh(containers string, subjects ...string) *primitives.Client {
	token := w.Mint(capability.Spec{Subject: subjects[0], Grants: []capability.Grant{{
		Nodes: []string{node}, Containers: []string{containers}, Verbs: []capability.Verb{capability.Exec, capability.Stop}, Commands: []string{"once"},
	}}})
	for _, subject := range subjects[1:] {
		token = w.Attenuate(token, capability.Spec{Subject: subject})
	}
	return w.Client(token, node)
}

// as runs a call under a frozen token.
func (w *schema2World) as(t *testing.T, name string, call func(*primitives.Client) error) func() error {
	token, err := capability.Parse(w.tokens[name])
	require.NoError(t, err)
	return func() error {
		client, err := w.Fleet.Client(t.Context(), token, node)
		if err != nil {
			return err
		}
		return call(client)
	}
}

func TestEachOwnerFindsItsOperationsOfSchema2(t *testing.T) {
	w := openSchema2(t)
	for id, subjects := range map[string][]string{"ran": {"worker"}, "bobs": {"worker", "", "bob"}, "unnamed": {""}} {
		client := w.fresh("*", subjects...)
		res, err := client.Exec(t.Context(), "app", "once", nil, primitives.OperationID(id))
		require.NoError(t, err)
		assert.Equal(t, []any{true, "said " + id}, []any{res.Replayed, string(res.Stdout)})
		progress, err := client.ReadOutput(t.Context(), id, primitives.Cursor{Stdout: 5})
		require.NoError(t, err)
		assert.Equal(t, id, string(progress.Stdout))
	}
	assert.Zero(t, w.runs)

	res, err := w.fresh("*", "worker", "bob").Exec(t.Context(), "app", "once", nil, primitives.OperationID("bobs"))
	require.NoError(t, err)
	assert.Equal(t, "again", string(res.Stdout), "other subjects are another owner")
}

func TestAnAbsentContainersRecordOfSchema2AnswersOnlyTheSameGrants(t *testing.T) {
	w := openSchema2(t)
	res, err := w.fresh("*", "worker").Stop(t.Context(), "late", primitives.OperationID("absent"))
	require.NoError(t, err)
	assert.Equal(t, []any{true, primitives.Unchanged}, []any{res.Replayed, res.Outcome})
	w.Denied(t, enforce.CodeConflict, func() error {
		_, err := w.fresh("l*", "worker").Stop(t.Context(), "late", primitives.OperationID("absent"))
		return err
	})
	assert.Empty(t, w.Changes())
}

func TestUsesAndRevocationsOfSchema2StillHold(t *testing.T) {
	w := openSchema2(t)
	stop := func(client *primitives.Client) error {
		_, err := client.Stop(t.Context(), "app")
		return err
	}
	w.Denied(t, enforce.CodeRevoked, w.as(t, "revoked", stop))
	w.Denied(t, enforce.CodeUsedUp, w.as(t, "spent", stop))
	w.Allowed(t, w.as(t, "live", stop))

	made, _ := w.Node(node).Container("made")
	w.Allowed(t, w.as(t, "spent", func(client *primitives.Client) error {
		res, err := client.Create(t.Context(), "made", "plain", nil, primitives.OperationID("cut-short"))
		if err == nil {
			assert.Equal(t, []any{primitives.Done, made.ID}, []any{res.Outcome, res.Container.ID})
		}
		return err
	}))
}
