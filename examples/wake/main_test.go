package main

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

func TestNoEventIsMissedAcrossExpiriesAndAChangeOfKey(t *testing.T) {
	realtest.Local(t)
	var out strings.Builder
	require.NoError(t, practise(t.Context(), &out, 4*time.Second))
	assert.Equal(t, "visit 1: pause\nvisit 2: unpause die\nvisit 3: start pause\nvisit 4: unpause die\n", out.String())
}

func newKit(t *testing.T) *primitivestest.Kit {
	naps := map[string]string{"naps": "true"}
	return primitivestest.New(t, primitivestest.Config{Nodes: primitivestest.Nodes{
		"node-a": {{Name: "app-wiki", Labels: naps, State: primitives.Paused}, {Name: "app-shop"}, {Name: "db", Labels: naps}},
		"node-b": {{Name: "app-wiki", Labels: naps}},
	}})
}

func TestTheGrantReachesOnlyAppsThatOptedIn(t *testing.T) {
	kit := newKit(t)
	kit.Reach(t, kit.Token(grant)).Exactly(t,
		"inspect node-a/app-wiki", "events node-a/app-wiki", "start node-a/app-wiki", "stop node-a/app-wiki", "pause node-a/app-wiki")
}

func TestTheLastUserPutsItToSleepHoursLater(t *testing.T) {
	kit := newKit(t)
	client, err := kit.Fleet.ClientFrom(t.Context(), kit.Source(capability.Spec{Grants: []capability.Grant{grant}}), "node-a")
	require.NoError(t, err)
	n := &napper{client: client, container: "app-wiki"}
	state := func() primitives.State {
		c, _ := kit.Node("node-a").Container("app-wiki")
		return c.State
	}
	require.NoError(t, n.use(t.Context(), false, func() {
		require.NoError(t, n.use(t.Context(), false, func() { kit.Advance(5 * time.Hour) }))
		assert.Equal(t, primitives.Running, state())
	}))
	assert.Equal(t, primitives.Paused, state())

	other := &napper{client: client, container: "app-shop"}
	kit.Denied(t, enforce.CodeLabel, func() error { return other.use(t.Context(), true, func() { t.Error("it was used") }) })
}
