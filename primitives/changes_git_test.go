package primitives_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/primitives"
)

// carrying returns the diff of a "rename" or a "copy" that changes nothing else.
func carrying(how, from, to string) string {
	return fmt.Sprintf("diff --git a/%[2]s b/%[3]s\nsimilarity index 100%%\n%[1]s from %[2]s\n%[1]s to %[3]s\n", how, from, to)
}

func linking(name, target string) string {
	return fmt.Sprintf("diff --git a/%[1]s b/%[1]s\nnew file mode 120000\n--- /dev/null\n+++ b/%[1]s\n@@ -0,0 +1 @@\n+%s\n\\ No newline at end of file\n", name, target)
}

func TestCaveatsSeeEveryPathOfAGitDiff(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		diff, verb, path string
	}{
		{carrying("copy", "src/a", "x"), "file-read", "src/a"},
		{carrying("copy", "src/a", "x"), "file-write", "x"},
		{carrying("rename", "src/a", "x"), "file-read", "src/a"},
		{carrying("rename", "src/a", "x"), "file-delete", "src/a"},
		{carrying("rename", "src/a", "x"), "file-write", "x"},
		{linking("docs/x", "../src/a"), "file-read", "src/a"},
		{linking("docs/x", "../src/a"), "file-write", "src/a"},
		{carrying("rename", "docs/link", "src/link"), "file-write", "src/a"},
		{carrying("copy", "docs/link", "src/link"), "file-read", "src/a"},
		{"diff --git a/src/a b/src/a\nold mode 100644\nnew mode 100755\n", "file-write", "src/a"},
	} {
		p := newProject(t)
		require.NoError(t, p.Symlink("a", "/work/docs/link"))
		barred := p.under(fmt.Sprintf("verb != %q || path != %q", c.verb, c.path))
		p.Denied(t, enforce.CodeCaveat, func() error { return p.refuses(p.patch(barred, c.diff)) })
		p.is(primitives.Done)(p.patch(p.under(`!path.endsWith(".env")`), c.diff)())
	}
}

func TestACopyNeedsOnlyToReadItsSource(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.is(primitives.Done)(p.patch(p.under(`verb == "file-read" || path == "x"`), carrying("copy", "src/a", "x"))())
	record := p.lastRecord(enforce.EventOutcome)
	assert.Equal(t, [][]string{{"x"}, {"src/a"}}, [][]string{record.Paths, record.Sources})
	assert.Len(t, record.Files, 1)
}

func TestAPatchMakesNoLinkThatLeavesTheRoot(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	for _, target := range []string{"/etc/passwd", "/work/src/a", "../../x", "deep/../../..", "up/../x", "../.capdock~journal"} {
		assert.ErrorIs(t, p.refuses(p.patch(p.under(), linking("src/l", target))), enforce.ErrDenied, target)
	}
	through := linking("src/l", "../docs") + "diff --git a/src/l/x b/src/l/x\nnew file mode 100644\n"
	require.Error(t, p.refuses(p.patch(p.under(), through)))
	p.is(primitives.Done)(p.patch(p.under(), linking("src/l", "../docs"))())
	assert.Contains(t, p.tree(), "src/l->../docs")
}

func TestAnApproverSeesALinksTargetAndARenamesSource(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	c := shimClient(p.Kit, capability.Spec{Approve: &capability.ApprovalRule{Effects: []capability.Effect{capability.Write}}})
	asked := filesApprovalOf(t, p.refuses(p.patch(c, linking("docs/l", "../src/deep/b")+carrying("rename", "src/a", "x"))))
	assert.Equal(t, [][]string{{"docs/l", "src/deep/b", "x"}, {"src/a"}}, [][]string{asked.Paths, asked.Deletes})
	assert.Contains(t, asked.Entry.Preview, "  diff: rename from src/a\n")
}

func TestAPatchRemovesTheFoldersThatItEmptiesIfTheTokenMay(t *testing.T) {
	t.Parallel()
	diff := carrying("rename", "src/a", "a") + carrying("rename", "src/deep/b", "b") +
		"diff --git a/src/deep/.env b/src/deep/.env\n--- a/src/deep/.env\n+++ /dev/null\n@@ -1 +0,0 @@\n-key\n"
	for caveat, left := range map[string][]string{`true`: nil, `path != "src"`: {"src/"}, `path != "src/deep"`: {"src/", "src/deep/"}} {
		p := newProject(t)
		p.is(primitives.Done)(p.patch(p.under(caveat), diff)())
		assert.Equal(t, append([]string{"a", "b", "docs/", "docs/c"}, left...), p.tree())
	}
}
