package engines_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/primitives"
)

// The runtime "sandboxed" is runsc under a name that does not say so. "disguised" hides its program's name too.
const gVisorRuntimes = `{"runtimes": {
	"runsc": {"path": %[1]q, "runtimeArgs": ["--network=none"]},
	"sandboxed": {"path": %[1]q, "runtimeArgs": ["--network=none"]},
	"disguised": {"path": %[2]q, "runtimeArgs": ["--network=none"]}
}}`

const gVisorCatalog = `
profiles:
  runsc: {image: $IMAGE, runtime: runsc}
  roomy: {image: $IMAGE, runtime: runsc, pids: 1024} # gVisor needs some 250 for two trees of Go programs
  sandboxed: {image: $IMAGE, runtime: sandboxed}
  disguised: {image: $IMAGE, runtime: disguised}
  runc: {image: $IMAGE}
roots:
  tmp: {path: /tmp}
commands:
  kernel: {argv: [/probe, read, /proc/version], effect: read}
  show: {argv: [/probe, read, /tmp/dir/notes], effect: read}
  cat: {argv: [/probe, cat], effect: read, stdin_data: true}
  fail: {argv: [/probe, exit, "3", broken], effect: read}
  ps: {argv: [/probe, ps], effect: read}
  snoop: {argv: [/probe, snoop], effect: read}
  tree: {argv: [/probe, tree], effect: write}
  tree.timed: {argv: [/probe, tree], effect: write, timeout: 5s}
  leave: {argv: [/probe, background, stubborn, --then, sleep, 1s], effect: write}
  server: {argv: [/probe, background, lines, "100000", 20ms], effect: write, detach: true}
  fetch: {argv: [/probe, fetch, "http://$SERVER/"], effect: read, egress: ["$SERVER"]}
`

// gVisorKernel is how gVisor's made-up /proc/version begins.
const gVisorKernel = "Linux version 4.4.0 "

func startWithGVisor(t *testing.T) *realtest.Engine {
	if testing.Short() {
		t.Skip("it starts a daemon")
	}
	runsc, err := exec.LookPath("runsc")
	if err != nil {
		require.NotEqual(t, "true", os.Getenv("CI"), "CI=true, so this test may not be skipped: %v", err)
		t.Skip(err)
	}
	dir := t.TempDir()
	link, config := filepath.Join(dir, "runtime"), filepath.Join(dir, "daemon.json")
	require.NoError(t, os.Symlink(runsc, link))
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil, gVisorRuntimes, runsc, link), 0o600))
	return realtest.Private(t, "--config-file", config).Engine
}

// A gVisorCase has a world on a daemon with runsc, and a client with the shim.
type gVisorCase struct {
	*world
	*primitives.Client
}

func TestGVisor(t *testing.T) {
	daemon := startWithGVisor(t)
	declared := strings.ReplaceAll(gVisorCatalog, "$SERVER", serveGreeting(t))
	for name, run := range map[string]func(*testing.T, gVisorCase){
		"a default profile runs commands":           gVisorRunsCommands,
		"files are read and changed":                gVisorServesFiles,
		"a command that is cut short is unknown":    gVisorCannotConfirmAKill,
		"leftovers are killed, or kept by detach":   gVisorHandlesLeftovers,
		"only gVisor runs the readable copy":        gVisorAloneRunsTheReadableCopy,
		"a container that no profile made works":    gVisorTakesAnUpload,
		"a runtime in disguise gets a true message": gVisorInDisguise,
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, daemon)
			run(t, gVisorCase{w, w.client(setup{catalog: declared, shim: true})})
		})
	}
}

func (g gVisorCase) launch(profile string) string { return g.world.launch(g.Client, profile, profile) }

func (g gVisorCase) output(container, command string, opts ...primitives.Option) string {
	g.t.Helper()
	return g.world.output(g.Client, container, command, opts...)
}

func gVisorRunsCommands(t *testing.T, g gVisorCase) {
	name := g.launch("runsc")
	assert.Contains(t, g.output(name, "kernel"), gVisorKernel)
	assert.Equal(t, "some input", g.output(name, "cat", primitives.Stdin(strings.NewReader("some input"))))
	assert.Contains(t, g.output(name, "fetch"), greeting)

	res, err := g.Exec(t.Context(), name, "fail", nil)
	require.Error(t, err)
	assert.Equal(t, []any{primitives.Failed, 3, true, "broken\n"}, []any{res.Outcome, res.ExitCode, res.Supervised, string(res.Stderr)})
}

func gVisorServesFiles(t *testing.T, g gVisorCase) {
	name, ctx := g.launch("sandboxed"), t.Context()
	_, err := g.WriteFile(ctx, name, "tmp", "dir/notes", []byte("one\n"))
	require.NoError(t, err)
	_, err = g.ChangeFiles(ctx, name, "tmp", []primitives.Change{primitives.Edit("dir/notes", "one", "two"), primitives.Write("other", []byte("two"))})
	require.NoError(t, err)
	assert.Equal(t, "two\n", g.output(name, "show"))

	file, err := g.ReadFile(ctx, name, "tmp", "dir/notes")
	require.NoError(t, err)
	assert.Equal(t, "two\n", string(file.Data))
	_, err = g.DeleteFile(ctx, name, "tmp", "other")
	require.NoError(t, err)
	_, err = g.ReadFile(ctx, name, "tmp", "other")
	assert.ErrorIs(t, err, primitives.ErrNoFile)
}

// onWrite is a writer that calls itself.
type onWrite func()

func (f onWrite) Write(p []byte) (int, error) { f(); return len(p), nil }

func gVisorCannotConfirmAKill(t *testing.T, g gVisorCase) {
	name := g.launch("roomy")
	res, err := g.Exec(t.Context(), name, "tree.timed", nil)
	if res.Outcome == primitives.TimedOut { // a later gVisor, which has subreapers
		assert.NotContains(t, g.output(name, "ps"), "/probe tree")
		return
	}
	assert.Equal(t, []any{primitives.Unknown, false}, []any{res.Outcome, res.RetrySafe})
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.ErrorContains(t, err, "PR_SET_CHILD_SUBREAPER")

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	res, err = g.Exec(ctx, name, "tree", nil, primitives.Stdout(onWrite(sync.OnceFunc(cancel))))
	assert.Equal(t, primitives.Unknown, res.Outcome)
	assert.ErrorIs(t, err, context.Canceled)

	left := g.output(name, "ps")
	assert.Contains(t, left, "/probe tree orphan", "this is why the outcome is unknown")
	assert.Equal(t, strings.Count(left, "/probe tree orphan"), strings.Count(left, "/probe tree"), "all others are killed:\n%s", left)
}

func gVisorHandlesLeftovers(t *testing.T, g gVisorCase) {
	name := g.launch("runsc")
	res, err := g.Exec(t.Context(), name, "leave", nil)
	require.NoError(t, err)
	assert.Equal(t, primitives.Leftovers{Count: 1, Programs: []string{"probe"}}, res.Killed)
	assert.NotContains(t, g.output(name, "ps"), "stubborn")

	g.output(name, "server")
	time.Sleep(time.Second) // fifty of its writes, any of which would kill it if nobody read them
	assert.Contains(t, g.output(name, "ps"), "lines 100000")
}

func gVisorAloneRunsTheReadableCopy(t *testing.T, g gVisorCase) {
	sandboxed, plain := g.launch("sandboxed"), g.launch("runc")
	assert.Regexp(t, `(?m)^/\.capdock/capdock-shim-\w+-readable: fd=\w+ mem=false `, g.output(sandboxed, "snoop"))
	assert.Regexp(t, `(?m)^/\.capdock/shim: fd=false mem=false environ=""$`, g.output(plain, "snoop"))
	assert.NotContains(t, g.output(plain, "ps"), "-readable")
}

func gVisorTakesAnUpload(t *testing.T, g gVisorCase) {
	const config = `{"User": "1000", "HostConfig": {"Runtime": "runsc", "CapDrop": ["ALL"]}}`
	name := g.run("older", config).Name
	later := g.client(setup{catalog: strings.ReplaceAll(gVisorCatalog, "$SERVER", "127.0.0.1:1"), shim: true})
	res, err := later.Exec(t.Context(), name, "kernel", nil)
	require.NoError(t, err)
	assert.True(t, res.Supervised)
	assert.Contains(t, string(res.Stdout), gVisorKernel)
}

func gVisorInDisguise(t *testing.T, g gVisorCase) {
	res, err := g.Exec(t.Context(), g.launch("disguised"), "kernel", nil)
	assert.Equal(t, []any{primitives.Failed, true}, []any{res.Outcome, res.RetrySafe})
	assert.ErrorContains(t, err, "permission denied")
	assert.ErrorContains(t, err, "has runsc or gvisor in it")
	assert.NotContains(t, err.Error(), "pids limit")
}

const greeting = "hello from the test's own server"

// serveGreeting returns the address of an HTTP server on loopback.
func serveGreeting(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, greeting) }))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}
