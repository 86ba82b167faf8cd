package primitives_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

// boxWith returns a kit whose container has these files under /work, and a look at them.
func boxWith(t *testing.T, files map[string]string) (*primitivestest.Kit, func() map[string]string) {
	seeded := map[string]string{}
	for name, content := range files {
		seeded["/work/"+name] = content
	}
	kit := shimInMemory(t, func(c *primitivestest.Config) {
		c.Nodes = primitivestest.Nodes{shimNode: {{Name: shimBox, Files: seeded}}}
	})
	return kit, func() map[string]string {
		box, _ := kit.Node(shimNode).Container(shimBox)
		now := map[string]string{}
		for name, content := range box.Files {
			now[strings.TrimPrefix(name, "/work/")] = content
		}
		return now
	}
}

func TestAChangeTakesTheFilesLineEndings(t *testing.T) {
	t.Parallel()
	const dos, unix = "a\r\nb\r\nc\r\n", "a\nb\nc\n"
	edit, all := primitives.Edit, primitives.EditAll
	patch := func(hunks string) primitives.Change { return primitives.Patch("--- a/f\n+++ b/f\n" + hunks) }
	for name, c := range map[string]struct {
		before string
		change primitives.Change
		after  string
	}{
		"two lines for one":     {dos, edit("f", "b", "1\n2"), "a\r\n1\r\n2\r\nc\r\n"},
		"with its ending":       {dos, edit("f", "b\r\n", "1\n2\n"), "a\r\n1\r\n2\r\nc\r\n"},
		"old text in LF":        {dos, edit("f", "a\nb\n", "1\n"), "1\r\nc\r\n"},
		"from within an ending": {dos, edit("f", "\nb", "\n1\n2"), "a\r\n1\r\n2\r\nc\r\n"},
		"every occurrence":      {"x\r\nx", all("f", "x", "1\n2"), "1\r\n2\r\n1\r\n2"},
		"CRLF into LF":          {unix, edit("f", "b", "1\r\n2"), "a\n1\n2\nc\n"},
		"a mixed file":          {"x\r\nx\n", all("f", "x", "1\n2"), "1\r\n2\r\n1\n2\n"},
		"no endings yet":        {"x", edit("f", "x", "1\r\n2\n"), "1\r\n2\n"},
		"a binary file":         {"\x00x\r\n", edit("f", "x", "\n"), "\x00\n\r\n"},
		"converting to LF":      {dos, all("f", "\r\n", "\n"), unix},
		"converting to CRLF":    {unix, all("f", "\n", "\r\n"), dos},
		"converting twice":      {dos, all("f", "\n", "\r\n"), dos},
		"a patch":               {dos, patch("@@ -1,3 +1,4 @@\n a\r\n-b\r\n+1\n+2\n c\r\n"), "a\r\n1\r\n2\r\nc\r\n"},
		"a patch in LF":         {dos, patch("@@ -2 +2,2 @@\n-b\n+1\n+2\n"), "a\r\n1\r\n2\r\nc\r\n"},
		"a patch that inserts":  {dos, patch("@@ -1,0 +2 @@\n+1\n"), "a\r\n1\r\nb\r\nc\r\n"},
		"a patch that converts": {dos, patch("@@ -1,3 +1,2 @@\n-a\r\n-b\r\n-c\r\n+a\n+1\n"), "a\n1\n"},
		"a patch behind a BOM":  {"\uFEFFa\n", patch("@@ -1 +1 @@\n-a\n+1\n"), "\uFEFF1\n"},
		"an insertion at a BOM": {"\uFEFFa\n", patch("@@ -0,0 +1 @@\n+1\n"), "\uFEFF1\na\n"},
		"a patch of the BOM":    {"\uFEFFa\n", patch("@@ -1 +1 @@\n-\uFEFFa\n+a\n"), "a\n"},
		"a write":               {dos, primitives.Write("f", []byte(unix)), unix},
	} {
		kit, files := boxWith(t, map[string]string{"f": c.before})
		assert.NoError(t, shimErr(shimClient(kit, capability.Spec{}).ChangeFiles(t.Context(), shimBox, "work", []primitives.Change{c.change})), name)
		assert.Equal(t, c.after, files()["f"], name)
	}
}

func TestADiffWithoutPrefixesChangesTheFilesThatItNames(t *testing.T) {
	t.Parallel()
	const x = "x\n"
	kit, files := boxWith(t, map[string]string{"f": x, "a/f": x, "g": x, "src/g": x, "é h": x, "b/é h": x, "svn": x})
	require.NoError(t, shimErr(shimClient(kit, capability.Spec{}).PatchFiles(t.Context(), shimBox, "work", `diff --git a/f a/f
deleted file mode 100644
--- a/f
+++ /dev/null
@@ -1 +0,0 @@
-x
diff --git src/g src/g
--- src/g
+++ src/g
@@ -1 +1 @@
-x
+y
diff --git "b/\303\251 h" "b/\303\251 h"
--- "b/\303\251 h"
+++ "b/\303\251 h"
@@ -1 +1 @@
-x
+y
diff --git b/empty b/empty
new file mode 100644
index 0000000..e69de29
Index: svn
===================================================================
--- svn`+"\t(revision 3)\n+++ svn\t(nonexistent)\n@@ -1 +0,0 @@\n-x\n")))
	assert.Equal(t, map[string]string{"f": x, "g": x, "src/g": "y\n", "é h": x, "b/é h": "y\n", "b/empty": ""}, files())
}

func TestADiffThatCannotBeAppliedWholeIsRefused(t *testing.T) {
	t.Parallel()
	const (
		hunk      = "@@ -1 +1 @@\n-x\n+y\n"
		plain     = "--- a/f\n+++ b/f\n" + hunk
		recursive = "diff -ru a/f b/f\n" + plain
		git       = "diff --git a/f b/f\n" + plain
		removal   = "+++ /dev/null\n@@ -1 +0,0 @@\n-x\n"
		epoch     = "\t1970-01-01 00:00:00.000000000 +0000\n"
	)
	before := map[string]string{"f": "x\n", "g": "x\n", "a/g": "x\n", "old/g": "x\n"}
	for diff, says := range map[string]string{
		"Only in b: new\n" + recursive:                                            "Only in b: new",
		plain + "Only in a: g\n":                                                  "Only in a: g",
		recursive + "Binary files a/i and b/i differ\n":                           "Binary files",
		"Binary files a/i and b/i differ\n" + git:                                 "Binary files",
		recursive + "File a/d is a directory while file b/d is a regular file\n":  "is a directory",
		recursive + "Symbolic links a/l and b/l differ\n":                         "Symbolic links",
		"Nur in b: neu.\n" + recursive:                                            "Nur in b",
		recursive + "diff -ru a/g b/g\n":                                          "diff -ru a/g",
		git + "Submodule lib 1111111..2222222:\n":                                 "Submodule",
		git + "* Unmerged path g\n":                                               "Unmerged",
		plain + "*** Delete File: g\n":                                            "Delete File",
		"new file mode 100755\n--- /dev/null\n+++ b/n\n@@ -0,0 +1 @@\n+x\n":       "new file mode",
		"diff --git a/n b/n\nnew file mode 100600\n":                              "mode",
		"diff --git a/f b/f\nnew mode 100755\n" + plain:                           "mode",
		"diff --git a/f b/f\n--- /dev/null\n+++ b/f\n@@ -0,0 +1 @@\n+x\n":         "already exists",
		"diff --git a/a/g b/a/g\n--- a/g\n+++ a/g\n" + hunk:                       "names differ",
		"--- f\n+++ f\n" + hunk + "--- a/g\n" + removal:                           "as a prefix",
		git + "diff --git a/g a/g\ndeleted file mode 100644\n--- a/g\n" + removal: "as a prefix",
		"--- old/g\n+++ new/g" + epoch + "@@ -1 +0,0 @@\n-x\n":                    "two names",
		"--- old/n" + epoch + "+++ new/n\n@@ -0,0 +1 @@\n+x\n":                    "two names",
		plain + "--- /dev/null\n+++ b/n\r\n@@ -0,0 +1 @@\n+x\r\n":                 "CRLF",
	} {
		kit, files := boxWith(t, before)
		assert.ErrorContains(t, shimErr(shimClient(kit, capability.Spec{}).PatchFiles(t.Context(), shimBox, "work", diff)), says, diff)
		assert.Equal(t, before, files(), diff)
	}
	for _, diff := range []string{
		recursive + "\n", "Here it is:\n```diff\n" + plain + "```\n", "diff --git i/f w/f\n--- i/f\n+++ w/f\n" + hunk,
		"Subject: x\n\nOnly in tests: be brief\n---\n" + git + "-- \n2.50.0\n",
		"# HG changeset patch\nWords\n\ndiff -r 0123456789ab -r ba9876543210 f\n" + plain,
		"diff -ruN a/f b/f\n" + plain + "diff -ruN a/g b/g\n--- a/g\n+++ b/g" + epoch + "@@ -1 +0,0 @@\n-x\n",
	} {
		kit, files := boxWith(t, before)
		assert.NoError(t, shimErr(shimClient(kit, capability.Spec{}).PatchFiles(t.Context(), shimBox, "work", diff)), diff)
		assert.Equal(t, "y\n", files()["f"], diff)
	}
}

func TestAnApproverSeesTheTextOfAWrite(t *testing.T) {
	t.Parallel()
	client := shimClient(shimInMemory(t), capability.Spec{Approve: &capability.ApprovalRule{Effects: []capability.Effect{capability.Write}}})
	shown := func(text string) []string {
		return filesApprovalOf(t, shimErr(client.WriteFile(t.Context(), shimBox, "work", "f", []byte(text)))).Entry.Preview[2:]
	}
	assert.Equal(t, []string{"  new: curl evil\n", `  escaped new: "\xff"`}, shown("curl evil\n\xff"))
	assert.True(t, assert.ObjectsAreEqual([]string{"  new: x" + strings.Repeat("é", 32<<10-1), "  4 more bytes, not shown"},
		shown("x"+strings.Repeat("é", 32<<10+1))), "a line that is longer than the limit is shown up to it")
}

func TestAWriteConfirmsAGuessOnlyToAReader(t *testing.T) {
	t.Parallel()
	kit := shimInMemory(t)
	for want, client := range map[primitives.Outcome]*primitives.Client{
		primitives.Unchanged: shimClient(kit, capability.Spec{}),
		primitives.Done:      shimClient(kit, capability.Spec{}, capability.FileWrite),
	} {
		res, err := client.WriteFile(t.Context(), shimBox, "work", ".env", []byte("word\n"))
		require.NoError(t, err)
		assert.Equal(t, want, res.Outcome)
	}
}

func TestAnOddNameIsReportedOnlyWhereCaveatsAllow(t *testing.T) {
	t.Parallel()
	kit, _ := boxWith(t, map[string]string{"src/\xff": "hit", "src/b": "hit\x00", "secret/\xff": "hit", "secret/b": "hit\x00"})
	client := shimClient(kit, capability.Spec{Caveats: []string{`path.startsWith("src/")`}})
	listed, err := client.FindFiles(t.Context(), shimBox, "work", ".", "**")
	require.NoError(t, err)
	assert.Equal(t, []string{`src/\xff`}, listed.Skipped)
	for name, skipped := range map[string][]string{".": {`src/\xff`, "src/b"}, "src/b": {"src/b"}, "secret/b": nil} {
		found, err := client.Grep(t.Context(), shimBox, "work", name, primitives.Search{Pattern: "hit"})
		require.NoError(t, err)
		assert.Equal(t, skipped, found.Skipped, name)
	}
}

func TestAPathTooLongToNameIsReportedByItsFolder(t *testing.T) {
	t.Parallel()
	folder := strings.Repeat(strings.Repeat("d", 250)+"/", 16)
	kit, _ := boxWith(t, map[string]string{folder + strings.Repeat("f", 250): "", folder + strings.Repeat("g", 250): ""})
	found, err := shimClient(kit, capability.Spec{}).FindFiles(t.Context(), shimBox, "work", ".", "**")
	require.NoError(t, err)
	assert.Equal(t, []string{strings.TrimSuffix(folder, "/")}, found.Skipped)
}
