package engines_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/realengine"
	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/primitives"
)

func TestAFleetOutlivesAnUpgradeOfItsDaemon(t *testing.T) {
	realtest.Docker28Floor.Need(t)
	ctx, daemon := t.Context(), realtest.Installed.Start(t)
	w, wire := newWorld(t, daemon.Engine), realengine.Record(daemon.Dial)
	box := setup{shim: true, catalog: commands + "profiles: {box: {image: $IMAGE}}\n"}
	watcher, creator := w.client(box), w.client(box)
	box.dial = wire.Dial
	client := w.client(box)

	next := w.watch(watcher)
	old := w.launch(client, "old", "box")
	assert.Equal(t, "out\n", w.output(client, old, "greet"))
	assert.Equal(t, primitives.ActionCreate, next().Action)
	_, err := creator.List(ctx)
	require.NoError(t, err)

	daemon.Upgrade(t, realtest.Docker28Floor)
	require.ErrorContains(t, daemon.Call(ctx, "GET", "/v1.41/containers/json", "", nil), "too old")

	// Each fleet's first call after the upgrade succeeds, whichever it is.
	wire.Reset()
	w.is(primitives.Done)(client.Start(ctx, old))
	changes := wire.Changes()
	require.Len(t, changes, 1)
	assert.True(t, strings.HasSuffix(changes[0].Path, "/start"), changes[0])
	assert.Equal(t, "out\n", w.output(client, old, "greet"))
	fresh := w.launch(creator, "new", "box")
	assert.Equal(t, "out\n", w.output(creator, fresh, "greet"))

	var reconnected bool
	for event := next(); event.Container.Name != fresh; event = next() {
		reconnected = reconnected || event.Action == primitives.ActionReconnected
	}
	assert.True(t, reconnected)
}
