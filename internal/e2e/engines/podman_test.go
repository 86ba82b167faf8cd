package engines_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	layer "github.com/capdock/capdock/internal/docker/engine"
	"github.com/capdock/capdock/internal/docker/hazard"
	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/primitives"
)

// TestPodman holds the cases that need a setting which only Podman has.
func TestPodman(t *testing.T) {
	service := realtest.StartPodman(t)
	service.Image(t)
	for name, run := range map[string]func(*testing.T, *world, *realtest.Podman){
		"hazards that its API hides are found":       podmanShowsHiddenHazards,
		"what cannot be seen counts as present":      podmanDoubtDenies,
		"a setting that it would lose is refused":    podmanRefusesWhatItWouldLose,
		"it is described, with what will not work":   podmanIsDescribed,
		"an image cannot vouch for its own settings": podmanIgnoresAnInheritedOrigin,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(t, newWorld(t, service.Engine), service)
		})
	}
}

var hiddenHazards = []capability.Hazard{capability.HostNamespace, capability.HostMount, capability.Devices, capability.Unconfined}

func (w *world) hazards(client *primitives.Client, container string) []capability.Hazard {
	w.t.Helper()
	findings, err := client.Hazards(w.t.Context(), container)
	require.NoError(w.t, err)
	var found []hazard.Finding
	for _, f := range findings {
		found = append(found, hazard.Finding{Hazard: f.Hazard})
	}
	return hazard.Names(found)
}

// The containers are prepared for the runtime, and their program never starts.
func podmanShowsHiddenHazards(t *testing.T, w *world, service *realtest.Podman) {
	client, image, keys := w.client(setup{}), w.daemon.Image(t), filepath.Join(t.TempDir(), ".ssh")
	require.NoError(t, os.Mkdir(keys, 0o700))
	root := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(root, "probe"), nil, 0o755))
	for i, tc := range []struct {
		args []string
		want capability.Hazard
	}{
		{[]string{"--network=none", image}, ""},
		{[]string{"--network=none", "--device=/dev/net/tun", image}, ""},
		{[]string{"--network=none", "--volume=" + t.TempDir() + ":/x:O", image}, ""},
		{[]string{"--network=none", "--volume=" + keys + ":/x:O", image}, capability.HostMount},
		{[]string{"--network=none", "--rootfs", root, "/probe"}, capability.HostMount},
		{[]string{"--network=ns:/proc/self/ns/net", image}, capability.HostNetwork}, // the service's own
		{[]string{"--network=none", "--ipc=host", image}, capability.HostNamespace},
		{[]string{"--network=none", "--device-cgroup-rule=c 10:200 rwm", image}, capability.Devices},
		{[]string{"--network=none", "--security-opt=unmask=ALL", image}, capability.Unconfined},
	} {
		name := w.name(fmt.Sprint(i))
		service.Command(t, append([]string{"create", "--name", name}, tc.args...)...)
		assert.Subset(t, w.hazards(client, name), hiddenHazards, tc.args)
		service.Command(t, "init", name)
		var want []capability.Hazard
		if tc.want != "" {
			want = append(want, tc.want)
		}
		assert.Equal(t, want, w.hazards(client, name), tc.args)
	}
}

func podmanDoubtDenies(t *testing.T, w *world, _ *realtest.Podman) {
	const box = `
profiles:
  box: {image: $IMAGE}
commands:
  mark: {argv: [/probe, write, /tmp/mark, x], effect: write}
  read: {argv: [/probe, read, /tmp/mark], effect: read, ok_exit: [0, 1]}
`
	local, found := w.client(setup{catalog: box}), w.run("found", "")
	made := w.launch(local, "made", "box")
	assert.Empty(t, w.hazards(local, found.Name))

	// With no socket of its own, a node is on another machine.
	remote, err := layer.New(layer.Endpoint{Dial: w.daemon.Dial})
	require.NoError(t, err)
	defer remote.Close()
	for name, want := range map[string][]capability.Hazard{found.Name: hiddenHazards, made: nil} {
		c, err := remote.Inspect(t.Context(), name)
		require.NoError(t, err)
		findings, err := remote.Hazards(t.Context(), c)
		require.NoError(t, err)
		assert.ElementsMatch(t, want, hazard.Names(findings))
	}

	shared := w.run("shared", `{"HostConfig":{"IpcMode":"host"}}`)
	trusted := w.client(setup{catalog: box, hazards: []capability.Hazard{capability.HostNamespace}})
	_, err = local.Exec(t.Context(), shared.Name, "mark", nil)
	require.ErrorIs(t, err, enforce.ErrDenied)
	assert.Empty(t, w.output(trusted, shared.Name, "read"))
	w.output(local, found.Name, "mark")
}

func podmanIgnoresAnInheritedOrigin(t *testing.T, w *world, service *realtest.Podman) {
	client := w.client(setup{catalog: "profiles: {box: {image: $IMAGE}}"})
	made := w.is(primitives.Done)(client.Create(t.Context(), w.name("made"), "box", nil))
	assert.Empty(t, w.hazards(client, made.Name))
	assert.NotContains(t, made.Labels, "capdock.origin")

	service.Command(t, "commit", made.Name, w.name("image"))
	heir := w.daemon.CreateNamed(t, w.name("heir"), `{"Image":"`+w.name("image")+`"}`)
	var raw struct {
		Config struct{ Labels map[string]string }
	}
	w.daemon.Must(t, "GET", "/containers/"+heir.ID+"/json", "", &raw)
	require.Contains(t, raw.Config.Labels, "capdock.origin")
	assert.ElementsMatch(t, hiddenHazards, w.hazards(client, heir.Name))
}

func podmanRefusesWhatItWouldLose(t *testing.T, w *world, _ *realtest.Podman) {
	client := w.client(setup{catalog: `
profiles:
  runc: {image: $IMAGE, runtime: runc}
  runsc: {image: $IMAGE, runtime: runsc, volumes: [{name: $PREFIX-own, target: /own, owned: true}]}
  equals: {image: $IMAGE, tmpfs: ["/a=b"]}
`})
	name := w.name("a")
	for profile, reason := range map[string]string{"runsc": `not "runsc"`, "equals": "Podman cannot mount"} {
		res, err := client.Create(t.Context(), name, profile, nil)
		require.ErrorContains(t, err, reason)
		assert.Equal(t, primitives.Failed, res.Outcome)
		assert.False(t, w.exists("/containers/"+name+"/json"))
		assert.Empty(t, w.volumes(name))
	}
	w.is(primitives.Done)(client.Create(t.Context(), name, "runc", nil))
}

func podmanIsDescribed(t *testing.T, w *world, _ *realtest.Podman) {
	e, err := layer.New(layer.Endpoint{Host: w.daemon.Host()})
	require.NoError(t, err)
	defer e.Close()
	described, err := e.Describe(t.Context())
	require.NoError(t, err)
	var version struct{ Version, Arch string }
	w.daemon.Must(t, "GET", "/version", "", &version)
	assert.Equal(t, []string{"Podman", version.Version, version.Arch}, []string{described.Product, described.Version, described.Arch})
	assert.Contains(t, described.Limitations, "Health checks run only where Podman has systemd.")
	assert.NotContains(t, fmt.Sprint(described.Limitations), "cannot limit")
}
