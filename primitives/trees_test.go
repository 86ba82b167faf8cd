package primitives_test

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/testing/treetest"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

var sampleTree = treetest.Tree{
	"run.sh": "#!/bin/sh", "src/main.go": "package main", "src/empty": "", "docs/": "", "src/run": "-> ../run.sh", "go": "-> src/run",
	"données/big": strings.Repeat("0123456789", 70_000),
}

// A treeRig is the in-memory container, and a client of it.
type treeRig struct {
	*primitivestest.Kit
	t      *testing.T
	client *primitives.Client
}

func newTreeRig(t *testing.T, adjust ...func(*primitivestest.Config)) treeRig {
	t.Parallel()
	return treeRig{Kit: shimInMemory(t, adjust...), t: t}.under(capability.Spec{})
}

func (r treeRig) under(spec capability.Spec) treeRig {
	r.client = shimClient(r.Kit, spec)
	return r
}

func (r treeRig) caveat(text string) treeRig {
	return r.under(capability.Spec{Caveats: []string{text}})
}

func (r treeRig) put(dir string, tree treetest.Tree, opts ...primitives.Option) (primitives.TreeResult, error) {
	return r.client.PutTree(r.t.Context(), shimBox, "work", dir, tree.Tar(r.t), opts...)
}

func (r treeRig) get(dir string) (treetest.Tree, primitives.TreeResult) {
	r.t.Helper()
	var archive bytes.Buffer
	res, err := r.client.GetTree(r.t.Context(), shimBox, "work", dir, &archive)
	require.NoError(r.t, err)
	return treetest.OfTar(r.t, &archive), res
}

func (r treeRig) holds(dir string) treetest.Tree {
	r.t.Helper()
	tree, _ := r.get(dir)
	return tree
}

func TestTreesComeBackAsTheyWerePut(t *testing.T) {
	r := newTreeRig(t)
	var last primitives.TreeProgress
	res, err := r.put("new/app", sampleTree, primitives.OnProgress(func(p primitives.TreeProgress) { last = p }))
	require.NoError(t, err)
	assert.Equal(t, primitives.TreeResult{Result: res.Result, Files: 4, Folders: 3, Links: 2, Bytes: 700_021}, res)
	assert.Equal(t, primitives.Done, res.Outcome)
	assert.Equal(t, primitives.TreeProgress{Files: 4, TotalFiles: 4, Bytes: 700_021}, last)
	assert.Len(t, r.Changes(), len(sampleTree), "the kit sees each file")

	got, back := r.get("new/app")
	assert.Equal(t, sampleTree, got)
	back.Result = res.Result
	assert.Equal(t, res, back)

	from, to := primitives.HostFolder(sampleTree.Write(t, t.TempDir())), filepath.Join(t.TempDir(), "a", "b")
	for range 2 {
		_, err = r.client.PutFolder(t.Context(), shimBox, "gone", ".", from, primitives.RootArgs(primitives.Args{"n": 1}))
		require.NoError(t, err)
	}
	_, err = r.client.GetFolder(t.Context(), shimBox, "gone", ".", primitives.HostFolder(to), primitives.RootArgs(primitives.Args{"n": 1}))
	require.NoError(t, err)
	assert.Equal(t, sampleTree, treetest.OfFolder(t, to))
}

func TestTreesMergeWithWhatIsThereAndFollowTheRootsMode(t *testing.T) {
	r := newTreeRig(t, func(c *primitivestest.Config) {
		c.CatalogYAML = "roots: {work: {path: /work}, private: {path: /work, mode: 0600}}"
	})
	modes := func() (all []fs.FileMode) {
		for _, name := range []string{"src/a.go", "src/c"} {
			info, err := r.client.StatFile(t.Context(), shimBox, "work", name)
			require.NoError(t, err)
			all = append(all, info.Mode)
		}
		return all
	}
	_, err := r.client.PutTree(t.Context(), shimBox, "private", "src", treetest.Tree{"a.go": "#!", "c": "c"}.Tar(t))
	require.NoError(t, err)
	assert.Equal(t, []fs.FileMode{0o700, 0o600}, modes())
	_, err = r.put("src", treetest.Tree{"a.go": "a", "c": "#!"})
	require.NoError(t, err)
	assert.Equal(t, []fs.FileMode{0o600, 0o700}, modes())
	assert.Equal(t, treetest.Tree{"a.go": "a", "b.go": "word\n", "c": "#!"}, r.holds("src"))
}

func TestTreesLeaveOutAndReportWhatIsNotSafe(t *testing.T) {
	r := newTreeRig(t)
	odd := treetest.Tree{"d/up": "-> ..", "chain": "-> d/up/..", "absolute": "-> /work/t/d", "sibling": "-> ../src"}
	res, err := r.client.PutTree(t.Context(), shimBox, "work", "t", odd.Tar(t, &tar.Header{Typeflag: tar.TypeFifo, Name: "pipe"}, &tar.Header{Name: "su", Mode: 0o4644}))
	require.NoError(t, err)
	links := []primitives.Omission{{Path: "t/absolute", Reason: "link"}, {Path: "t/chain", Reason: "link"}, {Path: "t/pipe", Reason: "special"}, {Path: "t/sibling", Reason: "link"}}
	assert.Equal(t, append(slices.Clone(links), primitives.Omission{Path: "t/su", Reason: "setuid"}), res.LeftOut)
	want := treetest.Tree{"d/up": "-> ..", "su": ""}
	got, back := r.get("t")
	assert.Equal(t, want, got)
	assert.Empty(t, back.LeftOut, "none of it reached the container")

	files := r.Node(shimNode).Files(shimBox)
	for name, target := range odd {
		require.NoError(t, files.Symlink(target[3:], "/work/t/"+name))
	}
	require.NoError(t, files.Mkfifo("/work/t/pipe"))
	got, back = r.get("t")
	assert.Equal(t, want, got)
	assert.Equal(t, links, back.LeftOut)
}

func TestTreesPutNothingIfOnePlaceIsTaken(t *testing.T) {
	r := newTreeRig(t)
	require.NoError(t, r.Node(shimNode).Files(shimBox).Symlink("/home/bob", "/work/z"))
	for want, tree := range map[string]treetest.Tree{
		`"z": is or passes through`: {"z/f": "x"},
		"symbolic link":             {"z": "x"},
		"may lead anywhere":         {"to": "-> z/f"},
		"not a directory":           {"src/a.go/f": "x"},
		"not a regular file":        {"src": "x"},
		"replaces only a link":      {"src/a.go": "-> b.go"},
	} {
		tree[".env"], tree["new/f"] = "changed", sampleTree["données/big"]
		res, err := r.put(".", tree)
		assert.ErrorContains(t, err, want)
		assert.Equal(t, primitives.Failed, res.Outcome)
		assert.True(t, res.RetrySafe)
	}
	assert.ErrorIs(t, shimErr(r.put("z/in", sampleTree)), primitives.ErrIsLink)
	assert.Empty(t, r.Changes())
	require.NoError(t, shimErr(r.put(".", treetest.Tree{"z": "-> src"})))
	assert.Equal(t, "-> src", r.holds(".")["z"])
}

func TestTreesNeedATar(t *testing.T) {
	r := newTreeRig(t)
	assert.ErrorContains(t, shimErr(r.client.PutTree(t.Context(), shimBox, "work", "t", nil)), "the tar is missing")
	assert.ErrorContains(t, shimErr(r.client.GetTree(t.Context(), shimBox, "work", "src", nil)), "the writer for the tar is missing")
	assert.Empty(t, r.Node(shimNode).Requests())
	require.NoError(t, shimErr(r.put("t", treetest.Tree{"f": "x"})))
	assert.Equal(t, treetest.Tree{"f": "x"}, r.holds("t"))
}

// longPath returns a path of n bytes, whose names are short enough for any file system.
func longPath(n int) string {
	return strings.Repeat(strings.Repeat("d", 199)+"/", (n-1)/200) + strings.Repeat("e", (n-1)%200+1)
}

func TestTreesCountTheirFolderTowardsTheLimitsOnPaths(t *testing.T) {
	r, one, many := newTreeRig(t), treetest.Tree{"f": ""}, treetest.Tree{}
	for i := range 4096 {
		many[fmt.Sprintf("%04d", i)] = ""
	}
	for _, c := range []struct {
		tree          treetest.Tree
		fits, refusal string
		more          string // takes the folder over the limit
	}{
		{one, longPath(4096 - len("/f")), "a path may have 4096 bytes", "x"},
		{one, strings.Repeat("d/", 127) + "d", "start 128 folders deep", "/d"},
		{many, longPath(10<<20/len(many) - len("/0000")), "10 MiB of paths", "x"},
	} {
		assert.ErrorContains(t, shimErr(r.put(c.fits+c.more, c.tree)), c.refusal)
		assert.ErrorContains(t, shimErr(r.put(c.fits+c.more, c.tree, primitives.DryRun())), c.refusal)
		assert.NoError(t, shimErr(r.put(c.fits, c.tree, primitives.DryRun())), c.refusal)
	}
	assert.Empty(t, r.Changes())
}

func TestTreesPutNothingOnceCancelled(t *testing.T) {
	r := newTreeRig(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	res, err := r.client.PutTree(ctx, shimBox, "work", "t", io.MultiReader(sampleTree.Tar(t)), primitives.OnProgress(func(p primitives.TreeProgress) {
		if p.Files == p.TotalFiles {
			cancel()
		}
	}))
	require.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, primitives.Failed, res.Outcome)
	assert.False(t, res.RetrySafe, "the reader is spent")
	assert.Empty(t, r.Changes())
}

func TestTreesAreJudgedPathByPath(t *testing.T) {
	all := newTreeRig(t)
	r := all.caveat(`path.startsWith("t/") && !path.endsWith(".env")`)
	for _, tree := range []treetest.Tree{{"a": "x", "deep/.env": "x"}, {"a": "-> .env"}, {"a": "-> b", "b": "-> ./.env/"}, {"x.env/": ""}, {}} {
		r.Denied(t, enforce.CodeCaveat, func() error { return shimErr(r.put("t", tree)) })
	}
	r.Allowed(t, func() error { return shimErr(r.put("t", sampleTree)) })

	require.NoError(t, shimErr(all.put("t", treetest.Tree{"src/.env": "x", "env": "-> src/.env"})))
	got, res := r.get("t")
	assert.Equal(t, sampleTree, got)
	assert.True(t, res.Filtered)
	assert.Equal(t, []primitives.Omission{{Path: "t/env", Reason: primitives.OmittedLink}}, res.LeftOut)
	for _, dir := range []string{"src", "missing", ".env"} {
		assert.Empty(t, r.holds(dir), "a refused folder looks the same whether or not it exists")
	}
	assert.ErrorIs(t, shimErr(r.client.GetTree(t.Context(), shimBox, "work", "t/missing", io.Discard)), primitives.ErrNoFile)
}

func TestTreesOfManyFilesPassAnOrdinaryCaveat(t *testing.T) {
	r, many := newTreeRig(t).caveat(`!path.matches("(^|/)(secrets|[.]env[^/]*)($|/)")`), treetest.Tree{}
	for i := range 3000 {
		many[fmt.Sprintf("node_modules/package-%d/lib/index.js", i)] = ""
	}
	require.NoError(t, shimErr(r.put("t", many, primitives.DryRun())))
	many["z/.env"] = ""
	assert.NotContains(t, r.Denied(t, enforce.CodeCaveat, func() error { return shimErr(r.put("t", many)) }).Reason, "costly")
}

func TestTreesAreApprovedWholeAndRecorded(t *testing.T) {
	key := []byte("0123456789abcdef")
	r := newTreeRig(t, func(c *primitivestest.Config) { c.Enforce = func(c *enforce.Config) { c.DigestKey = key } })
	r = r.under(capability.Spec{Approve: &capability.ApprovalRule{Effects: []capability.Effect{capability.Write}}})
	tree := treetest.Tree{"d/run": "#!s3cret", "l": "-> d/gone"}
	archive := tree.Tar(t)
	put := func(opts ...primitives.Option) (primitives.TreeResult, error) {
		return r.client.PutTree(t.Context(), shimBox, "work", "t", archive, append(opts, primitives.OperationID("once"))...)
	}
	denied := shimErr(put())
	request := filesApprovalOf(t, denied)
	assert.Equal(t, []string{"t/d/gone", "t/d/run", "t/l"}, request.Paths)
	assert.Subset(t, request.Entry.Preview, []string{"  executable \"t/d/run\"\n", "  link \"t/l\" to \"d/gone\"\n"})

	approval, other := r.Approve(denied), maps.Clone(tree)
	other["d/run"] = "#!S3CRET"
	r.Denied(t, enforce.CodeApproval, func() error { return shimErr(r.put("t", other, approval, primitives.OperationID("once"))) })
	first, err := put(approval)
	require.NoError(t, err, "the denial put the reader back")
	audit := r.Audit()
	digest := enforce.FileDigest(key, fmt.Sprintf("%x", sha256.Sum256([]byte("#!s3cret"))))
	assert.Equal(t, []enforce.RecordFile{{Path: "t/d/run", Size: 8, Digest: digest}, {Path: "t/l"}}, audit[len(audit)-1].Files)
	assert.NotContains(t, fmt.Sprintf("%+v %+v", request, audit), "s3cret")

	changes := r.Changes()
	again, err := r.put("t", tree, primitives.OperationID("once"))
	require.NoError(t, err)
	assert.True(t, again.Replayed)
	assert.Equal(t, first.Bytes, again.Bytes)
	assert.Equal(t, changes, r.Changes())
}

func TestTreesKeepAContainersSecrets(t *testing.T) {
	r := newTreeRig(t, func(c *primitivestest.Config) {
		c.CatalogYAML = "roots: {work: {path: /work}}\nprofiles: {db: {image: db, secrets: {PASSWORD: db}}}"
		c.Secrets = map[string]string{"db": shimPassword}
		c.Nodes[shimNode][0].Env = []string{"PASSWORD=" + shimPassword}
	})
	lead := strings.Repeat("x", 256<<10-5)
	tree := treetest.Tree{"config": lead + shimPassword + "!", "plain": "[redacted]", "link": "-> " + shimPassword}
	require.NoError(t, shimErr(r.put("t", tree)))
	got, res := r.get("t")
	assert.True(t, assert.ObjectsAreEqual(treetest.Tree{"config": lead + "[redacted]***********!", "plain": "[redacted]"}, got))
	assert.Equal(t, []string{"t/config"}, res.Redacted)

	changes := r.Changes()
	assert.ErrorContains(t, shimErr(r.put("t", got)), `"t/config" would replace a secret with its mask`)
	assert.Equal(t, changes, r.Changes())
	assert.NoError(t, shimErr(r.put("elsewhere", got)))
	assert.NoError(t, shimErr(r.put("t", tree)))
}

func TestTreesAreGotOnlyIntoAnEmptyOrNewFolder(t *testing.T) {
	r := newTreeRig(t)
	before := treetest.Tree{"full/f": "mine", "empty/": "", "link": "-> empty", "dangling": "-> nowhere"}
	top := before.Write(t, t.TempDir())
	get := func(dir, to string) error {
		return shimErr(r.client.GetFolder(t.Context(), shimBox, "work", dir, primitives.HostFolder(top+"/"+to)))
	}
	for _, to := range []string{"full", "full/f", "link", "link/", "dangling"} {
		assert.ErrorContains(t, get("src", to), "give an empty or new folder", to)
	}
	assert.ErrorIs(t, get("missing", "new"), primitives.ErrNoFile)
	assert.Equal(t, before, treetest.OfFolder(t, top))
	require.NoError(t, get("src", "empty"))
	assert.FileExists(t, filepath.Join(top, "empty", "a.go"))
}

func TestTreesSayWhenAGetIsIncomplete(t *testing.T) {
	r := newTreeRig(t)
	require.NoError(t, r.Node(shimNode).Files(shimBox).WriteFile("/work/src/\xff", nil, 0o644))
	to := t.TempDir()
	res, err := r.client.GetFolder(t.Context(), shimBox, "work", "src", primitives.HostFolder(to))
	require.ErrorIs(t, err, primitives.ErrIncomplete)
	assert.Equal(t, primitives.Failed, res.Outcome)
	assert.Equal(t, []primitives.Omission{{Path: `src/\xff`, Reason: primitives.OmittedUnreadable}}, res.LeftOut)
	assert.Len(t, treetest.OfFolder(t, to), 2)

	// A shim that is lost half way is not replaced by one that would write the tree again.
	noise := make([]byte, 4<<20) // too much to be on its way already, even when compressed
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	require.NoError(t, shimErr(r.put("t", treetest.Tree{"a": "a", "b": string(noise)})))
	to, restarted := t.TempDir(), false
	res, err = r.client.GetFolder(t.Context(), shimBox, "work", "t", primitives.HostFolder(to), primitives.OnProgress(func(primitives.TreeProgress) {
		if !restarted {
			restarted = true
			r.Node(shimNode).Restart()
		}
	}))
	require.ErrorIs(t, err, primitives.ErrIncomplete)
	assert.Equal(t, 1, res.Files)
	assert.Equal(t, treetest.Tree{"a": "a"}, treetest.OfFolder(t, to))
}

func TestTreesWriteThroughNoLinkThatAppearsOnTheHost(t *testing.T) {
	r := newTreeRig(t)
	require.NoError(t, shimErr(r.put("t", treetest.Tree{"a/": "", "b": "b", "c": "c"})))
	to, outside := t.TempDir(), t.TempDir()
	_, err := r.client.GetFolder(t.Context(), shimBox, "work", "t", primitives.HostFolder(to), primitives.OnProgress(func(primitives.TreeProgress) {
		_ = os.Symlink(filepath.Join(outside, "c"), filepath.Join(to, "c"))
	}))
	require.ErrorIs(t, err, primitives.ErrIncomplete)
	assert.Empty(t, treetest.OfFolder(t, outside))
}
