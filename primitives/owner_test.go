package primitives_test

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"net/http"
	"slices"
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
	"github.com/capdock/capdock/primitives/primitivestest"
)

// holding returns a client for a token with the world's grant, unless spec has grants.
func (w *world) holding(spec capability.Spec) *primitives.Client {
	w.t.Helper()
	if spec.TTL = time.Hour; spec.Grants == nil {
		spec.Grants = []capability.Grant{w.grant()}
	}
	token, err := capability.Mint(issuer, spec)
	require.NoError(w.t, err)
	return w.clientOf(token)
}

func ofTeam(g capability.Grant, team string) []capability.Grant {
	g.Labels = map[string]string{"team": team}
	return []capability.Grant{g}
}

func TestAJobThatHasRunIsNotStartedAgainUnderItsOperation(t *testing.T) {
	t.Parallel()
	d := onDocker(t, realtest.Local(t))
	for _, uses := range []int{1, 0} {
		job, client := d.create("{"+command("true")+"}"), d.holding(capability.Spec{Subject: fmt.Sprint("worker", uses), Uses: uses})
		for range 5 {
			res, err := client.Start(t.Context(), job.Name, primitives.WaitHealthy(), primitives.OperationID("x"))
			require.Error(t, err)
			assert.Equal(t, primitives.Failed, res.Outcome)
			require.Eventually(t, func() bool { return d.state(job) == "exited" }, patience, tick)
		}
		starts := slices.DeleteFunc(d.engine.Events(t, job.ID), func(e realengine.Event) bool { return e.Action != "start" })
		assert.Len(t, starts, 1)
	}
}

func TestOneTenantsAbsentContainerDoesNotAnswerAnother(t *testing.T) {
	t.Parallel()
	d := onDocker(t, realtest.Local(t))
	name, id := d.prefix+"-b-job", primitives.OperationID("x")
	a, b := d.holding(capability.Spec{Grants: ofTeam(d.grant(), "a")}), d.holding(capability.Spec{Grants: ofTeam(d.grant(), "b")})
	res, err := a.Stop(t.Context(), name, primitives.Grace(0), id)
	require.NoError(t, err)
	require.Equal(t, primitives.Unchanged, res.Outcome)

	job := d.engine.RunNamed(t, name, `{"Labels":{"team":"b"}}`)
	res, err = a.Stop(t.Context(), name, primitives.Grace(0), id)
	require.NoError(t, err)
	assert.Equal(t, []any{primitives.Unchanged, true, "running"}, []any{res.Outcome, res.Replayed, d.state(job)})
	res, err = b.Stop(t.Context(), name, primitives.Grace(0), id)
	require.NoError(t, err)
	assert.Equal(t, []any{primitives.Done, "exited"}, []any{res.Outcome, d.state(job)})
}

func TestASiblingsAbsentContainerIsAConflictOnceThereIsOne(t *testing.T) {
	opsEach(t, func(t *testing.T, w *opsWorld) {
		stop := func(token capability.Token) func() error {
			return func() error {
				_, err := w.Client(token, "node-a").Stop(t.Context(), "b-job", primitives.OperationID("x"))
				return err
			}
		}
		child := func(team string) capability.Token {
			return w.Attenuate(w.token, capability.Spec{Grants: ofTeam(opsGrant("*"), team)})
		}
		require.NoError(t, stop(child("a"))())
		require.NoError(t, stop(child("b"))(), "it is still absent")

		w.engine.Add(primitivestest.Container{Name: "b-job", Labels: map[string]string{"team": "b"}})
		w.Denied(t, enforce.CodeConflict, stop(child("b")))
		w.Denied(t, enforce.CodeConflict, stop(w.token))
		require.NoError(t, stop(w.Attenuate(child("a"), capability.Spec{TTL: time.Minute}))(), "the same grants and caveats")
		assert.Empty(t, w.engine.Changes())
	})
}

func TestAUsedUpTokenRecordsNothingAndLearnsNothing(t *testing.T) {
	opsEach(t, func(t *testing.T, w *opsWorld) {
		client := w.Client(w.Attenuate(w.token, capability.Spec{Uses: 1}), "node-a")
		_, err := client.Stop(t.Context(), "absent", primitives.OperationID("free"))
		require.NoError(t, err)
		_, err = client.Stop(t.Context(), "app")
		require.NoError(t, err)

		for i := range 500 {
			_, err = client.Stop(t.Context(), "absent", primitives.OperationID(fmt.Sprint(i)))
			requireDenied(t, err, enforce.CodeUsedUp)
		}
		_, err = client.Inspect(t.Context(), "absent")
		requireDenied(t, err, enforce.CodeUsedUp)
		records, err := w.there.Operations(t.Context(), primitives.OperationFilter{})
		require.NoError(t, err)
		assert.Len(t, records, 1)
	})
}

func TestAUsedUpTokenCannotActThroughAnothersFailedOperation(t *testing.T) {
	opsEach(t, func(t *testing.T, w *opsWorld) {
		once := w.Client(w.Attenuate(w.token, capability.Spec{Uses: 1}), "node-a")
		exec := func(client *primitives.Client, id string) func() error {
			return func() error {
				_, err := client.Exec(t.Context(), "app", "once", nil, primitives.OperationID(id))
				return err
			}
		}
		for _, id := range []string{"first", "second"} {
			w.engine.Fail(primitivestest.OpExecStart, http.StatusForbidden, "not now")
			require.Error(t, exec(w.here, id)())
		}
		w.Allowed(t, exec(once, "first"))
		w.Denied(t, enforce.CodeUsedUp, exec(once, "second"))
		assert.EqualValues(t, 1, w.runs.Load())
	})
}

func TestAGuestCannotTakeASubjectByLeavingAGap(t *testing.T) {
	opsEach(t, func(t *testing.T, w *opsWorld) {
		bob := w.Attenuate(w.token, capability.Spec{Subject: "bob"})
		impostor := w.Client(w.Attenuate(w.Attenuate(w.token, capability.Spec{}), capability.Spec{Subject: "bob"}), "node-a")
		w.here = w.Client(bob, "node-a")
		id := w.launch(t, "job")

		_, err := impostor.Operation(t.Context(), id)
		require.ErrorIs(t, err, enforce.ErrNoOperation)
		_, err = impostor.Cancel(t.Context(), id)
		require.ErrorIs(t, err, enforce.ErrNoOperation)
		op, err := w.Client(w.Attenuate(bob, capability.Spec{}), "node-a").Operation(t.Context(), id)
		require.NoError(t, err)
		assert.True(t, op.Running)

		needy := w.Attenuate(w.Attenuate(w.token, capability.Spec{Approve: &capability.ApprovalRule{Effects: []capability.Effect{capability.Write}}}), capability.Spec{Subject: "bob"})
		denial := w.Denied(t, enforce.CodeApproval, func() error { _, err := w.Client(needy, "node-a").Stop(t.Context(), "app"); return err })
		assert.Equal(t, []string{"worker", "", "bob"}, denial.Approval.Subjects)
	})
}

func TestAnotherAttemptPassesTheGateAsTheContainerIsNow(t *testing.T) {
	opsEach(t, func(t *testing.T, w *opsWorld) {
		careful := w.Client(w.Attenuate(w.token, capability.Spec{
			Grants: []capability.Grant{opsGrant("idle")}, Caveats: []string{`verb != "remove" || container.state in ["exited", "dead"]`},
		}), "node-a")
		remove := func() error {
			_, err := careful.Remove(t.Context(), "idle", primitives.Force(), primitives.OperationID("x"))
			return err
		}
		w.engine.Fail(primitivestest.OpRemove, http.StatusInternalServerError, "the disk is busy")
		require.Error(t, remove())

		_, err := w.here.Start(t.Context(), "idle")
		require.NoError(t, err)
		w.Denied(t, enforce.CodeCaveat, remove)
		w.engine.Exit("idle", 0)
		w.engine.Rename("idle", "kept")
		w.Denied(t, enforce.CodeContainer, remove)
		w.engine.Rename("kept", "idle")
		w.Allowed(t, remove)
		assert.Len(t, w.engine.Containers(), 1)
	})
}

func TestAnOperationRunsOnceAcrossKeysAndMintings(t *testing.T) {
	for name, subject := range map[string]string{"with a subject": "worker", "without": ""} {
		t.Run(name, func(t *testing.T) {
			runs, next := 0, forge.Key("next")
			kit := primitivestest.New(t, primitivestest.Config{
				CatalogYAML: opsCatalog, Nodes: primitivestest.Nodes{node: {{Name: "app"}}},
				Enforce: func(c *enforce.Config) { c.Keys = append(c.Keys, forge.Public(next)) },
			})
			kit.Node(node).Handle(nil, func(context.Context, primitivestest.Process) int { runs++; return 0 })
			for _, key := range []ed25519.PrivateKey{kit.Issuer, kit.Issuer, next} {
				token, err := capability.Mint(key, capability.Spec{Subject: subject, TTL: time.Hour, Grants: []capability.Grant{opsGrant("app")}})
				require.NoError(t, err)
				_, err = kit.Client(token, node).Exec(t.Context(), "app", "once", nil, primitives.OperationID("r42"))
				require.NoError(t, err)
			}
			assert.Equal(t, 1, runs)
		})
	}
}

func TestAnAttemptThatSentNothingIsFreeAndOthersAreCapped(t *testing.T) {
	r := newRepeater(t, primitivestest.Config{})
	client := r.client(capability.Spec{Uses: 2})
	remove := func(id string) error {
		_, err := client.Remove(t.Context(), "db", primitives.OperationID(id))
		return err
	}
	for range 6 {
		require.Error(t, remove("refused"), "it is running")
	}
	assert.Len(t, r.Node(node).Changes(), 3)

	r.Node(node).Exit("db", 0)
	exec := func() error {
		_, err := client.Exec(t.Context(), "db", "tail", primitives.Args{"n": 1}, primitives.OperationID("early"))
		return err
	}
	for range 6 {
		require.ErrorIs(t, exec(), primitives.ErrNotRunning)
	}
	_, err := r.client(capability.Spec{}).Start(t.Context(), "db")
	require.NoError(t, err)
	require.NoError(t, exec())
}

func TestTheVolumesOfARemovedContainerCanStillBeDeleted(t *testing.T) {
	t.Parallel()
	engine := realtest.Local(t)
	d := onDocker(t, engine, withCatalog(t, fmt.Sprintf(`
profiles:
  keeper: {image: %q, labels: {team: a}, params: {volume: {type: name}}, volumes: [{name: "{volume}", target: /data, owned: true}]}`, engine.Image(t))))
	name := d.prefix + "-db"
	grant := d.grant()
	grant.Values = map[string][]string{"volume": {name + "-data"}}
	plain := d.holding(capability.Spec{Grants: []capability.Grant{grant}})
	t.Cleanup(func() {
		_, _ = plain.Remove(context.WithoutCancel(t.Context()), name, primitives.Force(), primitives.Volumes())
	})
	volumes := func() int {
		var listed struct{ Volumes []struct{} }
		engine.Must(t, http.MethodGet, `/volumes?filters={"name":{"`+name+`":true}}`, "", &listed)
		return len(listed.Volumes)
	}
	_, err := plain.Create(t.Context(), name, "keeper", primitives.Args{"volume": name + "-data"})
	require.NoError(t, err)
	_, err = plain.Remove(t.Context(), name)
	require.NoError(t, err)

	unable := map[enforce.Code]capability.Spec{
		enforce.CodeLabel:    {Grants: ofTeam(grant, "a")},
		enforce.CodeCaveat:   {Caveats: []string{`container.state != "running"`}},
		enforce.CodeApproval: {Approve: &capability.ApprovalRule{Effects: []capability.Effect{capability.Destructive}}},
	}
	for code, spec := range unable {
		_, err = d.holding(spec).Remove(t.Context(), name, primitives.Volumes())
		requireDenied(t, err, code)
	}
	require.Equal(t, 1, volumes())

	once := d.holding(capability.Spec{Uses: 1})
	res, err := once.Remove(t.Context(), name, primitives.Volumes())
	require.NoError(t, err)
	assert.Equal(t, primitives.Done, res.Outcome)
	assert.Zero(t, volumes())
	_, err = once.Remove(t.Context(), name, primitives.Volumes())
	requireDenied(t, err, enforce.CodeUsedUp)
	res, err = d.holding(unable[enforce.CodeLabel]).Remove(t.Context(), name, primitives.Volumes())
	require.NoError(t, err)
	assert.Equal(t, primitives.Unchanged, res.Outcome, "nothing is left")
}
