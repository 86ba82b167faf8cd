package engines_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/primitives"
)

func (contract) EveryChangeToFilesIsAuditedWithWhatItLeft(t *testing.T, w *world) {
	var last enforce.Record
	key := []byte("the key of the digests")
	ctx, client := t.Context(), w.client(setup{
		shim: true, catalog: "profiles: {box: {image: $IMAGE, tmpfs: [/work]}}\nroots: {work: {path: /work}}",
		digestKey: key, audit: func(_ context.Context, r enforce.Record) error { last = r; return nil },
	})
	c := w.launch(client, "a", "box")
	file := func(path, content string) enforce.RecordFile {
		return enforce.RecordFile{Path: path, Size: int64(len(content)), Digest: enforce.FileDigest(key, fmt.Sprintf("%x", sha256.Sum256([]byte(content))))}
	}
	gone := func(path string) enforce.RecordFile { return enforce.RecordFile{Path: path, Deleted: true} }
	left := func(want ...enforce.RecordFile) func(primitives.FileResult, error) {
		return func(_ primitives.FileResult, err error) {
			t.Helper()
			require.NoError(t, err)
			assert.Equal(t, want, last.Files)
		}
	}
	const content = "one\nthree\n"
	left(file("a", "one\ntwo\n"))(client.WriteFile(ctx, c, "work", "a", []byte("one\ntwo\n")))
	left(file("a", content))(client.EditFile(ctx, c, "work", "a", "two", "three"))
	left(gone("a"), file("b", content))(client.PatchFiles(ctx, c, "work", "diff --git a/a b/b\nsimilarity index 100%\nrename from a\nrename to b\n"))
	left(file("b", content))(client.SetExecutable(ctx, c, "work", "b", true))
	left(enforce.RecordFile{Path: "d"})(client.MakeFolder(ctx, c, "work", "d"))
	left(gone("b"), file("d/c", content))(client.MoveFile(ctx, c, "work", "b", "d/c"))
	left(gone("d"), gone("d/c"), enforce.RecordFile{Path: "e"}, enforce.RecordFile{Path: "e/c", Size: int64(len(content))})(client.MoveFile(ctx, c, "work", "d", "e"))
	left(gone("e"), gone("e/c"))(client.DeleteTree(ctx, c, "work", "e"))

	folder := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(folder, "f"), []byte(content), 0o600))
	_, err := client.PutFolder(ctx, c, "work", "put", primitives.HostFolder(folder))
	require.NoError(t, err)
	assert.Equal(t, []enforce.RecordFile{file("put/f", content)}, last.Files)
	left(gone("put/f"))(client.DeleteFile(ctx, c, "work", "put/f"))
}
