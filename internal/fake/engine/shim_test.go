package fakeengine_test

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/docker/engine"
	fakeengine "github.com/capdock/capdock/internal/fake/engine"
)

func TestTheLibraryFindsTheShimOnlyWhereItIsPlayed(t *testing.T) {
	for _, played := range []bool{false, true} {
		e := fakeengine.New(fakeengine.Config{Shim: played})
		t.Cleanup(e.Close)
		_, err := e.Add(fakeengine.Container{Name: "web"})
		require.NoError(t, err)
		library, err := engine.New(engine.Endpoint{Dial: e.Dial})
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, library.Close()) })

		web, err := library.Inspect(t.Context(), "web")
		require.NoError(t, err)
		require.Equal(t, played, library.CanHaveShim(web, nil))
		if played {
			session, err := library.OpenShim(t.Context(), web, nil, "")
			require.NoError(t, err)
			session.Close()
			assert.Empty(t, e.Changes())
		}
	}
}

func TestTheEngineLinksNoDockerClient(t *testing.T) {
	linked, err := exec.Command("go", "list", "-deps", ".").Output()
	require.NoError(t, err)
	assert.Contains(t, string(linked), "github.com/moby/moby/api")
	assert.NotContains(t, string(linked), "github.com/moby/moby/client")
}
