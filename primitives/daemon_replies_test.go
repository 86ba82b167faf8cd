package primitives_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

func TestVerbsWorkWhateverTheUnusedSettingsHold(t *testing.T) {
	t.Parallel()
	d := onDocker(t, realtest.Local(t))
	ctx, client := t.Context(), d.client()
	for _, config := range []string{
		`{"ExposedPorts": {"8000-8010/tcp": {}}}`,
		`{"HostConfig": {"NetworkMode": "none", "PortBindings": {"80/tcp": [{"HostIp": "localhost", "HostPort": "8080"}]}}}`,
		`{"HostConfig": {"NetworkMode": "none", "Dns": ["resolver"]}}`,
		`{"MacAddress": "none", "StopTimeout": 9223372036854775807}`,
	} {
		c := d.create(config)
		found, err := client.Inspect(ctx, c.Name)
		require.NoError(t, err, config)
		assert.Equal(t, c.ID, found.ID)
		listed, err := client.List(ctx)
		require.NoError(t, err, config)
		assert.Len(t, listed, 1)
		_, err = client.Hazards(ctx, c.Name)
		require.NoError(t, err, config)
		_, err = client.Stop(ctx, c.Name)
		require.NoError(t, err, config)
		_, err = client.Remove(ctx, c.Name)
		require.NoError(t, err, config)
	}
}

func TestAMissingImageAndUnreadableLogsHaveErrorsOfTheirOwn(t *testing.T) {
	t.Parallel()
	d := onDocker(t, realtest.Local(t), withCatalog(t, `profiles: {p: {image: "capdock-missing:1"}}`))
	_, err := d.client().Create(t.Context(), d.prefix+"-new", "p", nil)
	require.ErrorIs(t, err, primitives.ErrNoImage)
	require.NotErrorIs(t, err, primitives.ErrNotFound)

	_, err = d.client().Logs(t.Context(), d.run(`{"HostConfig": {"NetworkMode": "none", "LogConfig": {"Type": "none"}}}`).Name)
	require.ErrorIs(t, err, primitives.ErrLogsUnreadable)
	_, err = d.client().Logs(t.Context(), d.prefix+"-absent")
	require.NotErrorIs(t, err, primitives.ErrLogsUnreadable)
}

func TestEventsShowAContainersOwnLabels(t *testing.T) {
	t.Parallel()
	m := inMemory(t)
	labels := map[string]string{"name": "ubi9", "signal": "strong"}
	m.engine.Add(primitivestest.Container{Name: m.prefix + "-2", Labels: labels})
	w := watchEvents(t, m.client())
	m.engine.Exit(m.prefix+"-2", 0)
	assert.Equal(t, labels, w.expect("die "+m.prefix+"-2").Container.Labels)
}

func TestEventsMarkOneThatCouldNotBeJudged(t *testing.T) {
	t.Parallel()
	m := inMemory(t)
	w := watchEvents(t, m.client(`container.created < now`))
	m.engine.SetHealth(m.c, "healthy")
	w.expect("health_status " + m.c)
	m.engine.Add(primitivestest.Container{Name: m.prefix + "-2"})
	m.engine.Fail(primitivestest.OpInspect, http.StatusInternalServerError, "busy")
	m.engine.SetHealth(m.prefix+"-2", "healthy")
	m.engine.Exit(m.prefix+"-2", 0)
	w.expect("reconnected ", "die "+m.prefix+"-2")
}

func TestAStartThatMissesAnotherContainerDoesNotCallThisOneAbsent(t *testing.T) {
	t.Parallel()
	m := inMemory(t)
	m.engine.Exit(m.c, 0)
	m.engine.Fail(primitivestest.OpStart, 404, "joining network namespace of container: No such container: vpn")
	_, err := m.client().Start(t.Context(), m.c)
	require.ErrorContains(t, err, "joining network namespace")
	assert.NotErrorIs(t, err, primitives.ErrNotFound)
}
