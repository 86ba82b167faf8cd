package primitives_test

import (
	"crypto/sha256"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/primitives"
)

func TestAChangeThatTellsAFilesContentNeedsFileRead(t *testing.T) {
	t.Parallel()
	type batch = []primitives.Change
	guess := primitives.Version(fmt.Sprintf("%x", sha256.Sum256([]byte("word\n"))))
	for name, changes := range map[string]batch{
		"an edit that changes nothing": {primitives.Edit(".env", "wo", "wo")},
		"an edit of all":               {primitives.EditAll(".env", "o", "0")},
		"a patch":                      {primitives.Patch("--- a/.env\n+++ b/.env\n@@ -1 +1 @@\n-word\n+other\n")},
		"a patch that only adds":       {primitives.Patch("--- a/.env\n+++ b/.env\n@@ -1,0 +2 @@\n+other\n")},
		"a patch that deletes":         {primitives.Patch("--- a/.env\n+++ /dev/null\n@@ -1 +0,0 @@\n-word\n")},
		"a write of a version":         {primitives.Write(".env", nil).IfVersion(guess)},
		"a delete of a version":        {primitives.Delete(".env").IfVersion(guess)},
		"an edit behind a write":       {primitives.Write("new", nil), primitives.Edit(".env", "wo", "wo")},
		"a version behind a write":     {primitives.Write(".env", nil), primitives.Write(".env", nil).IfVersion(guess)},
	} {
		t.Run(name, func(t *testing.T) {
			kit := shimInMemory(t)
			by := func(spec capability.Spec, verbs ...capability.Verb) func() error {
				return func() error {
					return shimErr(shimClient(kit, spec, verbs...).ChangeFiles(t.Context(), shimBox, "work", changes))
				}
			}
			readsOnly := func(path string) capability.Spec {
				return capability.Spec{Caveats: []string{fmt.Sprintf(`verb != "file-read" || path == %q`, path)}}
			}
			kit.Denied(t, enforce.CodeVerb, by(capability.Spec{}, capability.FileWrite, capability.FileDelete))
			kit.Denied(t, enforce.CodeCaveat, by(readsOnly("new")))
			kit.Allowed(t, by(readsOnly(".env")))
		})
	}
}

func TestAChangeThatTellsNoContentNeedsNoFileRead(t *testing.T) {
	t.Parallel()
	kit := shimInMemory(t)
	client := shimClient(kit, capability.Spec{}, capability.FileWrite, capability.FileDelete)
	for _, changes := range [][]primitives.Change{
		{primitives.Write("a", nil).IfVersion(primitives.Absent)},
		{primitives.Patch("--- /dev/null\n+++ b/b\n@@ -0,0 +1 @@\n+word\n")},
		{primitives.Write(".env", []byte("mine")), primitives.Edit(".env", "mine", "ours")},
		{primitives.Delete(".env")},
	} {
		kit.Allowed(t, func() error { return shimErr(client.ChangeFiles(t.Context(), shimBox, "work", changes)) })
	}
}

func TestTheRecordOfAnEditNeedsFileReadToo(t *testing.T) {
	t.Parallel()
	kit := shimInMemory(t)
	reader := shimClient(kit, capability.Spec{}, capability.FileWrite, capability.FileRead)
	require.NoError(t, shimErr(reader.EditFile(t.Context(), shimBox, "work", ".env", "wo", "wo", primitives.OperationID("edit"))))
	assert.NoError(t, shimErr(reader.Operation(t.Context(), "edit")))
	kit.Denied(t, enforce.CodeVerb, func() error {
		return shimErr(shimClient(kit, capability.Spec{}, capability.FileWrite).Operation(t.Context(), "edit"))
	})
}
