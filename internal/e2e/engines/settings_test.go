package engines_test

import (
	"archive/tar"
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/primitives"
)

// volumes returns the names of the volumes that were made for a container.
func (w *world) volumes(container string) (names []string) {
	var listed struct {
		Volumes []struct {
			Name   string
			Labels map[string]string
		}
	}
	w.daemon.Must(w.t, "GET", "/volumes", "", &listed)
	for _, v := range listed.Volumes {
		if v.Labels["capdock.owner"] == container {
			names = append(names, v.Name)
		}
	}
	return names
}

func (contract) AUserCanWriteWhatItsProfileMounts(t *testing.T, w *world) {
	client := w.client(setup{catalog: `
profiles:
  named: {image: $IMAGE, user: app, tmpfs: [/home], volumes: [{name: $PREFIX-named, target: /own, owned: true}]}
  stranger: {image: $IMAGE, user: "4321:4321", tmpfs: [/home], volumes: [{name: $PREFIX-stranger, target: /own, owned: true}]}
  covering: {image: $IMAGE, user: app, tmpfs: [/own], volumes: [{name: $PREFIX-covering, target: /home, owned: true}]}
commands:
  write: {argv: [/probe, write, /tmp/f, a, --then, write, /home/f, a, --then, write, /own/f, a, --then, env, HOME], effect: write}
  write-spare: {argv: [/probe, write, /.home/f, a], effect: write}
  write-home: {argv: [/probe, write, /home/app/f, a], effect: write}
`})
	for profile, home := range map[string][2]string{
		"named": {"/home/app", "write-home"}, "stranger": {"/.home", "write-spare"}, "covering": {"/home/app", "write-home"},
	} {
		c := w.launch(client, profile, profile)
		assert.Equal(t, home[0], w.output(client, c, "write"), profile)
		w.output(client, c, home[1])
		assert.Equal(t, []string{w.name(profile)}, w.volumes(c))
		w.is(primitives.Done)(client.Remove(t.Context(), c, primitives.Force(), primitives.Volumes()))
		assert.Empty(t, w.volumes(c))
	}
}

func (contract) AHomeWithFilesIsCopiedAndGoesWithItsContainer(t *testing.T, w *world) {
	first, image := w.run("first", `{"Cmd":["/probe","write","/home/app/kept","kept","--then","echo","ready"]}`), w.name("home")
	w.awaitLog(w.client(setup{}), first.Name, "ready\n")
	w.daemon.Must(t, "POST", "/commit?pause=0&container="+first.ID+"&repo="+image, "{}", nil)
	client := w.client(setup{catalog: `
profiles: {box: {image: "` + image + `", user: app, argv: [/probe, sleep]}}
commands: {use: {argv: [/probe, write, /home/app/new, a, --then, read, /home/app/kept], effect: write}}
`})
	c := w.launch(client, "a", "box")
	assert.Equal(t, "kept", w.output(client, c, "use"))
	_, err := client.Create(t.Context(), c, "box", nil)
	require.ErrorIs(t, err, primitives.ErrNameTaken)
	assert.Len(t, w.volumes(c), 1)
	w.is(primitives.Done)(client.Remove(t.Context(), c, primitives.Force()))
	assert.Empty(t, w.volumes(c))
}

func (contract) TheShimIsNotItsUsers(t *testing.T, w *world) {
	client := w.client(setup{shim: true, catalog: `
profiles: {box: {image: $IMAGE}}
commands: {snoop: {argv: [/probe, snoop], effect: read}}
`})
	for _, c := range []string{w.launch(client, "made", "box"), w.run("found", `{"User":"app"}`).Name} {
		shim, _, _ := strings.Cut(shimLine(w.output(client, c, "snoop")), ":")
		require.NotEmpty(t, shim)
		// Whoever owns a file may change its mode, and so read it.
		var found struct{ State struct{ Pid int } }
		w.daemon.Must(t, "GET", "/containers/"+c+"/json", "", &found)
		info, err := os.Stat(fmt.Sprintf("/proc/%d/root%s", found.State.Pid, shim))
		require.NoError(t, err)
		header, err := tar.FileInfoHeader(info, "")
		require.NoError(t, err)
		assert.Equal(t, []any{0, int64(0o111)}, []any{header.Uid, header.Mode}, c)
	}
}

func shimLine(processes string) string {
	for line := range strings.Lines(processes) {
		if strings.HasPrefix(line, "/.capdock") {
			return strings.Fields(line)[0]
		}
	}
	return ""
}

func (contract) AHealthCheckKeepsItsArgumentsAndIsAnEvent(t *testing.T, w *world) {
	client := w.client(setup{catalog: `
profiles: {box: {image: $IMAGE, labels: {check: $PREFIX}, healthcheck: {argv: [/probe, write, /tmp/a b, "c  d"], interval: 1s}}}
commands: {read: {argv: [/probe, read, /tmp/a b], effect: read}}
`})
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	labels := map[string]string{"check": w.prefix}
	next, name := w.watch(client, primitives.Labels(labels)), w.name("a")
	w.is(primitives.Done)(client.Create(ctx, name, "box", nil))
	w.is(primitives.Done)(client.Start(ctx, name, primitives.WaitHealthy()))
	require.EventuallyWithT(t, func(t *assert.CollectT) { // each check empties the file for a moment
		res, err := client.Exec(ctx, name, "read", nil)
		require.NoError(t, err)
		assert.Equal(t, "c  d", string(res.Stdout))
	}, patience, poll)
	event := next()
	for event.Action != primitives.ActionHealth {
		event = next()
	}
	assert.Equal(t, primitives.Healthy, event.Container.Health)
}

func (contract) AStopAndARestartGiveTimeToExit(t *testing.T, w *world) {
	ctx, client := t.Context(), w.client(setup{catalog: `
profiles: {box: {image: $IMAGE, labels: {grace: $PREFIX}, argv: [/probe, echo, up, --then, sleep]}}
`})
	next := w.watch(client, primitives.Labels(map[string]string{"grace": w.prefix}))
	c := w.launch(client, "a", "box")
	w.awaitLog(client, c, "up\n")
	w.is(primitives.Done)(client.Restart(ctx, c))
	w.awaitLog(client, c, "up\nup\n")
	w.is(primitives.Done)(client.Stop(ctx, c))
	for deaths := 0; deaths < 2; {
		if event := next(); event.Action == primitives.ActionDie {
			assert.Zero(t, event.Container.ExitCode)
			deaths++
		}
	}
}

func (contract) AWriteThatLooksUnstartedRunsOnce(t *testing.T, w *world) {
	client, c := w.client(setup{catalog: `
commands:
  pretend: {argv: [/probe, exit, "127", "Error: runc: exec failed: OCI runtime attempted to invoke a command that was not found"], effect: write}
`}), w.run("a", "")
	for _, replayed := range []bool{false, true} {
		res, err := client.Exec(t.Context(), c.Name, "pretend", nil, primitives.OperationID("once"))
		require.Error(t, err)
		assert.Equal(t, []any{127, false, replayed}, []any{res.ExitCode, res.RetrySafe, res.Replayed})
	}
}
