package shim_test

import (
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	shim "github.com/capdock/capdock/internal/shim/client"
	"github.com/capdock/capdock/internal/shim/wire"
)

func write(path, data string) wire.Change {
	return wire.Change{Op: wire.Write, Path: path, Data: []byte(data)}
}

// split returns the change that a diff of one file makes.
func split(t *testing.T, diff string) wire.Change {
	changes, err := shim.SplitDiff(diff)
	require.NoError(t, err)
	require.Len(t, changes, 1)
	return changes[0]
}

func TestWriteMakesParentsAndUsesTheRootsMode(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		w.root.Impose = true
		w.write("old", "x", 0o755)
		applied, err := w.apply(write("a/b/测试", "new"), write("old", "y"))
		require.NoError(t, err)
		assert.Equal(t, shim.Applied{Versions: []wire.Version{version("new"), version("y")}, Sizes: []int64{3, 1}, Changed: true}, applied)
		files := w.snapshot()
		assert.Equal(t, "new", files["a/b/测试"].Data)
		assert.Equal(t, fs.FileMode(0o660), files["a/b/测试"].Mode)
		assert.Equal(t, fs.FileMode(0o660), files["old"].Mode)
		assert.Equal(t, fs.FileMode(0o770), files["a/b"].Mode)
		assert.NotContains(t, fmt.Sprint(files), ".capdock~")

		applied, err = w.apply(write("old", "y"), wire.Change{Op: wire.Delete, Path: "never/there"})
		require.NoError(t, err)
		assert.Equal(t, shim.Applied{Versions: []wire.Version{version("y"), wire.Absent}, Sizes: []int64{1, 0}}, applied)
	})
}

func TestEditAndPatchChangeOnlyWhatTheyName(t *testing.T) {
	const noNewline = "\n\\ No newline at end of file\n"
	patch := func(hunks string) wire.Change { return split(t, "--- f\n+++ f\n"+hunks) }
	edit := func(old, replacement string, all bool) wire.Change {
		return wire.Change{Op: wire.Edit, Path: "f", Old: []byte(old), New: []byte(replacement), All: all}
	}
	everywhere(t, func(t *testing.T, w *world) {
		for name, c := range map[string]struct {
			before string
			change wire.Change
			after  string
			reason wire.Reason
			says   string
		}{
			"edit CRLF":         {before: "\uFEFFa\r\nb\r\nc", change: edit("b", "é", false), after: "\uFEFFa\r\né\r\nc"},
			"edit all":          {before: "a a", change: edit("a", "bb", true), after: "bb bb"},
			"edit twice there":  {before: "a a", change: edit("a", "b", false), reason: wire.Ambiguous},
			"edit overlapping":  {before: "aaa", change: edit("aa", "b", false), reason: wire.Ambiguous},
			"edit LF on mixed":  {before: "a\r\nb\n", change: edit("a\nb", "", false), reason: wire.NoMatch, says: "CRLF"},
			"edit blows up":     {before: strings.Repeat("a", 1<<16), change: edit("a", strings.Repeat("b", 1<<16), true), reason: wire.TooLarge},
			"patch CRLF":        {before: "a\r\nb\r\nc", change: patch("@@ -1,2 +1,2 @@\n a\r\n-b\r\n+B\r\n"), after: "a\r\nB\r\nc"},
			"patch LF on mixed": {before: "a\r\nz\n", change: patch("@@ -1 +1 @@\n-a\n+b\n"), reason: wire.NoMatch, says: "CRLF"},
			"patch unended":     {before: "a\nb", change: patch("@@ -2 +2 @@\n-b" + noNewline + "+c" + noNewline), after: "a\nc"},
			"patch ends line":   {before: "b", change: patch("@@ -1 +1 @@\n-b" + noNewline + "+b\n"), after: "b\n"},
			"patch part line":   {before: "ab\n", change: patch("@@ -1 +1 @@\n-b\n+c\n"), reason: wire.NoMatch},
			"patch not at end":  {before: "bc\n", change: patch("@@ -1 +1 @@\n-b" + noNewline + "+c\n"), reason: wire.NoMatch},
			"patch inserts":     {before: "a\nb\n", change: patch("@@ -0,0 +1 @@\n+0\n@@ -1,0 +3 @@\n+1\n"), after: "0\na\n1\nb\n"},
			"patch at line":     {before: "a\na\na\n", change: patch("@@ -2 +2 @@\n-a\n+b\n"), after: "a\nb\na\n"},
			"patch has moved":   {before: "x\ny\na\nb\nb\n", change: patch("@@ -1 +1 @@\n-a\n+A\n@@ -3 +3 @@\n-b\n+B\n"), after: "x\ny\nA\nb\nB\n"},
			"patch two places":  {before: "x\na\na\n", change: patch("@@ -1 +1 @@\n-a\n+b\n"), reason: wire.Ambiguous},
			"patch again":       {before: "y\nmid\nx\n", change: patch("@@ -1 +1 @@\n-x\n+y\n"), reason: wire.NoMatch, says: "applied already"},
			"patch cuts again":  {before: "mid\nx\n", change: patch("@@ -1 +0,0 @@\n-x\n"), reason: wire.NoMatch, says: "applied already"},
			"patch creates":     {before: "", change: split(t, "--- /dev/null\n+++ f\n@@ -0,0 +1 @@\n+a\n"), reason: wire.Exists},
			"delete of less":    {before: "a\nb\n", change: split(t, "--- f\n+++ /dev/null\n@@ -1 +0,0 @@\n-a\n"), reason: wire.NoMatch},
		} {
			w.write("f", c.before, 0o755)
			_, err := w.apply(c.change)
			if c.reason != 0 {
				assert.ErrorIs(t, err, c.reason, name)
				assert.ErrorContains(t, err, c.says, name)
				c.after = c.before
			} else {
				assert.NoError(t, err, name)
			}
			assert.Equal(t, c.after, w.snapshot()["f"].Data, name)
			assert.Equal(t, fs.FileMode(0o755), w.snapshot()["f"].Mode, name)
		}
	})
}

func TestABatchWithOneBadChangeChangesNothing(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		w.seed(map[string]string{"a": "1", "b": "2", "c": "3"})
		good := []wire.Change{
			{Op: wire.Edit, Path: "a", Old: []byte("1"), New: []byte("one"), IfVersion: version("1")},
			{Op: wire.Edit, Path: "a", Old: []byte("one"), New: []byte("uno"), IfVersion: version("1")},
			{Op: wire.Delete, Path: "b"},
			{Op: wire.Write, Path: "new/dir/f", IfVersion: wire.Absent},
		}
		before := w.snapshot()
		for _, c := range []struct {
			bad    wire.Change
			reason wire.Reason
		}{
			{wire.Change{Op: wire.Write, Path: "c", IfVersion: version("other")}, wire.Stale},
			{wire.Change{Op: wire.Write, Path: "c", IfVersion: wire.Absent}, wire.Stale},
			{wire.Change{Op: wire.Write, Path: "gone", IfVersion: version("")}, wire.Stale},
			{wire.Change{Op: wire.Write, Path: "c", IfVersion: "v1"}, wire.Invalid},
			{wire.Change{Path: "c"}, wire.Invalid},
			{wire.Change{Op: wire.Hold + 1, Path: "c"}, wire.Invalid},
			{wire.Change{Op: wire.Edit, Path: "b", Old: []byte("2")}, wire.NotFound},
			{wire.Change{Op: wire.Write, Path: "new/dir"}, wire.NotRegular}, // fails only after the others are in place
			{wire.Change{Op: wire.Write, Path: "big", Data: make([]byte, 2*wire.MaxFileSize)}, wire.TooLarge},
		} {
			_, err := w.apply(append(good[:len(good):len(good)], c.bad)...)
			assert.ErrorIs(t, err, c.reason, c.bad.Path)
			assert.Equal(t, before, w.snapshot(), c.bad.Path)
		}
		_, err := w.apply(good...)
		require.NoError(t, err)
		after := w.snapshot()
		assert.Equal(t, "uno", after["a"].Data)
		assert.NotContains(t, after, "b")
		assert.Contains(t, after, "new/dir/f")
	})
}

func TestAPatchOfALinkChangesOnlyALinkAndOnlyToTheTargetItNames(t *testing.T) {
	const noNewline = "\n\\ No newline at end of file\n"
	everywhere(t, func(t *testing.T, w *world) {
		w.write("file", "old", 0o644)
		w.symlink("old", "link")
		w.symlink("../up\nold", "longer") // the hunk matches its second line
		retarget := func(name string) error {
			return w.patch(fmt.Sprintf("diff --git a/%[1]s b/%[1]s\nindex 1..2 120000\n--- a/%[1]s\n+++ b/%[1]s\n@@ -1 +1 @@\n-old%[2]s+new%[2]s",
				name, noNewline))
		}
		target := func(name string) string {
			target, err := w.ReadLink(w.ctx, w.root, name)
			require.NoError(t, err)
			return target
		}
		before := w.snapshot()
		for name, says := range map[string]string{"file": "takes it for a link", "longer": "does not lead where the diff says"} {
			err := retarget(name)
			assert.ErrorIs(t, err, wire.NoMatch, name)
			assert.ErrorContains(t, err, says)
		}
		assert.Equal(t, before, w.snapshot())
		assert.Equal(t, "../up\nold", target("longer"))

		require.NoError(t, retarget("link"))
		assert.Equal(t, "new", target("link"))
	})
}

func TestOneOfManyWritersWinsAcrossTwoShims(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		sessions := []*shim.Session{w.Session, w.another()}
		current := wire.Absent
		for round := range 20 {
			var wins atomic.Int32
			var writers sync.WaitGroup
			var won wire.Version
			for i := range 16 {
				writers.Go(func() {
					change := write("f", fmt.Sprint(round, " ", i))
					change.IfVersion = current
					if applied, err := sessions[i%2].Apply(w.ctx, w.root, []wire.Change{change}); err != nil {
						assert.ErrorIs(t, err, wire.Stale)
					} else if wins.Add(1) == 1 {
						won = applied.Versions[0]
					}
				})
			}
			writers.Wait()
			require.EqualValues(t, 1, wins.Load())
			current = version(w.snapshot()["f"].Data)
			require.Equal(t, won, current)
		}
	})
}

const gitDiff = `diff --git "a/\303\251 x.txt" "b/\303\251 x.txt"
index 1111111..2222222 100644
--- "a/\303\251 x.txt"
+++ "b/\303\251 x.txt"
@@ -1,2 +1,2 @@
 keep` + "\r" + `
-old
\ No newline at end of file
+new
\ No newline at end of file
diff --git a/b/made b/b/made
new file mode 100644
--- /dev/null
+++ b/b/made
@@ -0,0 +1 @@
+made
diff --git a/empty b/empty
new file mode 100644
index 0000000..e69de29
diff --git a/gone b/gone
deleted file mode 100644
--- a/gone
+++ /dev/null
@@ -1 +0,0 @@
-bye
`

func TestASplitDiffAppliesAsOneBatch(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		w.seed(map[string]string{"é x.txt": "keep\r\nold", "gone": "bye\n"})
		changes, err := shim.SplitDiff(gitDiff)
		require.NoError(t, err)
		require.Len(t, changes, 4)
		assert.Equal(t, wire.Delete, changes[3].Op)
		_, err = w.apply(changes...)
		require.NoError(t, err)
		files := w.snapshot()
		assert.Equal(t, "keep\r\nnew", files["é x.txt"].Data)
		assert.Equal(t, "made\n", files["b/made"].Data)
		assert.Contains(t, files, "empty")
		assert.NotContains(t, files, "gone")
	})
}

func TestSplitDiffNamesFilesOrSaysWhyNot(t *testing.T) {
	const hunk = "@@ -1 +1 @@\n-a\n+b"
	for diff, want := range map[string]string{
		"--- a/src/x\n+++ b/src/x\n" + hunk:                           "src/x",
		"\uFEFF--- a/x\n+++ b/x\n" + hunk + "\n\n":                    "x",
		"--- b/x\n+++ b/x\n" + hunk:                                   "b/x",
		"Some words.\n--- x.orig\t2020-01-01\n+++ ./x\t2020\n" + hunk: "x",
	} {
		changes, err := shim.SplitDiff(diff)
		require.NoError(t, err, diff)
		assert.Equal(t, want, changes[0].Path)
		_, err = shim.SplitDiff(changes[0].Diff)
		assert.NoError(t, err, changes[0].Diff)
	}
	for diff, says := range map[string]string{
		"--- f\n+++ f\n@@ -1 +1,2 @@\n a\n+b\nc\n+d\n": "line 7 of the diff is in no hunk",
		"hello":                                  "not a unified diff",
		"--- a/../x\n+++ b/../x\n" + hunk:        "relative to the root",
		"--- a/x\r\n+++ b/x\r\n" + hunk + "\r\n": "CRLF",
		"--- x\n+++ x\n@@ -1,5 +1,5 @@\n+a\n":    "miscounts",
	} {
		_, err := shim.SplitDiff(diff)
		assert.ErrorIs(t, err, wire.Invalid, diff)
		assert.ErrorContains(t, err, says)
	}
}
