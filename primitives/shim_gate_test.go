package primitives_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/testing/alone"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

const (
	shimBox        = "shim-box"
	shimMixedPatch = "--- a/src/a.go\n+++ b/src/a.go\n@@ -1 +1 @@\n-word\n+other\n--- a/src/b.go\n+++ /dev/null\n@@ -1 +0,0 @@\n-word\n"
)

func shimInMemory(t *testing.T, adjust ...func(*primitivestest.Config)) *primitivestest.Kit {
	config := primitivestest.Config{
		Nodes: primitivestest.Nodes{shimNode: {{Name: shimBox, Files: map[string]string{
			"/work/src/a.go": "word\n", "/work/src/b.go": "word\n", "/work/.env": "word\n", "/home/ann/": "", "/home/bob/": "",
		}}}},
		CatalogYAML: `
roots:
  work: {path: /work}
  gone: {path: "/gone/{n}", params: {n: {type: int, max: 1}}}
  home: {path: "/home/{account}", user: "{account}", params: {account: {type: name}}}
commands:
  show: {argv: [cat, "{file}"], effect: read, params: {file: {type: path, root: work}}}
  fetch: {argv: [fetch], effect: read, egress: ["registry.example.com:443"]}
`,
	}
	for _, f := range adjust {
		f(&config)
	}
	return primitivestest.New(t, config)
}

func shimClient(kit *primitivestest.Kit, spec capability.Spec, verbs ...capability.Verb) *primitives.Client {
	grant := shimGrant()
	grant.Values = map[string][]string{"account": {"ann"}}
	token := kit.Token(grant)
	if len(verbs) > 0 {
		spec.Grants = []capability.Grant{{Nodes: grant.Nodes, Containers: grant.Containers, Verbs: verbs, Roots: grant.Roots}}
	}
	spec.TTL = 30 * time.Minute
	return kit.Client(kit.Attenuate(token, spec), shimNode)
}

func shimErr[T any](_ T, err error) error { return err }

func shimPaths(found primitives.Found[primitives.FileInfo]) (paths []string) {
	for _, item := range found.Items {
		paths = append(paths, item.Path)
	}
	return paths
}

func TestShimFileCallsEachNeedTheirOwnVerb(t *testing.T) {
	t.Parallel()
	ctx, word := t.Context(), primitives.Search{Pattern: "word"}
	type c = *primitives.Client
	for verb, calls := range map[capability.Verb][]func(c) error{
		capability.FileRead: {
			func(c c) error { return shimErr(c.ReadFile(ctx, shimBox, "work", ".env")) },
			func(c c) error { return shimErr(c.StatFile(ctx, shimBox, "work", ".env")) },
			func(c c) error { return shimErr(c.ListFiles(ctx, shimBox, "work", ".")) },
			func(c c) error { return shimErr(c.FindFiles(ctx, shimBox, "work", ".", "**")) },
			func(c c) error { return shimErr(c.Grep(ctx, shimBox, "work", ".", word)) },
		},
		capability.FileWrite: {
			func(c c) error { return shimErr(c.WriteFile(ctx, shimBox, "work", "new", nil)) },
			func(c c) error {
				return shimErr(c.PatchFiles(ctx, shimBox, "work", "--- /dev/null\n+++ b/src/c.go\n@@ -0,0 +1 @@\n+word\n"))
			},
		},
		capability.FileDelete: {
			func(c c) error { return shimErr(c.DeleteFile(ctx, shimBox, "work", ".env")) },
		},
	} {
		kit := shimInMemory(t)
		for _, call := range calls {
			for _, held := range []capability.Verb{capability.FileRead, capability.FileWrite, capability.FileDelete} {
				try := func() error { return call(shimClient(kit, capability.Spec{}, held)) }
				if held == verb {
					kit.Allowed(t, try)
				} else {
					kit.Denied(t, enforce.CodeVerb, try)
				}
			}
		}
	}
}

func TestShimPatchThatAlsoDeletesNeedsBothVerbs(t *testing.T) {
	t.Parallel()
	kit := shimInMemory(t)
	patch := func(spec capability.Spec, verbs ...capability.Verb) func() error {
		return func() error {
			return shimErr(shimClient(kit, spec, verbs...).PatchFiles(t.Context(), shimBox, "work", shimMixedPatch))
		}
	}
	kit.Denied(t, enforce.CodeVerb, patch(capability.Spec{}, capability.FileRead, capability.FileWrite))
	kit.Denied(t, enforce.CodeVerb, patch(capability.Spec{}, capability.FileRead, capability.FileDelete))
	kit.Denied(t, enforce.CodeCaveat, patch(capability.Spec{Caveats: []string{`effect != "destructive"`}}))
	kit.Denied(t, enforce.CodeApproval, patch(capability.Spec{Approve: &capability.ApprovalRule{Effects: []capability.Effect{capability.Destructive}}}))
	kit.Allowed(t, patch(capability.Spec{Caveats: []string{`verb == "file-read" || (verb == "file-delete") == (path == "src/b.go")`}}))
	assert.Len(t, kit.Changes(), 2)
}

func TestShimCaveatsSeeEachPathInItsOneSpelling(t *testing.T) {
	t.Parallel()
	ctx, kit := t.Context(), shimInMemory(t)
	kit.Node(shimNode).Handle([]string{"cat"}, primitivestest.Reply("", "", 0))
	client := shimClient(kit, capability.Spec{Caveats: []string{`path != ".env"`}})
	batch := func(last string) error {
		return shimErr(client.ChangeFiles(ctx, shimBox, "work", []primitives.Change{primitives.Write("first", nil), primitives.Delete(last)}))
	}
	for _, name := range []string{".env", "./.env", "src/../.env", ".env/", "x//..//.env"} {
		kit.Denied(t, enforce.CodeCaveat, func() error { return shimErr(client.ReadFile(ctx, shimBox, "work", name)) })
		kit.Denied(t, enforce.CodeCaveat, func() error { return batch(name) })
	}
	kit.Denied(t, enforce.CodeCaveat, func() error { return shimErr(client.Exec(ctx, shimBox, "show", primitives.Args{"file": ".env"})) })
	for _, name := range []string{"/work/.env", "../work/.env", "a\x00", "\xff", ".capdock~journal"} {
		kit.Denied(t, enforce.CodeRequest, func() error { return batch(name) })
	}
	kit.Allowed(t, func() error { return shimErr(client.Exec(ctx, shimBox, "show", primitives.Args{"file": "src/a.go"})) })
	kit.Allowed(t, func() error { return batch("src/a.go") })
}

func TestShimSearchesLeaveNoTraceOfRefusedPaths(t *testing.T) {
	t.Parallel()
	ctx, kit, word := t.Context(), shimInMemory(t), primitives.Search{Pattern: "word"}
	client := shimClient(kit, capability.Spec{Caveats: []string{`path.endsWith("a.go")`}})

	found, err := client.FindFiles(ctx, shimBox, "work", ".", "**", primitives.Limit(1))
	require.NoError(t, err)
	assert.Equal(t, []string{"src/a.go"}, shimPaths(found))
	assert.False(t, found.Truncated)

	matches, err := client.Grep(ctx, shimBox, "work", "src", word)
	require.NoError(t, err)
	assert.Equal(t, []primitives.Match{{Path: "src/a.go", Line: 1, Text: "word"}}, matches.Items)
	records := kit.Audit()
	assert.Equal(t, map[string]string{"in": "src"}, records[len(records)-1].Options)

	for _, refused := range []string{".env", ".env/below", "absent"} {
		matches, err = client.Grep(ctx, shimBox, "work", refused, word)
		assert.NoError(t, err, refused)
		assert.Empty(t, matches.Items, refused)
		found, err = client.ListFiles(ctx, shimBox, "work", refused)
		assert.NoError(t, err, refused)
		assert.Empty(t, found.Items, refused)
	}

	// What is wrong with an allowed path, the root or the query is still said.
	assert.ErrorIs(t, shimErr(client.Grep(ctx, shimBox, "work", "absent/a.go", word)), primitives.ErrNoFile)
	assert.ErrorIs(t, shimErr(client.ListFiles(ctx, shimBox, "gone", ".", primitives.RootArgs(primitives.Args{"n": 1}))), primitives.ErrNoFile)
	assert.ErrorContains(t, shimErr(client.FindFiles(ctx, shimBox, "work", ".", "{a}{a}{a}{a}{a}{a}{a}")), "groups in braces")
}

func TestShimApprovalCoversTheDataAndThePath(t *testing.T) {
	t.Parallel()
	kit := shimInMemory(t)
	client := shimClient(kit, capability.Spec{Approve: &capability.ApprovalRule{Effects: []capability.Effect{capability.Write}}})
	change := func(c primitives.Change, opts ...primitives.Option) func() error {
		return func() error {
			return shimErr(client.ChangeFiles(t.Context(), shimBox, "work", []primitives.Change{c}, opts...))
		}
	}
	approved := primitives.Edit(".env", "word", "other")
	approval := kit.Approve(change(approved)())
	for _, other := range []primitives.Change{
		primitives.Edit(".env", "word", "evil"), primitives.Edit(".env", "wor", "other"), primitives.EditAll(".env", "word", "other"),
		primitives.Edit("src/a.go", "word", "other"), primitives.Write(".env", []byte("other")), approved.IfVersion(primitives.Absent),
	} {
		kit.Denied(t, enforce.CodeApproval, change(other, approval))
	}
	kit.Allowed(t, change(approved, approval))
}

func TestShimOperationIDCoversTheData(t *testing.T) {
	t.Parallel()
	kit := shimInMemory(t)
	client := shimClient(kit, capability.Spec{})
	write := func(data string) (primitives.FileResult, error) {
		return client.WriteFile(t.Context(), shimBox, "work", "file", []byte(data), primitives.OperationID("once"))
	}
	first, err := write("one")
	require.NoError(t, err)
	again, err := write("one")
	require.NoError(t, err)
	assert.True(t, again.Replayed)
	assert.Equal(t, first.Versions, again.Versions)
	kit.Denied(t, enforce.CodeConflict, func() error { return shimErr(write("two")) })
	assert.Len(t, kit.Changes(), 1)
}

func TestShimRootArgumentsMustBeSignedAndPickTheUser(t *testing.T) {
	t.Parallel()
	kit := shimInMemory(t)
	client := shimClient(kit, capability.Spec{})
	write := func(args primitives.Args) func() error {
		return func() error {
			return shimErr(client.WriteFile(t.Context(), shimBox, "home", "file", nil, primitives.RootArgs(args)))
		}
	}
	kit.Denied(t, enforce.CodeArgument, write(nil))
	kit.Denied(t, enforce.CodeArgument, write(primitives.Args{"account": "../bob"}))
	kit.Denied(t, enforce.CodeArgument, write(primitives.Args{"account": "bob"}))
	kit.Allowed(t, write(primitives.Args{"account": "ann"}))

	changes := kit.Node(shimNode).Changes()
	require.Len(t, changes, 1)
	assert.Equal(t, []string{"/home/ann/file", "ann"}, []string{changes[0].Path, changes[0].User})
}

func TestShimMakesNoConnectionThatCannotBeAudited(t *testing.T) {
	t.Parallel()
	for failure, want := range map[error]string{nil: "package", errors.New("disk full"): ""} {
		kit := shimInMemory(t, func(c *primitivestest.Config) {
			c.Hosts = map[string]http.Handler{"registry.example.com": http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				assert.NoError(t, failure, "the server was reached")
				_, _ = io.WriteString(w, "package")
			})}
			c.Enforce = func(c *enforce.Config) {
				c.Audit = func(_ context.Context, r enforce.Record) error {
					return map[enforce.Event]error{enforce.EventEgress: failure}[r.Event]
				}
			}
		})
		kit.Node(shimNode).Handle(nil, func(_ context.Context, p primitivestest.Process) int {
			if response, err := p.HTTPClient().Get("https://registry.example.com/"); err == nil {
				defer response.Body.Close()
				_, _ = io.Copy(p.Stdout, response.Body)
			}
			return 0
		})
		out, err := shimClient(kit, capability.Spec{}).Exec(t.Context(), shimBox, "fetch", nil)
		require.NoError(t, err)
		assert.Equal(t, want, string(out.Stdout))
	}
}

func TestShimSessionOpensOnDemandAndClosesWhenIdle(t *testing.T) {
	alone.InBubble(t, func(t *testing.T) {
		kit := shimInMemory(t)
		client, node := shimClient(kit, capability.Spec{}), kit.Node(shimNode)
		node.Handle(nil, func(context.Context, primitivestest.Process) int { time.Sleep(4 * time.Minute); return 0 })
		sessions := func() (requests int) {
			for _, request := range node.Requests() {
				if request.Op == "shim" {
					requests++
				}
			}
			return requests / 2 // one to create the exec, and one to start it
		}
		stat := func() { require.NoError(t, shimErr(client.StatFile(t.Context(), shimBox, "work", ".env"))) }

		require.NoError(t, shimErr(client.StatFile(t.Context(), shimBox, "work", ".env", primitives.DryRun())))
		assert.Zero(t, sessions())
		for range 3 {
			stat()
			time.Sleep(90 * time.Second)
		}
		require.NoError(t, shimErr(client.Exec(t.Context(), shimBox, "show", primitives.Args{"file": ".env"})), "a long command is not idleness")
		stat()
		assert.Equal(t, 1, sessions())

		time.Sleep(3 * time.Minute)
		stat()
		assert.Equal(t, 2, sessions())
	})
}
