package primitives_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/realengine"
	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

func TestCreateGivesAVolumeToNoStranger(t *testing.T) {
	t.Parallel()
	docker := realtest.Private(t).Engine
	image := `{image: "` + docker.Image(t) + `", `
	kit := primitivestest.New(t, primitivestest.Config{
		CatalogYAML: `
profiles:
  site: ` + image + `labels: {team: "{team}"}, volumes: [{name: data, target: /data, owned: true}], params: {team: {type: choice, choices: [blue, red], default: blue}}}
  other: ` + image + `labels: {team: blue}, volumes: [{name: data, target: /data, owned: true}]}
  sharer: ` + image + `volumes: [{name: data, target: /data, read_only: true}]}
`,
		Fleet: func(c *primitives.Config) { c.Nodes = map[string]primitives.Node{"node-a": {Host: docker.Host()}} },
	})
	client := kit.Client(kit.Token(createGrant()), "node-a")
	refused := func(name, profile string, args primitives.Args, want string) string {
		t.Helper()
		res, err := client.Create(t.Context(), name, profile, args)
		require.ErrorContains(t, err, want)
		assert.Equal(t, primitives.Failed, res.Outcome)
		assert.Equal(t, realengine.Gone, docker.State(t, name))
		volumes, _ := createNames(t, docker)
		assert.Equal(t, []string{"data"}, volumes)
		return err.Error()
	}
	cycle := func(name, profile string, opts ...primitives.Option) {
		t.Helper()
		_, err := client.Create(t.Context(), name, profile, nil)
		require.NoError(t, err)
		_, err = client.Remove(t.Context(), name, opts...)
		require.NoError(t, err)
	}

	docker.Must(t, "POST", "/volumes/create", `{"Name": "data"}`, nil)
	cycle("job", "sharer", primitives.Volumes())
	assert.NotContains(t, refused("job", "site", nil, "leave out owned"), "remove")
	docker.Must(t, "DELETE", "/volumes/data", "", nil)

	cycle("job", "site")
	assert.NotContains(t, refused("spy", "sharer", nil, "another container owns"), "job")
	refused("job", "sharer", nil, "another profile")
	refused("job", "other", nil, "another profile")
	assert.NotContains(t, refused("job", "site", primitives.Args{"team": "red"}, `the label "team"`), "blue")
	cycle("job", "site", primitives.Volumes())
	cycle("job", "other")
}
