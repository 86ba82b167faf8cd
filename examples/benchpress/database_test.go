package main

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/testing/realengine"
	"github.com/capdock/capdock/internal/testing/testdb"
	"github.com/capdock/capdock/primitives"
)

func TestTheServicePullsItsDatabaseAndTheEngineKeepsItUp(t *testing.T) {
	if testing.Short() {
		t.Skip("it restarts a daemon")
	}
	t.Parallel()
	n, s := newBareNode(t, "node-a"), newService(t, testdb.SQLite(t))
	w, image := s.worker(t, n.node), n.machine.DatabaseImage
	hasImage := func() bool { return n.Call(t.Context(), "GET", "/images/"+image+"/json", "", nil) == nil }
	token, err := s.issuer.Database("node-a", image)
	require.NoError(t, err)

	requireDenied(t, enforce.CodeArgument, w.StartDatabase(t.Context(), token, "node-a", image+"-unsigned", io.Discard))
	stranger := n.CreateNamed(t, databaseServer, "")
	requireDenied(t, enforce.CodeLabel, w.StartDatabase(t.Context(), token, "node-a", image, io.Discard))
	require.Equal(t, "created", n.State(t, stranger.ID))
	require.NoError(t, n.Remove(t.Context(), stranger.ID))
	require.False(t, hasImage())

	var log strings.Builder
	for range 2 {
		require.NoError(t, w.StartDatabase(t.Context(), token, "node-a", image, &log))
	}
	assert.Equal(t, "node-a: pulled "+image+"\n"+strings.Repeat("node-a: benchpress-db is healthy\n", 2), log.String())
	assert.True(t, hasImage())
	var got container.InspectResponse
	n.Must(t, "GET", "/containers/"+databaseServer+"/json", "", &got)
	assert.EqualValues(t, []any{image, container.RestartPolicyAlways, "--skip-name-resolve"}, []any{got.Config.Image, got.HostConfig.RestartPolicy.Name, got.Config.Cmd[0]})

	b := newBench("node-a", n.machine.Image)
	require.NoError(t, errorOf(client(t, w, s.issuer.Deploy, b).Exec(t.Context(), databaseServer, "db.create-user",
		primitives.Args{"db": b.Database}, secret("PASSWORD", NewPasswords().Database))))
	n.Stop(t)
	n.Start(t)
	require.Eventually(t, func() bool { return n.State(t, databaseServer) == "running" }, time.Minute, 50*time.Millisecond)
	assert.Equal(t, "exited", n.State(t, gateway), "it has no restart policy")
	assert.True(t, n.hasDatabase(t, b))
}

func TestARedeployGetsAFreshVolumeAndNewPasswords(t *testing.T) {
	if testing.Short() {
		t.Skip("it deploys a bench three times")
	}
	t.Parallel()
	n, s := newRealNode(t, "node-a"), newService(t, testdb.SQLite(t))
	w, b := s.worker(t, n.node), newBench("node-a", n.machine.Image)
	token, err := s.issuer.Deploy(b)
	require.NoError(t, err)
	made, err := w.Deploy(t.Context(), token, b, NewPasswords(), io.Discard)
	require.NoError(t, err)
	b.ID = made.ID
	requireDenied(t, enforce.CodeCaveat, w.Wipe(t.Context(), token, b))
	require.Equal(t, "running", n.State(t, b.ID))

	for _, containerIsGone := range []bool{false, true} {
		n.run(t, b.ID, `["touch", "/sites/old"]`)
		if containerIsGone {
			require.NoError(t, n.Remove(t.Context(), b.ID))
			require.True(t, n.hasVolume(t, b))
		}
		wipe, err := s.issuer.Wipe(b)
		require.NoError(t, err)
		require.NoError(t, w.Wipe(t.Context(), wipe, b))
		passwords := NewPasswords()
		made, err := w.Deploy(t.Context(), token, b, passwords, io.Discard)
		require.NoError(t, err)
		assert.Equal(t, realengine.Gone, n.State(t, b.ID))
		assert.NotContains(t, n.run(t, made.ID, `["ls", "/sites"]`), "old")
		assert.Equal(t, "\n"+passwords.Admin+"\n"+passwords.Database+"\n", n.text(t, made.ID, "/sites/"+b.Site+"/settings"))
		assert.Equal(t, passwords.Database+"\n", n.text(t, databaseServer, "/databases/"+b.Database+"/password"))

		require.NoError(t, w.Wipe(t.Context(), wipe, b))
		require.Equal(t, "running", n.State(t, made.ID), "a job that is delivered twice leaves the new bench alone")
		b.ID = made.ID
	}
}
