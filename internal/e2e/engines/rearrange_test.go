package engines_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/primitives"
)

// outline describes all that is under a root, by mode and path.
func outline(t *testing.T, client *primitives.Client, container, root, folder string) (all []string) {
	t.Helper()
	found, err := client.FindFiles(t.Context(), container, root, folder, "**")
	require.NoError(t, err)
	for _, file := range found.Items {
		all = append(all, fmt.Sprint(file.Mode, " ", file.Path))
	}
	return all
}

func (contract) FilesAreMovedAndRemovedWithEachPathChecked(t *testing.T, w *world) {
	ctx, client := t.Context(), w.client(setup{shim: true, caveats: []string{`verb != "file-delete" || !path.endsWith(".keep")`}, catalog: `
profiles: {box: {image: $IMAGE, tmpfs: [/work]}}
roots: {work: {path: /work}}
commands:
  show: {argv: [/probe, read, /work/lib/src/alias], effect: read}
  link: {argv: [/probe, symlink, /etc, /work/lib/src/out], effect: write}
`})
	c, done := w.launch(client, "a", "box"), func(res primitives.FileResult, err error) {
		t.Helper()
		w.is(primitives.Done)(res.Result, err)
	}
	done(client.ChangeFiles(ctx, c, "work", []primitives.Change{primitives.Write("old/a", []byte("one\n")), primitives.Write("data/x.keep", nil)}))
	done(client.PatchFiles(ctx, c, "work", `diff --git a/old/a b/src/a
rename from old/a
rename to src/a
--- a/old/a
+++ b/src/a
@@ -1,5 +1,5 @@
-one
+two
diff --git a/src/alias b/src/alias
new file mode 120000
--- /dev/null
+++ b/src/alias
@@ -0,0 +1 @@
+a
\ No newline at end of file
`))
	done(client.MakeFolder(ctx, c, "work", "src/empty"))
	done(client.SetExecutable(ctx, c, "work", "src/a", true))
	done(client.MoveFile(ctx, c, "work", "src", "lib/src", primitives.OperationID("move")))
	again, err := client.MoveFile(ctx, c, "work", "src", "lib/src", primitives.OperationID("move"))
	done(again, err)
	assert.True(t, again.Replayed)
	assert.Equal(t, "two\n", w.output(client, c, "show"))
	kept := []string{"drwxr-xr-x data", "-rw-r--r-- data/x.keep"}
	assert.Equal(t, append(kept, "drwxr-xr-x lib", "drwxr-xr-x lib/src", "-rwxr-xr-x lib/src/a", "Lrwxrwxrwx lib/src/alias", "drwxr-xr-x lib/src/empty"),
		outline(t, client, c, "work", "."))

	_, err = client.DeleteTree(ctx, c, "work", "data")
	assert.ErrorIs(t, err, enforce.ErrDenied)
	_, err = client.MoveFile(ctx, c, "work", "data", "lib/data")
	assert.ErrorIs(t, err, enforce.ErrDenied)
	w.output(client, c, "link")
	done(client.DeleteFile(ctx, c, "work", "lib/src/alias"))
	done(client.DeleteTree(ctx, c, "work", "lib"))
	assert.Equal(t, kept, outline(t, client, c, "work", "."))
}

// Overlayfs cannot rename a folder of the image, and nothing can rename or remove a mount.
func (contract) AFolderOfTheImageMovesAndAMountStays(t *testing.T, w *world) {
	ctx, client := t.Context(), w.client(setup{shim: true, catalog: `roots: {top: {path: /, user: "0"}}`})
	c, done := w.run("a", `{"HostConfig": {"Tmpfs": {"/work/mount": ""}}}`).Name, func(res primitives.FileResult, err error) {
		t.Helper()
		w.is(primitives.Done)(res.Result, err)
	}
	done(client.WriteFile(ctx, c, "top", "home/app/f", nil))
	done(client.MoveFile(ctx, c, "top", "home", "new/home"))
	moved := []string{"drwxr-xr-x new/home", "drwxr-xr-x new/home/app", "-rw-r--r-- new/home/app/f"}
	assert.Equal(t, moved, outline(t, client, c, "top", "new"))
	_, err := client.StatFile(ctx, c, "top", "home")
	assert.ErrorIs(t, err, primitives.ErrNoFile)

	res, err := client.MoveFile(ctx, c, "top", "new/home", "work/mount/home")
	assert.ErrorContains(t, err, "out of its mount")
	assert.Equal(t, primitives.Failed, res.Outcome)
	assert.Equal(t, moved, outline(t, client, c, "top", "new"))
	assert.Empty(t, outline(t, client, c, "top", "work/mount"))

	done(client.WriteFile(ctx, c, "top", "work/mount/f", nil))
	res, err = client.DeleteTree(ctx, c, "top", "work")
	assert.ErrorContains(t, err, "only 1 of its entries")
	assert.Equal(t, primitives.Failed, res.Outcome)
}
