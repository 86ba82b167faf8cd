package shim_test

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	shim "github.com/capdock/capdock/internal/shim/client"
	"github.com/capdock/capdock/internal/shim/wire"
)

func (w *world) patch(diff string) error {
	changes, err := shim.SplitDiff(diff)
	if err == nil {
		_, err = w.apply(changes...)
	}
	return err
}

func TestAHunkWithWrongCountsAppliesIfItsLinesMatch(t *testing.T) {
	const f, g, before = "--- a/f\n+++ b/f\n", "--- a/g\n+++ b/g\n@@ -1 +1 @@\n-g\n+G\n", "a\nb\n\n- \nc\n"
	w := memoryWorld(t)
	for hunks, after := range map[string]string{
		"@@ -1,9 +1,9 @@\n a\n-b\n+B\n" + g:                                  "a\nB\n\n- \nc\n",
		"@@ -1,9 +1,9 @@\n a\n-b\n+B\n\n\n" + g:                              "a\nB\n\n- \nc\n",
		"@@ -1,4 +1,4 @@\n a\n-b\n+B\n" + g:                                  "a\nB\n\n- \nc\n",
		"@@ -1 +1 @@\n a\n-b\n+B\n+2\n" + g:                                  "a\nB\n2\n\n- \nc\n",
		"@@ -1 +1 @@\n-a\n+A\n b\n\n-- \n c\n" + g:                           "A\nb\n\nc\n",
		"@@ -1,2 +1,7 @@ words\n-a\n+A\n@@ -5,0 +5,0 @@\n-c\n+C\n" + g:       "A\nb\n\n- \nC\n",
		"@@ -5,99999999999999999999 +5 @@\n-c\n+C\n\\ No newline here\n" + g: "a\nb\n\n- \nC",
		"@@ -1,3 +1,3 @@\n-a\n+A\n-- \n2.50.0\n\n" + g:                       "A\nb\n\n- \nc\n",
		"@@ -1,3 +1,3 @@\n-a\n+A\n```\nDone.\n" + g:                          "A\nb\n\n- \nc\n",
		"@@ -1,9 +1,9 @@\n a\n-x\n+B\n" + g:                                  before,
		"@@ -2,3 +2,4 @@\n+new\n" + g:                                        before,
		"@@ -1,4 +1,4 @@\n-a\n+A\nb\n-c\n" + g:                               before,
		"@@ -1 +1 @@\n-a\n+A\n\n+ a point\n" + g:                             before,
	} {
		w.seed(map[string]string{"f": before, "g": "g\n"})
		err := w.patch(f + hunks)
		assert.Equal(t, after == before, err != nil, "%s: %v", hunks, err)
		assert.Equal(t, after, w.snapshot()["f"].Data, hunks)
		assert.Equal(t, err == nil, w.snapshot()["g"].Data == "G\n", hunks)
	}
}

// These are as git wrote them. The binary file goes from "\x00one" to "\x00two".
const (
	binaryDiff = "diff --git a/bin b/bin\n" +
		"index eb2e937a24737d7e5ade6dc8e0bb3bdd4af15686..886adc15f115902428928b59754b5e78e19b0b02 100644\n" +
		"GIT binary patch\nliteral 4\nLcmZQ5DbEK00=)rS\n\nliteral 4\nLcmZR`&r1aW0+Ink\n\n"

	renamesDiff = `diff --git a/a b/b
similarity index 100%
rename from a
rename to b
diff --git a/b b/a
similarity index 100%
rename from b
rename to a
diff --git a/run b/run
old mode 100755
new mode 100644
index 1111111..2222222
--- a/run
+++ b/run
@@ -1 +1 @@
-run
+walk
diff --git a/run "b/z/\303\251"
similarity index 100%
copy from run
copy to "z/\303\251"
diff --git old/f new/f
old mode 100644
new mode 100755
similarity index 50%
rename from old/f
rename to new/f
--- old/f
+++ new/f
@@ -1 +1,2 @@
 f
+more
`

	// kindsDiff puts a file in the place of the folder d, a folder in that of the file f, and changes links.
	kindsDiff = `diff --git a/d b/d
new file mode 100644
--- /dev/null
+++ b/d
@@ -0,0 +1 @@
+d
diff --git a/d/sub/x b/d/sub/x
deleted file mode 100644
--- a/d/sub/x
+++ /dev/null
@@ -1 +0,0 @@
-x
diff --git a/f b/f/f
similarity index 100%
rename from f
rename to f/f
diff --git a/l b/l
index 1111111..2222222 120000
--- a/l
+++ b/l
@@ -1 +1 @@
-f
\ No newline at end of file
+d
\ No newline at end of file
`
)

func TestRenamesAndCopiesStartFromTheFilesAsTheyWere(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		w.seed(map[string]string{"a": "a", "old/f": "f\n"})
		w.write("b", "b", 0o600)
		w.write("run", "run\n", 0o755)
		require.NoError(t, w.patch(renamesDiff))
		files := w.snapshot()
		for name, want := range map[string]struct {
			data string
			mode fs.FileMode
		}{"a": {"b", 0o600}, "b": {"a", 0o644}, "run": {"walk\n", 0o644}, "z/é": {"run\n", 0o755}, "new/f": {"f\nmore\n", 0o755}} {
			assert.Equal(t, want.data, files[name].Data, name)
			assert.Equal(t, want.mode, files[name].Mode, name)
		}
		assert.NotContains(t, files, "old")
	})
}

func TestEachCommitOfASeriesBuildsOnTheLast(t *testing.T) {
	const carry = "diff --git a/f b/g\nHOW from f\nHOW to g\n"
	for _, second := range []string{"Subject: 2\n\n" + strings.ReplaceAll(carry, "HOW", "copy"), strings.ReplaceAll(carry, "HOW", "rename")} {
		w := memoryWorld(t)
		w.seed(map[string]string{"f": "a\n"})
		require.NoError(t, w.patch(plainFile+second))
		assert.Equal(t, "b\n", w.snapshot()["g"].Data)
	}
}

func TestAFileAndAFolderTakeEachOthersPlace(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		w.seed(map[string]string{"d/sub/x": "x\n", "d/sub/untracked": "", "f": "f\n"})
		w.symlink("f", "l")
		before := w.snapshot()
		assert.ErrorContains(t, w.patch(kindsDiff), "does not remove all")
		assert.Equal(t, before, w.snapshot())

		_, err := w.apply(wire.Change{Op: wire.Delete, Path: "d/sub/untracked"})
		require.NoError(t, err)
		require.NoError(t, w.patch(kindsDiff))
		files := w.snapshot()
		assert.Equal(t, []string{"d\n", "f\n"}, []string{files["d"].Data, files["f/f"].Data})
		assert.Len(t, files, len(before)-2, "nothing of the shim's is left")
		target, err := w.ReadLink(w.ctx, w.root, "l")
		require.NoError(t, err)
		assert.Equal(t, "d", target)
	})
}

func TestABinaryHunkAppliesOnlyToItsOwnContent(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		w.seed(map[string]string{"bin": "\x00one"})
		for _, damaged := range []string{
			strings.Replace(binaryDiff, "literal 4", "literal 3", 1), strings.Replace(binaryDiff, "literal 4", "literal 5", 1),
			strings.Replace(binaryDiff, "..", "..0", 1),
		} {
			assert.ErrorContains(t, w.patch(damaged), "damaged")
		}
		assert.ErrorIs(t, w.patch(strings.Replace(binaryDiff, "literal 4", "literal 99999999999", 1)), wire.TooLarge)
		assert.Equal(t, "\x00one", w.snapshot()["bin"].Data)
		require.NoError(t, w.patch(binaryDiff))
		assert.ErrorIs(t, w.patch(binaryDiff), wire.NoMatch)
		assert.Equal(t, "\x00two", w.snapshot()["bin"].Data)
	})
}

func TestGitsHeadersAreRefusedWhereTheyCannotBeFollowed(t *testing.T) {
	const x = "diff --git a/x b/x\n"
	for diff, says := range map[string]string{
		x + "index 1111111..2222222 100644\nBinary files a/x and b/x differ\n":            "git diff --binary",
		x + "index 1111111..2222222 160000\n--- a/x\n+++ b/x\n" + oneHunk:                 "submodule",
		x + "old mode 100644\nnew mode 120000\n":                                          "that of a link",
		x + "new file mode 120000\n":                                                      "one hunk",
		"diff --git a/x b/y\nrename from ../x\nrename to y\n":                             "relative to the root",
		"diff --git a/x b/y\nrename from x\ncopy to y\n":                                  "more than one",
		"diff --git a/x b/y\r\nsimilarity index 100%\nrename from x\r\nrename to y\r\n":   "CRLF",
		"diff --git a/x b/y\r\nsimilarity index 100%\r\nrename from x\r\nrename to y\r\n": "CRLF",
	} {
		_, err := shim.SplitDiff(diff)
		assert.ErrorIs(t, err, wire.Invalid, diff)
		assert.ErrorContains(t, err, says, diff)
	}
}

// FuzzSplitDiff also applies what it accepts: all or nothing, under the root, and only to the paths that it names.
func FuzzSplitDiff(f *testing.F) {
	for _, seed := range []string{gitDiff, gitFile + plainNew + "-- \n2.50.0\n", renamesDiff, kindsDiff, binaryDiff, "--- f\n+++ f\n@@ -1,7 +1 @@\n-f\n+b\n+c\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, diff string) {
		changes, err := shim.SplitDiff(diff)
		if assertOneCase(t, err); err != nil {
			return
		}
		named := map[string]bool{}
		for _, change := range changes {
			require.NoError(t, wire.CheckPath(change.Path))
			require.True(t, change.From == "" || named[change.From], "a source is among the paths")
			named[change.Path] = true
		}
		w := memoryWorld(t)
		w.seed(map[string]string{"a": "a", "b": "b", "run": "run\n", "old/f": "f\n", "d/sub/x": "x\n", "f": "f\n", "bin": "\x00one", "../outside/f": "f\n"})
		w.symlink("f", "l")
		w.symlink("../outside", "out")
		before := w.snapshot()
		_, err = w.apply(changes...)
		after := w.snapshot()
		if assertOneCase(t, err); err != nil {
			require.Equal(t, before, after)
		}
		for name, node := range after {
			require.True(t, node == before[name] || named[name] || node.Kind == wire.Directory && wire.CheckPath(name) == nil, name)
		}
		for name, node := range before {
			require.True(t, node == after[name] || named[name] || node.Kind == wire.Directory, name)
		}
	})
}
