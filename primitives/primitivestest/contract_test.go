package primitivestest_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/testing/memprobe"
	"github.com/capdock/capdock/internal/testing/realengine"
	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

const contractCatalog = `
commands:
  echo: {argv: [/probe, echo, "{word}"], effect: read, params: {word: {type: choice, choices: [hello]}}}
  fail: {argv: [/probe, exit, "3", oops], effect: read}
  cat: {argv: [/probe, cat], effect: read, stdin_data: true}
  who: {argv: [/probe, id, --then, pwd], effect: read, user: app, dir: /tmp}
  leak: {argv: [/probe, leak, KEY, "64"], effect: read, secrets: {KEY: key}}
  missing: {argv: [/no-such-program], effect: read}
  hang: {argv: [/probe, sleep], effect: read, timeout: 300ms}
  serve: {argv: [/probe, sleep], effect: write, detach: true, timeout: 1s}
  show: {argv: [/probe, echo, "{file}"], effect: read, params: {file: {type: path}}}
profiles:
  box: {image: %q, argv: [/probe, lines, "3", --then, sleep], tmpfs: [/work], labels: {suite: %q}, memory: 64m}
roots:
  work: {path: /work}
`

// A world is one engine, seen only through a client, and a container that was made for one test.
type world struct {
	*primitives.Client
	kit       *primitivestest.Kit
	ctx       context.Context
	shim      bool
	box       string
	ownLabels primitives.Option
}

func newWorld(t *testing.T, onDocker, shim bool) world {
	w := world{ctx: t.Context(), shim: shim, box: realengine.UniqueName("contract")}
	w.ownLabels = primitives.Labels(map[string]string{"suite": w.box})
	config := primitivestest.Config{NoShim: !shim, Secrets: map[string]string{"key": "hunter2hunter2"}}
	image := memprobe.Image
	var docker *realtest.Engine
	if onDocker {
		docker = realtest.Local(t)
		image = docker.Image(t)
		config.Fleet = func(c *primitives.Config) {
			if c.Nodes["node-a"] = (primitives.Node{Host: docker.Host()}); shim {
				c.Shim = realtest.Shim(t)
			}
		}
	}
	config.CatalogYAML = fmt.Sprintf(contractCatalog, image, w.box)
	if w.kit = primitivestest.New(t, config); !onDocker {
		memprobe.Install(w.kit.Node("node-a"))
	}
	w.Client = w.kit.Client(w.kit.Token(grant(w.box, capability.Verbs()...)), "node-a")

	made, err := w.Create(w.ctx, w.box, "box", nil)
	require.NoError(t, err)
	if onDocker {
		docker.RemoveLater(t, made.Container.ID)
	}
	assert.Equal(t, "done created", said(made, nil))
	assert.Equal(t, "done running", said(w.Start(w.ctx, w.box)))
	return w
}

func said(res primitives.Result, err error) string {
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(res.Outcome, " ", res.Container.State)
}

// TestContract holds the engine in memory to what Docker does. The steps of a run share a container.
func TestContract(t *testing.T) {
	for name, c := range map[string]struct{ onDocker, shim bool }{
		"memory with the shim": {false, true}, "memory without": {false, false},
		"Docker with the shim": {true, true}, "Docker without": {true, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, c.onDocker, c.shim)
			t.Run("observing", w.observing)
			t.Run("commands", w.commands)
			t.Run("files", w.files)
			t.Run("denials", w.denials)
			t.Run("lifecycle", w.lifecycle)

			untried := map[capability.Verb]bool{}
			for _, verb := range capability.Verbs() {
				untried[verb] = true
			}
			for _, record := range w.kit.Audit() {
				if record.Event == enforce.EventAllowed {
					delete(untried, record.Verb)
				}
			}
			assert.Empty(t, untried, "the contract covers every verb")
		})
	}
}

func (w world) observing(t *testing.T) {
	found, err := w.Inspect(w.ctx, w.box)
	require.NoError(t, err)
	assert.Equal(t, []any{w.box, w.box, primitives.Running}, []any{found.Name, found.Labels["suite"], found.State})
	assert.WithinDuration(t, time.Now(), found.Created, 5*time.Minute)

	listed, err := w.List(w.ctx, w.ownLabels)
	require.NoError(t, err)
	require.Len(t, listed, 1)
	assert.Equal(t, []string{found.ID, found.ImageID}, []string{listed[0].ID, listed[0].ImageID})

	hazards, err := w.Hazards(w.ctx, w.box)
	require.NoError(t, err)
	assert.Empty(t, hazards)

	assert.EventuallyWithT(t, func(t *assert.CollectT) {
		out, err := w.Logs(w.ctx, w.box, primitives.Tail(2))
		assert.NoError(t, err)
		assert.Equal(t, "line 2\nline 3\n", string(out.Stdout))
	}, 20*time.Second, 5*time.Millisecond)

	stats, err := w.Stats(w.ctx, w.box)
	require.NoError(t, err)
	assert.EqualValues(t, 64<<20, stats.MemoryLimit)
	assert.NotZero(t, stats.Pids)
}

func (w world) commands(t *testing.T) {
	for _, c := range []struct {
		command string
		args    primitives.Args
		option  primitives.Option
		want    string
	}{
		{command: "echo", args: primitives.Args{"word": "hello"}, want: `done 0 "hello\n" ""`},
		{command: "fail", want: `failed 3 "" "oops\n"`},
		{command: "cat", option: primitives.Stdin(strings.NewReader("fed")), want: `done 0 "fed" ""`},
		{command: "who", want: `done 0 "uid=1000 gid=1000\n/tmp\n" ""`},
	} {
		res, err := w.Exec(w.ctx, w.box, c.command, c.args, c.option)
		assert.Equal(t, c.want, fmt.Sprintf("%s %d %q %q", res.Outcome, res.ExitCode, res.Stdout, res.Stderr), err)
		assert.Equal(t, w.shim, res.Supervised)
	}

	res, _ := w.Exec(w.ctx, w.box, "leak", nil)
	assert.NotEmpty(t, res.Stdout)
	assert.NotContains(t, string(res.Stdout)+string(res.Stderr), "hunter2")
	assert.ErrorIs(t, errorOf(w.Exec(w.ctx, w.box, "missing", nil)), primitives.ErrNotStarted)

	hung, _ := w.Exec(w.ctx, w.box, "hang", nil)
	served, err := w.Exec(w.ctx, w.box, "serve", nil)
	if w.shim {
		assert.Equal(t, primitives.TimedOut, hung.Outcome)
		assert.True(t, served.Detached, err)
	} else {
		assert.Equal(t, primitives.Unknown, hung.Outcome)
		assert.ErrorIs(t, err, primitives.ErrNeedsShim)
	}
}

func (w world) files(t *testing.T) {
	written, err := w.WriteFile(w.ctx, w.box, "work", "src/a.txt", []byte("one\ntwo\n"))
	if !w.shim {
		assert.ErrorIs(t, err, primitives.ErrNeedsShim)
		assert.ErrorIs(t, errorOf(w.ReadFile(w.ctx, w.box, "work", "src/a.txt")), primitives.ErrNeedsShim)
		assert.ErrorIs(t, errorOf(w.DeleteFile(w.ctx, w.box, "work", "src/a.txt")), primitives.ErrNeedsShim)
		return
	}
	require.NoError(t, err)
	first := primitives.IfVersion(written.Versions["src/a.txt"])
	require.NoError(t, errorOf(w.EditFile(w.ctx, w.box, "work", "src/a.txt", "one", "1", first)))
	assert.ErrorIs(t, errorOf(w.EditFile(w.ctx, w.box, "work", "src/a.txt", "two", "2", first)), primitives.ErrStale)
	require.NoError(t, errorOf(w.PatchFiles(w.ctx, w.box, "work", "--- a/src/a.txt\n+++ b/src/a.txt\n@@ -1,2 +1,2 @@\n 1\n-two\n+2\n")))

	file, err := w.ReadFile(w.ctx, w.box, "work", "src/a.txt")
	require.NoError(t, err)
	assert.Equal(t, []string{"1\n2\n", "-rw-r--r--"}, []string{string(file.Data), file.Mode.String()})
	matches, err := w.Grep(w.ctx, w.box, "work", ".", primitives.Search{Pattern: "2"})
	require.NoError(t, err)
	assert.Equal(t, []primitives.Match{{Path: "src/a.txt", Line: 2, Text: "2"}}, matches.Items)
	found, err := w.FindFiles(w.ctx, w.box, "work", ".", "**/*.txt")
	require.NoError(t, err)
	assert.Len(t, found.Items, 1)
	shown, err := w.Exec(w.ctx, w.box, "show", primitives.Args{"file": "src/a.txt"})
	require.NoError(t, err)
	assert.Equal(t, "/work/src/a.txt\n", string(shown.Stdout))

	for _, want := range []primitives.Outcome{primitives.Done, primitives.Unchanged} {
		deleted, err := w.DeleteFile(w.ctx, w.box, "work", "src/a.txt")
		assert.Equal(t, want, deleted.Outcome, err)
	}
	assert.ErrorIs(t, errorOf(w.StatFile(w.ctx, w.box, "work", "src/a.txt")), primitives.ErrNoFile)

	require.NoError(t, errorOf(w.Restart(w.ctx, w.box)))
	listed, err := w.ListFiles(w.ctx, w.box, "work", ".")
	require.NoError(t, err)
	assert.Empty(t, listed.Items, "a tmpfs does not outlast a stop")
}

func (w world) denials(t *testing.T) {
	labelled := grant(w.box, capability.Stop)
	labelled.Labels = map[string]string{"suite": "another"}
	client := w.kit.Client(w.kit.Token(labelled), "node-a")
	w.kit.Denied(t, enforce.CodeLabel, func() error { return errorOf(client.Stop(w.ctx, w.box)) })
	assert.Equal(t, "unchanged running", said(w.Start(w.ctx, w.box)))
}

func (w world) lifecycle(t *testing.T) {
	assert.ErrorIs(t, errorOf(w.Create(w.ctx, w.box, "box", nil)), primitives.ErrNameTaken)
	refused, err := w.Remove(w.ctx, w.box)
	assert.Equal(t, primitives.Failed, refused.Outcome, err)
	assert.Equal(t, "done paused", said(w.Pause(w.ctx, w.box)))
	assert.Equal(t, "unchanged paused", said(w.Pause(w.ctx, w.box)))
	assert.ErrorIs(t, errorOf(w.Exec(w.ctx, w.box, "fail", nil)), primitives.ErrPaused)
	assert.Equal(t, "done running", said(w.Unpause(w.ctx, w.box)))
	assert.Equal(t, "done running", said(w.Kill(w.ctx, w.box, primitives.SIGWINCH)))
	assert.Equal(t, "done exited", said(w.Kill(w.ctx, w.box, primitives.SIGKILL)))
	code, err := w.WaitExit(w.ctx, w.box)
	assert.Equal(t, 137, code, err)
	restarted, err := w.Restart(w.ctx, w.box)
	assert.Equal(t, "done running", said(restarted, err))

	watching, cancel := context.WithTimeout(w.ctx, time.Minute)
	defer cancel()
	var actions []primitives.Action
	ended, errSeenAll := make(chan error), errors.New("seen all")
	go func() {
		ended <- w.Events(watching, func(e primitives.Event) error {
			if actions = append(actions, e.Action); e.Action == primitives.ActionDestroy {
				return errSeenAll
			}
			return nil
		}, w.ownLabels, primitives.Since(restarted.Container.Started))
	}()

	assert.Equal(t, "done exited", said(w.Stop(w.ctx, w.box)))
	assert.Equal(t, "unchanged exited", said(w.Stop(w.ctx, w.box)))
	assert.ErrorIs(t, errorOf(w.Exec(w.ctx, w.box, "fail", nil)), primitives.ErrNotRunning)
	assert.ErrorIs(t, errorOf(w.Stats(w.ctx, w.box)), primitives.ErrNotRunning)
	assert.Equal(t, "done gone", said(w.Remove(w.ctx, w.box)))
	assert.Equal(t, "unchanged gone", said(w.Remove(w.ctx, w.box)))
	assert.ErrorIs(t, errorOf(w.Inspect(w.ctx, w.box)), primitives.ErrNotFound)

	require.ErrorIs(t, <-ended, errSeenAll)
	// Docker does not fix the order of die and stop.
	assert.ElementsMatch(t, []primitives.Action{"kill", "die", "stop", "destroy"}, actions[max(0, len(actions)-4):])
}
