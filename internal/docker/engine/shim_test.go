package engine_test

import (
	"path"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/docker/engine"
	"github.com/capdock/capdock/internal/testing/realengine"
	"github.com/capdock/capdock/internal/testing/realengine/realtest"
)

func TestTheShimIsLookedForFirstOnlyWhereItIsLikelyMissing(t *testing.T) {
	docker := realtest.Local(t)
	binary, err := engine.NewShim(realtest.Shim(t))
	require.NoError(t, err)
	defer binary.Close()

	older := docker.Run(t, "older", "")
	recorder := realengine.Record(docker.Dial)
	e, err := engine.New(engine.Endpoint{Dial: recorder.Dial})
	require.NoError(t, err)
	defer e.Close()
	newer := docker.Run(t, "newer", "")

	// open returns the starts, looks and uploads that it takes to open a session.
	open := func(id string) (steps []string) {
		c, err := e.Inspect(t.Context(), id)
		require.NoError(t, err)
		recorder.Reset()
		session, err := e.OpenShim(t.Context(), c, binary, "")
		require.NoError(t, err)
		require.NoError(t, session.Close())
		for _, r := range recorder.Requests() {
			if step := map[string]string{"POST start": "start", "HEAD archive": "look", "PUT archive": "upload"}[r.Method+" "+path.Base(r.Path)]; step != "" {
				steps = append(steps, step)
			}
		}
		return steps
	}
	assert.Equal(t, []string{"start", "look", "upload", "start"}, open(older.ID))
	assert.Equal(t, []string{"start"}, open(older.ID))
	assert.Equal(t, []string{"look", "upload", "start"}, open(newer.ID))
	assert.Equal(t, []string{"start"}, open(newer.ID))
}
