package primitives_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/primitives"
)

func filesApprovalOf(t *testing.T, err error) *enforce.ApprovalRequest {
	t.Helper()
	denial, ok := errors.AsType[*enforce.Denial](err)
	require.True(t, ok, err)
	require.NotNil(t, denial.Approval, err)
	return denial.Approval
}

func TestFilesAreScreenedForGrepOnlyUnderACaveatOnPaths(t *testing.T) {
	t.Parallel()
	kit := shimInMemory(t)
	narrow := func(token capability.Token, caveat string) capability.Token {
		return kit.Attenuate(token, capability.Spec{Caveats: []string{caveat}, TTL: time.Minute})
	}
	token := narrow(kit.Token(shimGrant()), `effect == "read"`)
	assert.False(t, primitives.MayJudgePaths(token))
	assert.True(t, primitives.MayJudgePaths(narrow(narrow(token, `path != ".env"`), "!force")))
}

func TestFilesCallsHaveADeadline(t *testing.T) {
	t.Parallel()
	has, err := primitives.FileCallHasDeadline(t.Context(), shimClient(shimInMemory(t), capability.Spec{}), shimBox, "work", ".env")
	require.NoError(t, err)
	assert.True(t, has)
}

func TestFilesApprovalOfOneGrepCoversNoOther(t *testing.T) {
	t.Parallel()
	kit := shimInMemory(t)
	client := shimClient(kit, capability.Spec{Approve: &capability.ApprovalRule{Effects: []capability.Effect{capability.Read}}})
	grep := func(pattern, glob string, opts ...primitives.Option) error {
		return shimErr(client.Grep(t.Context(), shimBox, "work", ".", primitives.Search{Pattern: pattern, Glob: glob}, opts...))
	}
	const between = " Literal:false IgnoreCase:false Glob:"
	approval := kit.Approve(grep("a"+between+"b", "c"))
	kit.Denied(t, enforce.CodeApproval, func() error { return grep("a", "b"+between+"c", approval) })
	kit.Allowed(t, func() error { return grep("a"+between+"b", "c", approval) })
}

func TestFilesChangesAreShownToTheApproverAlone(t *testing.T) {
	t.Parallel()
	kit := shimInMemory(t)
	client := shimClient(kit, capability.Spec{Approve: &capability.ApprovalRule{Effects: []capability.Effect{capability.Write}}})
	change := func(changes []primitives.Change, opts ...primitives.Option) error {
		return shimErr(client.ChangeFiles(t.Context(), shimBox, "work", changes, opts...))
	}
	batch := []primitives.Change{
		primitives.Edit(".env", "word", "s3cret\n\xff"),
		primitives.Write("new", []byte("s3cret")).IfVersion(primitives.Absent),
		primitives.Delete("src/b.go"),
		primitives.Patch("--- a/src/a.go\n+++ b/src/a.go\n@@ -1 +1 @@\n-word\n+s3cret\n"),
	}
	denied := change(batch)
	shown := filesApprovalOf(t, denied).Entry.Preview
	assert.Equal(t, []string{
		"under /work", "edit, from 4 bytes to 8: .env", "  old: word", "  new: s3cret\n", `  escaped new: "\xff"`,
		fmt.Sprintf("write 6 bytes with SHA-256 %x, if its version is absent: new", sha256.Sum256([]byte("s3cret"))),
		"  new: s3cret", "delete: src/b.go",
	}, shown[:8])
	assert.Contains(t, shown, "  diff: +s3cret\n")

	require.NoError(t, change(batch, kit.Approve(denied), primitives.OperationID("once")))
	record, err := client.Operation(t.Context(), "once")
	require.NoError(t, err)
	assert.NotContains(t, fmt.Sprintf("%+v %+v %+v", denied, kit.Audit(), record), "s3cret")

	long := []primitives.Change{primitives.Edit("f", strings.Repeat("x", 1024), strings.Repeat(strings.Repeat("x", 1023)+"\n", 99)), primitives.Delete("g")}
	shown = filesApprovalOf(t, change(long)).Entry.Preview
	assert.Equal(t, []string{"  36864 more bytes, not shown", "delete: g"}, shown[len(shown)-2:])
}
