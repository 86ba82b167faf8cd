package shim_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	shim "github.com/capdock/capdock/internal/shim/client"
	"github.com/capdock/capdock/internal/shim/wire"
)

const (
	oneHunk   = "@@ -1 +1 @@\n-a\n+b\n"
	plainFile = "--- a/f\n+++ b/f\n" + oneHunk
	gitFile   = "diff --git a/b/g b/b/g\nindex 1111111..2222222 100644\n--- a/b/g\n+++ b/b/g\n" + oneHunk
	plainNew  = "--- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+x\n"
)

func TestEachFileOfADiffIsNamedByItsOwnHeader(t *testing.T) {
	for diff, want := range map[string][]string{
		gitFile + plainNew:  {"b/g", "new"},
		plainFile + gitFile: {"f", "b/g"},
		"diff --git a/e b/e\nnew file mode 100644\n\n" + plainNew:                       {"e", "new"},
		"Subject: x\n\n- why\n---\n f | 2 +-\n\n" + gitFile + "-- \n2.50.0\n":           {"b/g"},
		"--- a/f\n+++ b/f\n@@ -1 +1 @@\n--- b/x\n+++ a/x\n@@ -3,2 +3 @@\n\n-c\nDone.\n": {"f"},
	} {
		changes, err := shim.SplitDiff(diff)
		require.NoError(t, err, diff)
		var got []string
		for _, change := range changes {
			got = append(got, change.Path)
		}
		assert.Equal(t, want, got, diff)
	}
	_, err := shim.SplitDiff("--- b/x\n+++ b/x\n" + oneHunk + plainNew)
	assert.ErrorContains(t, err, "both as a folder and as a prefix")
}

func TestNoChangeInADiffIsPassedOver(t *testing.T) {
	for _, diff := range []string{
		plainFile + "\n+c\n",
		plainFile + "\n-c\n" + gitFile,
		plainFile + "\n-- \n",
		plainFile + "context\n+++i\n",
		plainFile + "@@ @@\n-c\n+d\n",
		"--- a/x\n+++ b/x\n@@ @@\n-c\n+d\n" + plainFile,
	} {
		_, err := shim.SplitDiff(diff)
		assert.ErrorIs(t, err, wire.Invalid, diff)
		assert.ErrorContains(t, err, "in no hunk", diff)
	}
}

// The parser ends git's header at the stray marker and finds a second file, which the outline reads as more of the first.
func TestAHeaderThatCanBeReadInTwoWaysIsRefused(t *testing.T) {
	const first, second = "diff --git a/e b/e\nnew file mode 100644\n", "--- a/f\n+++ b/f\n@@ -1 +0,0 @@\n-- \nDone.\n"
	changes, err := shim.SplitDiff(first + "\\ No newline at end of file\n" + second)
	assert.ErrorIs(t, err, wire.Invalid)
	assert.ErrorContains(t, err, "header of the diff is malformed")
	assert.Empty(t, changes)

	changes, err = shim.SplitDiff(first + "\n" + second)
	require.NoError(t, err)
	assert.Len(t, changes, 2)
}
