package engine_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/docker/engine"
	fakeengine "github.com/capdock/capdock/internal/fake/engine"
	"github.com/capdock/capdock/internal/testing/realengine/realtest"
)

func open(t *testing.T, endpoint engine.Endpoint) *engine.Engine {
	e, err := engine.New(endpoint)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, e.Close()) })
	return e
}

func TestRemoveVolumesOfTakesOnlyWhatAGoneContainerOwned(t *testing.T) {
	test := func(t *testing.T, e *engine.Engine, image string, volumes func() []string) {
		create := func(name string, mounted ...bound.Volume) *engine.Container {
			spec := &bound.Container{Image: image, Volumes: mounted}
			spec.Private = func() bound.Private { return bound.Private{} }
			c, err := e.Create(t.Context(), name, spec, nil)
			require.NoError(t, err)
			return c
		}
		owned := func(name string) bound.Volume { return bound.Volume{Name: name, Target: "/" + name, Owned: true} }
		create("live", owned("used"))
		for _, c := range []*engine.Container{
			create("job", owned("one"), owned("two"), bound.Volume{Name: "shared", Target: "/shared"}), create("job-2", owned("other")),
		} {
			_, err := e.Remove(t.Context(), c, false, false)
			require.NoError(t, err)
		}
		for i, name := range []string{"job", "job", "live", "never", ""} {
			removed, err := e.RemoveVolumesOf(t.Context(), name)
			require.NoError(t, err)
			assert.Equal(t, i == 0, removed, name)
			assert.ElementsMatch(t, []string{"used", "shared", "other"}, volumes())
		}
	}
	t.Run("memory", func(t *testing.T) {
		memory := fakeengine.New(fakeengine.Config{AnyImage: true})
		t.Cleanup(memory.Close)
		test(t, open(t, engine.Endpoint{Dial: memory.Dial}), "app", memory.Volumes)
	})
	t.Run("docker", func(t *testing.T) {
		docker := realtest.Private(t)
		test(t, open(t, engine.Endpoint{Host: docker.Host()}), docker.Image(t), func() (names []string) {
			var listed struct{ Volumes []struct{ Name string } }
			docker.Must(t, "GET", "/volumes", "", &listed)
			for _, v := range listed.Volumes {
				names = append(names, v.Name)
			}
			return names
		})
	})
}

func TestAPorterThatACrashLeftDoesNotKeepAVolume(t *testing.T) {
	docker := realtest.Private(t)
	e := open(t, engine.Endpoint{Host: docker.Host()})
	docker.Must(t, "POST", "/volumes/create", `{"Name": "data", "Labels": {"capdock.owner": "job"}}`, nil)
	const mounting = `{"HostConfig": {"Binds": ["data:/data"]}}`
	docker.CreateNamed(t, "capdock-giver-job-abc", mounting)
	other := docker.CreateNamed(t, "capdock-giver-job-2-abc", mounting)
	_, err := e.RemoveVolumesOf(t.Context(), "job")
	require.ErrorContains(t, err, "in use")
	require.Equal(t, "created", docker.State(t, other.ID))

	require.NoError(t, docker.Remove(t.Context(), other.ID))
	removed, err := e.RemoveVolumesOf(t.Context(), "job")
	require.NoError(t, err)
	assert.True(t, removed)
}
