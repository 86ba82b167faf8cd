package engines_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/primitives"
)

func (contract) FilesAreChangedAndFoundUnderARoot(t *testing.T, w *world) {
	ctx, client := t.Context(), w.client(setup{shim: true, catalog: `
profiles: {box: {image: $IMAGE, tmpfs: [/work]}}
roots: {work: {path: /work}}
commands:
  show: {argv: [/probe, read, /work/src/a.txt], effect: read}
  link: {argv: [/probe, symlink, /etc/passwd, /work/link], effect: write}
`})
	c, done := w.launch(client, "a", "box"), func(res primitives.FileResult, err error) {
		t.Helper()
		w.is(primitives.Done)(res.Result, err)
	}
	done(client.WriteFile(ctx, c, "work", "src/a.txt", []byte("one\ntwo\n")))
	done(client.EditFile(ctx, c, "work", "src/a.txt", "two", "three"))
	done(client.PatchFiles(ctx, c, "work", "--- a/src/a.txt\n+++ b/src/a.txt\n@@ -1,2 +1,2 @@\n-one\n+four\n three\n"))
	_, err := client.WriteFile(ctx, c, "work", "src/a.txt", nil, primitives.IfVersion(primitives.Absent))
	require.ErrorIs(t, err, primitives.ErrStale)
	assert.Equal(t, "four\nthree\n", w.output(client, c, "show"))

	file, err := client.ReadFile(ctx, c, "work", "src/a.txt")
	require.NoError(t, err)
	assert.Equal(t, "four\nthree\n", string(file.Data))
	listed, err := client.ListFiles(ctx, c, "work", "src")
	require.NoError(t, err)
	require.Len(t, listed.Items, 1)
	found, err := client.FindFiles(ctx, c, "work", ".", "**/*.txt")
	require.NoError(t, err)
	assert.Equal(t, listed.Items, found.Items)
	matches, err := client.Grep(ctx, c, "work", ".", primitives.Search{Pattern: "thr+ee"})
	require.NoError(t, err)
	assert.Equal(t, []primitives.Match{{Path: "src/a.txt", Line: 2, Text: "three"}}, matches.Items)

	w.output(client, c, "link")
	_, err = client.ReadFile(ctx, c, "work", "link")
	require.ErrorIs(t, err, primitives.ErrIsLink)

	done(client.DeleteFile(ctx, c, "work", "src/a.txt"))
	_, err = client.StatFile(ctx, c, "work", "src/a.txt")
	require.ErrorIs(t, err, primitives.ErrNoFile)
}
