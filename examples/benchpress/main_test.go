package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/primitives/primitivestest/bypass"
)

func TestTheDayPlaysAndLeavesNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("it deploys two benches")
	}
	daemon := realtest.Private(t)
	daemon.ShellImage(t)
	t.Setenv("DOCKER_HOST", daemon.Host())
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out, listen(t, daemon)), &out)
	for _, want := range []string{
		"node-a: pulled 127.0.0.1:", "node-b: benchpress-db is healthy", "network 0: failed", "on benchpress-1", "welcome to " + title, "password [redacted]",
		"node-b removed []", "node-b removed [bench-example-trial]", "node-b: denied", "node-a: torn down\nnode-a: torn down",
	} {
		assert.Contains(t, out.String(), want)
	}
	assert.Equal(t, 2, strings.Count(out.String(), "creating crm.example.com"), "the redeploy finds no site")
	for _, path := range []string{"/containers/json?all=1", `/images/json?filters={"label":["registry"]}`, `/networks?filters={"type":["custom"]}`} {
		var left []any
		daemon.Must(t, "GET", path, "", &left)
		assert.Empty(t, left, path)
	}
	var left struct{ Volumes []any }
	daemon.Must(t, "GET", `/volumes?filters={"name":["bench"]}`, "", &left)
	assert.Empty(t, left.Volumes)
}

func TestTheServiceHasNoWayAroundTheFleet(t *testing.T) {
	if testing.Short() {
		t.Skip("it loads the package and its imports")
	}
	bypass.Check(t, bypass.Config{Patterns: []string{"."}})
}
