package engines_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/primitives"
)

const wrongPassword = "not-the-Password-31"

// puller returns a client with a profile of each kind for an image.
func (w *world) puller(image string, pins ...string) *primitives.Client {
	catalog := strings.ReplaceAll(`
profiles:
  never: {image: PULLED}
  missing: {image: PULLED, pull: missing, registry_auth: login, volumes: [{name: $PREFIX-data, target: /data}]}
  always: {image: PULLED, pull: always, registry_auth: login}
  anonymous: {image: PULLED, pull: always}
  wrong: {image: PULLED, pull: always, registry_auth: wrong}
commands:
  stamp: {argv: [/probe, read, `+realtest.StampPath+`], effect: read}
`, "PULLED", fmt.Sprintf("%q", image))
	for i, pin := range pins {
		catalog += fmt.Sprintf("  pinned-%d: {argv: [/probe, echo, ran], effect: read, pin: {image: %q}}\n", i, pin)
	}
	return w.client(setup{catalog: catalog, secrets: map[string]string{"login": realtest.RegistryLogin, "wrong": realtest.RegistryUser + ":" + wrongPassword}})
}

// failsToPull returns the error of a create that must make nothing.
func (w *world) failsToPull(ctx context.Context, client *primitives.Client, profile string) error {
	t := w.t
	t.Helper()
	volume := "/volumes/" + w.name("data")
	existed := w.exists(volume)
	res, err := client.Create(ctx, w.name("failed"), profile, nil)
	require.ErrorIs(t, err, primitives.ErrPullFailed)
	assert.Equal(t, []any{primitives.Failed, true}, []any{res.Outcome, res.RetrySafe})
	assert.False(t, w.exists("/containers/"+w.name("failed")+"/json"))
	assert.Equal(t, existed, w.exists(volume))
	assert.NotContains(t, err.Error(), realtest.RegistryPassword)
	assert.NotContains(t, err.Error(), wrongPassword)
	return err
}

func (contract) APullFetchesAnImageWhenItsProfileSays(t *testing.T, w *world) {
	ctx, registry := t.Context(), w.daemon.Registry(t)
	first := registry.Push(t, "app:latest", w.daemon.Image(t))
	client := w.puller(first.Repository)
	_, err := client.Create(ctx, w.name("a"), "never", nil)
	require.ErrorIs(t, err, primitives.ErrNoImage)
	require.Zero(t, registry.Requests())

	var reports []primitives.PullProgress
	w.is(primitives.Done)(client.Create(ctx, w.name("a"), "missing", nil, primitives.OnPull(func(p primitives.PullProgress) { reports = append(reports, p) })))
	require.GreaterOrEqual(t, len(reports), 2)
	assert.Equal(t, primitives.PullProgress{Image: first.Repository}, reports[0])
	assert.True(t, reports[len(reports)-1].Done)

	second, asked := registry.Push(t, "app:latest", w.daemon.Image(t)), registry.Requests()
	assert.Equal(t, first.Stamp, w.output(client, w.launch(client, "b", "missing"), "stamp"))
	assert.Equal(t, asked, registry.Requests())
	assert.Equal(t, second.Stamp, w.output(client, w.launch(client, "c", "always"), "stamp"))
	w.is(primitives.Done)(client.Create(ctx, w.name("d"), "always", nil))

	// The daemon has kept no login, and the image that it has does not stand in.
	assert.ErrorContains(t, w.failsToPull(ctx, client, "anonymous"), "give the profile a registry_auth")
}

func (contract) APullHonoursADigestAndAPin(t *testing.T, w *world) {
	registry := w.daemon.Registry(t)
	for i, tag := range []string{"", ":1"} {
		name := fmt.Sprintf("app%d:1", i)
		wanted, moved := registry.Push(t, name, w.daemon.Image(t)), registry.Push(t, name, w.daemon.Image(t))
		w.is(primitives.Done)(w.puller(moved.Name).Create(t.Context(), w.name(fmt.Sprint("moved", i)), "always", nil))

		client := w.puller(wanted.Repository+tag+"@"+wanted.Digest, wanted.Digest, wanted.ConfigDigest, moved.Digest)
		c := w.launch(client, fmt.Sprint("a", i), "missing")
		assert.Equal(t, wanted.Stamp, w.output(client, c, "stamp"))
		assert.Equal(t, "ran\nran\n", w.output(client, c, "pinned-0")+w.output(client, c, "pinned-1"))
		_, err := client.Exec(t.Context(), c, "pinned-2", nil)
		require.ErrorContains(t, err, "pinned to the image")

		asked := registry.Requests()
		w.is(primitives.Done)(client.Create(t.Context(), w.name(fmt.Sprint("b", i)), "missing", nil))
		assert.Equal(t, asked, registry.Requests())
	}
}

// spoil changes the body of each good reply to a GET whose path holds part.
func spoil(part string, change func([]byte) []byte) func(*http.Response) error {
	return func(reply *http.Response) error {
		if reply.StatusCode != http.StatusOK || reply.Request.Method != http.MethodGet || !strings.Contains(reply.Request.URL.Path, part) {
			return nil
		}
		defer reply.Body.Close()
		body, err := io.ReadAll(reply.Body)
		reply.Body = io.NopCloser(bytes.NewReader(change(body)))
		return err
	}
}

func (contract) APullThatFailsMakesNothing(t *testing.T, w *world) {
	ctx, registry := t.Context(), w.daemon.Registry(t)
	image := registry.Push(t, "app:1", w.daemon.Image(t))
	client := w.puller(image.Name)
	require.ErrorContains(t, w.failsToPull(ctx, client, "wrong"), "the secret that registry_auth names")
	for _, unknown := range []string{":2", "@sha256:" + strings.Repeat("0", 64)} {
		require.ErrorContains(t, w.failsToPull(ctx, w.puller(image.Repository+unknown), "missing"), "its tag or digest")
	}

	// The daemon has answered 200 by the time that it finds a bad layer.
	registry.Tamper(spoil("/blobs/", func(blob []byte) []byte { //nolint:bodyclose // the registry closes it
		return bytes.Replace(blob, []byte(image.Stamp), bytes.ToLower([]byte(image.Stamp)), 1)
	}))
	require.Error(t, w.failsToPull(ctx, client, "missing"))

	registry.Tamper(spoil("/manifests/", func(manifest []byte) []byte { //nolint:bodyclose // the registry closes it
		return bytes.Replace(manifest, []byte(`"schemaVersion"`), []byte(`"SchemaVersion"`), 1)
	}))
	forged := registry.Push(t, "forged:1", w.daemon.Image(t))
	require.Error(t, w.failsToPull(ctx, w.puller(forged.Repository+"@"+forged.Digest), "missing"))

	registry.Tamper(func(reply *http.Response) error {
		if user, password, ok := reply.Request.BasicAuth(); ok {
			text := fmt.Sprintf(`{"errors":[{"code":"DENIED","message":"no room for %s with %s"}]}`, user, password)
			*reply = http.Response{StatusCode: http.StatusForbidden, Header: http.Header{"Content-Type": {"application/json"}}, Body: closeWith(text, reply.Body)}
		}
		return nil
	})
	require.Error(t, w.failsToPull(ctx, client, "missing"))

	given, giveUp := context.WithCancel(ctx)
	registry.Tamper(func(*http.Response) error {
		giveUp()
		return nil
	})
	require.ErrorIs(t, w.failsToPull(given, w.puller(forged.Name), "missing"), context.Canceled)

	registry.Tamper(nil)
	assert.Equal(t, image.Stamp, w.output(client, w.launch(client, "a", "missing"), "stamp"))
}

func closeWith(text string, closer io.Closer) io.ReadCloser {
	return struct {
		io.Reader
		io.Closer
	}{strings.NewReader(text), closer}
}
