package engines_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/realengine"
	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/primitives"
)

func (contract) AProfilesArgsFollowTheImagesEntrypoint(t *testing.T, w *world) {
	image := w.daemon.Registry(t).Push(t, "app:1", w.daemon.Image(t), "/probe", "argv")
	client := w.client(setup{secrets: map[string]string{"login": realtest.RegistryLogin}, catalog: fmt.Sprintf(`
profiles:
  args: {image: %[1]q, pull: missing, registry_auth: login, args: [--fast, a b, --then, sleep], log: local}
  argv: {image: %[1]q, argv: [/probe, echo, replaced, --then, sleep], log: json-file}
`, image.Name)})
	w.awaitLog(client, w.launch(client, "a", "args"), `["--fast","a b"]`+"\n")
	w.awaitLog(client, w.launch(client, "b", "argv"), "replaced\n")
}

func (contract) AProfilesLimitsAndHostsHoldInside(t *testing.T, w *world) {
	client := w.client(setup{catalog: `
profiles:
  box:
    image: $IMAGE
    shm_size: 7m
    ulimits: {nofile: {soft: 777, hard: 999}, nproc: 5000, core: 0, fsize: -1, msgqueue: {soft: 100, hard: 200}}
    extra_hosts: ["cache:10.9.8.7", "six:fd00::7"]
    log: none
commands:
  look: {argv: [/probe, read, /proc/1/limits, --then, read, /proc/mounts, --then, read, /etc/hosts], effect: read}
`})
	c := w.launch(client, "a", "box")
	seen := w.output(client, c, "look")
	for _, want := range []string{
		`open files +777 +999 `, `core file size +0 +0 `, `Max file size +unlimited +unlimited `, `msgqueue size +100 +200 `,
		`/dev/shm tmpfs \S*size=7168k`, `10\.9\.8\.7\s+cache\n`, `fd00::7\s+six\n`,
	} {
		assert.Regexp(t, want, seen)
	}
	found, err := client.Inspect(t.Context(), c)
	require.NoError(t, err)
	assert.Equal(t, "none", found.LogDriver)
}

func (contract) AProfilesPortsAreOnLoopbackAndItsAliasesOnEachNetwork(t *testing.T, w *world) {
	client := w.client(setup{catalog: `
profiles:
  db:
    image: $IMAGE
    ports: ["3306", "127.0.0.1:13306:3306", "0.0.0.0:13053:53/udp"]
    networks: [{name: $PREFIX-front, aliases: [db, sql]}, {name: $PREFIX-back, internal: true, aliases: [store]}]
`})
	found, err := client.Inspect(t.Context(), w.launch(client, "a", "db"))
	require.NoError(t, err)
	assert.Subset(t, found.Networks[w.name("front")].Aliases, []string{"db", "sql"})
	assert.Contains(t, found.Networks[w.name("back")].Aliases, "store")
	assert.NotContains(t, found.Networks[w.name("back")].Aliases, "db")
	require.Len(t, found.Ports, 3)
	chosen := found.Ports[2].Host.Port()
	assert.Equal(t, []primitives.Port{
		{Number: 53, Protocol: "udp", Host: netip.MustParseAddrPort("0.0.0.0:13053")},
		{Number: 3306, Protocol: "tcp", Host: netip.MustParseAddrPort("127.0.0.1:13306")},
		{Number: 3306, Protocol: "tcp", Host: netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), chosen)},
	}, found.Ports)

	// The engine holds the port on that address, and on no other.
	for _, port := range []uint16{chosen, 13306} {
		_, err = w.daemon.Listen(fmt.Sprint("127.0.0.1:", port))
		require.ErrorContains(t, err, "in use")
		other, err := w.daemon.Listen(fmt.Sprint("127.0.0.2:", port))
		require.NoError(t, err)
		require.NoError(t, other.Close())
	}
}

func (contract) AProfilesRestartPolicyRestartsIt(t *testing.T, w *world) {
	client := w.client(setup{catalog: `
profiles:
  failing: {image: $IMAGE, argv: [/probe, echo, up, --then, exit, "3"], restart: "on-failure:2"}
  kept: {image: $IMAGE, restart: unless-stopped}
`})
	w.awaitLog(client, w.launch(client, "a", "failing"), strings.Repeat("up\n", 3))
	c := w.launch(client, "b", "kept")
	w.is(primitives.Done)(client.Stop(t.Context(), c))
	found, err := client.Inspect(t.Context(), c)
	require.NoError(t, err)
	assert.Equal(t, []any{primitives.RestartUnlessStopped, primitives.Exited}, []any{found.RestartPolicy, found.State})
}

func (contract) AProfilesStopSignalAndGraceAreUsed(t *testing.T, w *world) {
	client := w.client(setup{catalog: `
profiles:
  hangs-up: {image: $IMAGE, argv: [/probe, stubborn], stop_signal: HUP, stop_grace: 50s}
  deaf: {image: $IMAGE, argv: [/probe, stubborn], stop_grace: 1s}
`})
	for profile, want := range map[string][2]int{"hangs-up": {128 + 1, 50}, "deaf": {128 + 9, 1}} {
		c := w.launch(client, profile, profile)
		w.awaitLog(client, c, "ready\n")
		w.is(primitives.Done)(client.Stop(t.Context(), c))
		var found struct {
			State  struct{ ExitCode int }
			Config struct{ StopTimeout int }
		}
		w.daemon.Must(t, "GET", "/containers/"+c+"/json", "", &found)
		assert.Equal(t, want, [2]int{found.State.ExitCode, found.Config.StopTimeout}, profile)
	}
}

func (contract) AProfileThatRemovesItselfLeavesNoHome(t *testing.T, w *world) {
	first, image := w.run("first", `{"Cmd":["/probe","write","/home/app/kept","kept","--then","echo","ready"]}`), w.name("home")
	w.awaitLog(w.client(setup{}), first.Name, "ready\n")
	w.daemon.Must(t, "POST", "/commit?pause=0&container="+first.ID+"&repo="+image, "{}", nil)
	ctx, client := t.Context(), w.client(setup{shim: true, catalog: `
profiles:
  job: {image: "` + image + `", user: app, argv: [/probe, sleep], auto_remove: true, volumes: [{name: $PREFIX-results, target: /results}]}
commands: {use: {argv: [/probe, write, /home/app/new, a, --then, read, /home/app/kept], effect: write}}
`})
	for _, started := range []bool{true, false} {
		c := w.name(fmt.Sprint(started))
		w.is(primitives.Done)(client.Create(ctx, c, "job", nil))
		var found struct {
			Mounts []struct{ Name, Destination string }
		}
		w.daemon.Must(t, "GET", "/containers/"+c+"/json", "", &found)
		homes := slices.DeleteFunc(found.Mounts, func(m struct{ Name, Destination string }) bool { return m.Destination != "/home/app" })
		require.Len(t, homes, 1)
		if started {
			w.is(primitives.Done)(client.Start(ctx, c))
			assert.Equal(t, "kept", w.output(client, c, "use"))
			w.is(primitives.Done)(client.Stop(ctx, c))
		} else {
			w.is(primitives.Done)(client.Remove(ctx, c))
		}
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			for _, path := range []string{"/containers/" + c + "/json", "/volumes/" + homes[0].Name} {
				assert.True(t, realengine.IsNotFound(w.daemon.Call(ctx, "GET", path, "", nil)), path)
			}
		}, patience, poll)
		assert.True(t, w.exists("/volumes/"+w.name("results")))
	}
}
