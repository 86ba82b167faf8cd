package engines_test

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/testing/realengine"
	"github.com/capdock/capdock/primitives"
)

// load gives the engine an image with the probe in it, and returns the digest of its config.
func (w *world) load(name string) (configDigest string) {
	t := w.t
	t.Helper()
	source := w.daemon.Create(t, "source", "")
	reply, err := w.daemon.Open(t.Context(), "GET", "/containers/"+source.ID+"/archive?path=/probe", nil)
	require.NoError(t, err)
	defer reply.Close()
	layer, err := io.ReadAll(reply)
	require.NoError(t, err)
	config := fmt.Sprintf(`{"architecture":%q,"os":"linux","author":%q,"config":{"Cmd":["/probe","sleep"]},`+
		`"rootfs":{"type":"layers","diff_ids":["sha256:%x"]}}`, runtime.GOARCH, name, sha256.Sum256(layer))

	var saved bytes.Buffer
	archive := tar.NewWriter(&saved)
	for file, content := range map[string]string{
		"manifest.json": fmt.Sprintf(`[{"Config":"config.json","RepoTags":[%q],"Layers":["layer.tar"]}]`, name),
		"config.json":   config, "layer.tar": string(layer),
	} {
		require.NoError(t, archive.WriteHeader(&tar.Header{Name: file, Mode: 0o644, Size: int64(len(content))}))
		_, err := io.WriteString(archive, content)
		require.NoError(t, err)
	}
	require.NoError(t, archive.Close())
	w.daemon.Must(t, "POST", "/images/load?quiet=1", saved.String(), nil)
	return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(config)))
}

// checkCaveat checks that inspect and list agree on whether a caveat lets a container through.
func (w *world) checkCaveat(c realengine.Container, caveat string, allowed bool) {
	t := w.t
	t.Helper()
	client := w.client(setup{caveats: []string{caveat, fmt.Sprintf("container.name == %q", c.Name)}})
	_, err := client.Inspect(t.Context(), c.Name)
	if allowed {
		assert.NoError(t, err, caveat)
	} else {
		assert.ErrorIs(t, err, enforce.ErrDenied, caveat)
	}
	listed, err := client.List(t.Context())
	require.NoError(t, err)
	assert.Equal(t, allowed, len(listed) == 1, caveat)
}

func (contract) AnImageFromDockerHubHasOneMeaning(t *testing.T, w *world) {
	short := w.name("hub") + ":latest"
	long := "docker.io/library/" + short
	w.load(long)
	for i, given := range []string{short, long} {
		c := w.daemon.CreateNamed(t, w.name(fmt.Sprint(i)), fmt.Sprintf(`{"Image":%q}`, given))
		found, err := w.client(setup{}).Inspect(t.Context(), c.Name)
		require.NoError(t, err)
		assert.Equal(t, short, found.Image)
		for _, spelling := range []string{short, long, strings.TrimSuffix(short, ":latest")} {
			w.checkCaveat(c, fmt.Sprintf("container.image == %q", spelling), true)
			w.checkCaveat(c, fmt.Sprintf("container.image != %q", spelling), false)
		}
		w.checkCaveat(c, fmt.Sprintf("container.image.startsWith(%q)", w.prefix), true)
		w.checkCaveat(c, `!container.image.startsWith("docker.io/library/")`, false)
		w.checkCaveat(c, fmt.Sprintf(`container.image == "localhost/%s"`, short), false)
	}
}

func (contract) ALocalImageIsKnownByTheNameItWasGiven(t *testing.T, w *world) {
	for i, name := range []string{w.name("plain") + ":1", "localhost/" + w.name("prefixed") + ":1"} {
		w.load(name)
		profile, made := fmt.Sprintf("profiles: {p: {image: %q}}", name), w.name(fmt.Sprint(i))
		_, err := w.client(setup{catalog: profile, caveats: []string{fmt.Sprintf("container.image != %q", name)}}).Create(t.Context(), made, "p", nil)
		require.ErrorIs(t, err, enforce.ErrDenied)
		assert.False(t, w.exists("/containers/"+made+"/json"))

		client := w.client(setup{catalog: profile, caveats: []string{fmt.Sprintf("container.image == %q", name)}})
		w.is(primitives.Done)(client.Create(t.Context(), made, "p", nil))
		w.checkCaveat(realengine.Container{Name: made}, fmt.Sprintf("container.image == %q", name), true)
		w.checkCaveat(realengine.Container{Name: made}, fmt.Sprintf("container.image != %q", name), false)
	}
}

func (contract) APinHoldsInEveryImageStore(t *testing.T, w *world) {
	ctx, image := t.Context(), w.name("pinned")+":1"
	portable := w.load(image)
	c, other := w.run("a", fmt.Sprintf(`{"Image":%q}`, image)), w.run("other", "")
	found, err := w.client(setup{}).Inspect(ctx, c.Name)
	require.NoError(t, err)

	for _, id := range []string{portable, found.ImageID} {
		client := w.client(setup{catalog: fmt.Sprintf("commands: {pinned: {argv: [/probe, echo, ran], effect: read, pin: {image: %q}}}", id)})
		assert.Equal(t, "ran\n", w.output(client, c.Name, "pinned"))
		res, err := client.Exec(ctx, other.Name, "pinned", nil)
		require.ErrorContains(t, err, "pinned to the image")
		assert.Empty(t, res.Stdout)

		w.checkCaveat(c, fmt.Sprintf("container.image_id == %q", id), true)
		w.checkCaveat(c, fmt.Sprintf("container.image_id != %q", id), false)
		w.checkCaveat(other, fmt.Sprintf("container.image_id == %q", id), false)
		w.checkCaveat(other, fmt.Sprintf("container.image_id != %q", id), true)
	}

	next := w.watch(w.client(setup{caveats: []string{fmt.Sprintf("container.image_id != %q", portable)}}))
	w.is(primitives.Done)(w.client(setup{}).Stop(ctx, c.Name))
	w.is(primitives.Done)(w.client(setup{}).Stop(ctx, other.Name))
	assert.Equal(t, other.ID, next().Container.ID)
}
