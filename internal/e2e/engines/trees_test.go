package engines_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/treetest"
	"github.com/capdock/capdock/primitives"
)

func (contract) TreesArePutAndGot(t *testing.T, w *world) {
	ctx, client := t.Context(), w.client(setup{shim: true, catalog: `
profiles: {box: {image: $IMAGE, tmpfs: [/work]}}
roots: {work: {path: /work}}
commands:
  show: {argv: [/probe, read, /work/app/latest], effect: read}
  link: {argv: [/probe, symlink, /etc, /work/app/etc], effect: write}
`})
	c := w.launch(client, "a", "box")
	tree := treetest.Tree{"run": "#!/bin/sh", "src/a.txt": "one", "src/big": strings.Repeat("0123456789", 300_000), "empty/": "", "latest": "-> src/a.txt"}
	res, err := client.PutFolder(ctx, c, "work", "app", primitives.HostFolder(tree.Write(t, t.TempDir())))
	w.is(primitives.Done)(res.Result, err)
	assert.Equal(t, "one", w.output(client, c, "show"))

	tree["src/a.txt"], tree["src/new/b.txt"], tree["run"] = "two", "new", "no longer a program"
	res, err = client.PutTree(ctx, c, "work", "app", tree.Tar(t))
	w.is(primitives.Done)(res.Result, err)

	w.output(client, c, "link")
	_, err = client.PutTree(ctx, c, "work", "app", treetest.Tree{"src/a.txt": "three", "etc/passwd": "mine"}.Tar(t))
	require.ErrorIs(t, err, primitives.ErrIsLink)
	assert.Equal(t, "two", w.output(client, c, "show"))

	var archive bytes.Buffer
	res, err = client.GetTree(ctx, c, "work", "app", &archive)
	w.is(primitives.Done)(res.Result, err)
	assert.Equal(t, []primitives.Omission{{Path: "app/etc", Reason: primitives.OmittedLink}}, res.LeftOut)
	assert.True(t, assert.ObjectsAreEqual(tree, treetest.OfTar(t, &archive)))
	to := t.TempDir()
	res, err = client.GetFolder(ctx, c, "work", "app", primitives.HostFolder(to))
	w.is(primitives.Done)(res.Result, err)
	assert.True(t, assert.ObjectsAreEqual(tree, treetest.OfFolder(t, to)))
}

func (contract) TreesThatDoNotFitChangeNothingAndLeaveTheirSpaceFree(t *testing.T, w *world) {
	ctx, client := t.Context(), w.client(setup{shim: true, catalog: `roots: {work: {path: /work}}`})
	c := w.run("a", `{"HostConfig": {"Tmpfs": {"/work": "size=1m,mode=1777"}}}`).Name
	put := func(first string, size int) (primitives.TreeResult, error) {
		return client.PutTree(ctx, c, "work", ".", treetest.Tree{"a": first, "d/big": strings.Repeat("x", size)}.Tar(t))
	}
	_, err := client.WriteFile(ctx, c, "work", "a", []byte("old"))
	require.NoError(t, err)
	res, err := put("new", 8<<20)
	require.ErrorContains(t, err, "no space left")
	assert.Equal(t, primitives.Failed, res.Outcome)
	var archive bytes.Buffer
	_, err = client.GetTree(ctx, c, "work", ".", &archive)
	require.NoError(t, err)
	assert.Equal(t, treetest.Tree{"a": "old"}, treetest.OfTar(t, &archive))

	res, err = put("new", 900<<10)
	w.is(primitives.Done)(res.Result, err)
}
