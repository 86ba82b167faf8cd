package primitivestest_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

const workshop = `
commands:
  build: {argv: [make], effect: write, secrets: {KEY: build/key}}
  serve: {argv: [serve], effect: write, detach: true, timeout: 100ms}
  fetch:
    argv: [fetch, "{url}"]
    effect: read
    egress: ["registry.example.com:443", "registry.example.com:80", "unserved.example.com:443"]
    params:
      url:
        type: choice
        choices: ["https://registry.example.com/a", "http://registry.example.com/a", "https://other.example.com/a", "https://unserved.example.com/a"]
  offline: {argv: [fetch, "https://registry.example.com/a"], effect: read}
roots:
  work: {path: /work}
`

func newWorkshop(t *testing.T, config primitivestest.Config) (*primitivestest.Kit, *primitivestest.Engine, *primitives.Client) {
	config.CatalogYAML, config.Secrets = workshop, map[string]string{"build/key": "hunter2hunter2"}
	config.Nodes = primitivestest.Nodes{"node-a": {{Name: "box", Files: map[string]string{"/work/in": "source"}}, {Name: "other"}}}
	kit := primitivestest.New(t, config)
	kit.Node("node-a").Handle([]string{"make"}, primitivestest.Reply("built", "", 0))
	return kit, kit.Node("node-a"), kit.Client(kit.Token(grant("*", capability.Verbs()...)), "node-a")
}

func TestTestsScriptsAndFileCallsShareOneTreeForEachContainer(t *testing.T) {
	_, node, client := newWorkshop(t, primitivestest.Config{})
	node.Handle([]string{"make"}, func(_ context.Context, p primitivestest.Process) int {
		source, err := p.Files.ReadFile("/work/in")
		assert.NoError(t, err)
		assert.NoError(t, p.Files.WriteFile("/work/out", append(source, " built"...), 0o644))
		assert.Contains(t, p.Env, "KEY=hunter2hunter2")
		return 0
	})

	require.NoError(t, errorOf(client.EditFile(t.Context(), "box", "work", "in", "source", "new")))
	require.NoError(t, errorOf(client.Exec(t.Context(), "box", "build", nil)))
	file, err := client.ReadFile(t.Context(), "box", "work", "out")
	require.NoError(t, err)
	assert.Equal(t, "new built", string(file.Data))
	box, _ := node.Container("box")
	assert.Equal(t, map[string]string{"/work/in": "new", "/work/out": "new built"}, box.Files)

	listed, err := client.ListFiles(t.Context(), "other", "work", ".")
	require.NoError(t, err, "a declared root exists in every container")
	assert.Empty(t, listed.Items)
	require.NoError(t, node.Files("other").Symlink("/etc", "/work/link"))
	assert.ErrorIs(t, errorOf(client.ReadFile(t.Context(), "other", "work", "link/passwd")), primitives.ErrIsLink)
}

func TestCommandsAndFileChangesAreChangesAndReadingIsNot(t *testing.T) {
	kit, _, client := newWorkshop(t, primitivestest.Config{})
	require.NoError(t, errorOf(client.ReadFile(t.Context(), "box", "work", "in")))
	require.NoError(t, errorOf(client.Grep(t.Context(), "box", "work", ".", primitives.Search{Pattern: "s"})))
	assert.Empty(t, kit.Changes())

	require.NoError(t, errorOf(client.Exec(t.Context(), "box", "build", nil)))
	require.NoError(t, errorOf(client.ChangeFiles(t.Context(), "box", "work", []primitives.Change{primitives.Write("a/b", nil), primitives.Delete("in")})))
	require.NoError(t, errorOf(client.DeleteFile(t.Context(), "box", "work", "a/b")))
	assert.Equal(t, []string{
		`node-a: exec-start box ["make"]`, `node-a: write-file box "/work/a/b"`,
		`node-a: delete-file box "/work/in"`, `node-a: delete-file box "/work/a/b"`,
	}, kit.Changes())
}

func TestFaultsReachCommandsWithAndWithoutTheShim(t *testing.T) {
	for _, noShim := range []bool{false, true} {
		_, node, client := newWorkshop(t, primitivestest.Config{NoShim: noShim})
		node.LoseReply(primitivestest.OpExecStart)
		lost, _ := client.Exec(t.Context(), "box", "build", nil)
		assert.Equal(t, primitives.Unknown, lost.Outcome, "NoShim: %v", noShim)

		node.Fail(primitivestest.OpExecStart, http.StatusConflict, "not now")
		assert.Error(t, errorOf(client.Exec(t.Context(), "box", "build", nil)))

		res, err := client.Exec(t.Context(), "box", "build", nil)
		require.NoError(t, err)
		assert.Equal(t, !noShim, res.Supervised)
	}
}

func TestFaultsReachFileChanges(t *testing.T) {
	_, node, client := newWorkshop(t, primitivestest.Config{})
	node.Fail(primitivestest.OpWriteFile, http.StatusInsufficientStorage, "disk full")
	assert.ErrorContains(t, errorOf(client.WriteFile(t.Context(), "box", "work", "in", []byte("refused"))), "disk full")
	box, _ := node.Container("box")
	assert.Equal(t, map[string]string{"/work/in": "source"}, box.Files)

	node.LoseReply(primitivestest.OpWriteFile)
	res, _ := client.WriteFile(t.Context(), "box", "work", "in", []byte("unheard"))
	assert.Equal(t, primitives.Unknown, res.Outcome)
	box, _ = node.Container("box")
	assert.Equal(t, map[string]string{"/work/in": "unheard"}, box.Files)
}

func TestADetachedScriptRunsUntilItsContainerStops(t *testing.T) {
	_, node, client := newWorkshop(t, primitivestest.Config{})
	lives := make(chan context.Context, 1)
	node.Handle([]string{"serve"}, func(ctx context.Context, p primitivestest.Process) int {
		lives <- ctx
		<-ctx.Done()
		fmt.Fprint(p.Stdout, "nobody hears this")
		return 0
	})
	res, err := client.Exec(t.Context(), "box", "serve", nil)
	require.NoError(t, err)
	assert.True(t, res.Detached)
	life := <-lives
	require.NoError(t, life.Err())
	node.Exit("box", 0)
	assert.Error(t, life.Err())
}

func TestAContainerThatDiesUnderACommandLeavesItUnknown(t *testing.T) {
	_, node, client := newWorkshop(t, primitivestest.Config{})
	node.Handle([]string{"make"}, func(context.Context, primitivestest.Process) int {
		node.OOM("box")
		return 0
	})
	res, _ := client.Exec(t.Context(), "box", "build", nil)
	assert.Equal(t, primitives.Unknown, res.Outcome)
}

func TestEgressReachesOnlyHostsThatAreDeclaredAndServed(t *testing.T) {
	answer := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "package ", r.URL.Path) })
	kit, node, client := newWorkshop(t, primitivestest.Config{Hosts: map[string]http.Handler{"registry.example.com": answer, "other.example.com": answer}})
	node.Handle([]string{"fetch"}, func(_ context.Context, p primitivestest.Process) int {
		reply, err := p.HTTPClient().Get(p.Argv[1])
		if err != nil {
			fmt.Fprint(p.Stdout, err)
			return 1
		}
		defer reply.Body.Close()
		_, err = io.Copy(p.Stdout, reply.Body)
		assert.NoError(t, err)
		return 0
	})

	for url, want := range map[string]string{
		"https://registry.example.com/a": "package /a", "http://registry.example.com/a": "package /a",
		"https://other.example.com/a": "403", "https://unserved.example.com/a": "502",
	} {
		res, _ := client.Exec(t.Context(), "box", "fetch", primitives.Args{"url": url})
		assert.Contains(t, string(res.Stdout), want, url)
	}
	res, _ := client.Exec(t.Context(), "box", "offline", nil)
	assert.Contains(t, string(res.Stdout), "declares no egress")

	var connections int
	for _, record := range kit.Audit() {
		if record.Destination != "" && record.Code != enforce.CodeEgress {
			connections++
		}
	}
	assert.Equal(t, 2, connections)
}
