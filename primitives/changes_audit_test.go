package primitives_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

// auditedFile returns the record that a file with this content must have in the kit's audit log.
func auditedFile(t *testing.T, kit *primitivestest.Kit, path, content string) enforce.RecordFile {
	t.Helper()
	require.NoError(t, shimErr(shimClient(kit, capability.Spec{}).WriteFile(t.Context(), shimBox, "work", "reference", []byte(content))))
	digest := lastAudited(kit).Files[0].Digest
	require.Regexp(t, `^hmac-sha256:[0-9a-f]{64}$`, digest)
	return enforce.RecordFile{Path: path, Size: int64(len(content)), Digest: digest}
}

func lastAudited(kit *primitivestest.Kit) enforce.Record {
	records := kit.Audit()
	return records[len(records)-1]
}

func TestAChangeIsAuditedWithTheSizeAndKeyedDigestOfEachFile(t *testing.T) {
	t.Parallel()
	kit := shimInMemory(t)
	client := shimClient(kit, capability.Spec{})
	result, err := client.ChangeFiles(t.Context(), shimBox, "work", []primitives.Change{
		primitives.Write("pin", []byte("12")),
		primitives.Edit("pin", "2", "234"),
		primitives.Write("empty", nil),
		primitives.Delete("src/b.go"),
		primitives.Patch("--- a/src/a.go\n+++ b/src/a.go\n@@ -1 +1 @@\n-word\n+two words\n"),
	})
	require.NoError(t, err)
	files := lastAudited(kit).Files
	require.Equal(t, []enforce.RecordFile{
		auditedFile(t, kit, "empty", ""), auditedFile(t, kit, "pin", "1234"), auditedFile(t, kit, "src/a.go", "two words\n"), {Path: "src/b.go", Deleted: true},
	}, files)
	assert.NotEqual(t, files[0].Digest, files[1].Digest)
	assert.NotContains(t, fmt.Sprint(kit.Audit()), result.Versions["pin"], "the plain hash would give a short secret away")

	_, err = client.EditFile(t.Context(), shimBox, "work", "pin", "no such text", "")
	require.ErrorIs(t, err, primitives.ErrNoMatch)
	assert.Equal(t, enforce.Failed, lastAudited(kit).Outcome)
	assert.Empty(t, lastAudited(kit).Files)
}

func TestEveryAuditRecordOfACallHasItsOrigin(t *testing.T) {
	t.Parallel()
	kit := shimInMemory(t)
	client := shimClient(kit, capability.Spec{})
	ctx := enforce.WithOrigin(t.Context(), enforce.Origin{Via: enforce.ViaGateway, Peer: "uid=7"})
	require.NoError(t, shimErr(client.WriteFile(ctx, shimBox, "work", "a", nil)))
	require.ErrorIs(t, shimErr(client.Stop(ctx, shimBox)), enforce.ErrDenied)
	require.NoError(t, shimErr(client.StatFile(t.Context(), shimBox, "work", "a")))
	var seen []string
	for _, r := range kit.Audit() {
		seen = append(seen, fmt.Sprintf("%s %s %s", r.Event, r.Via, r.Peer))
	}
	assert.Equal(t, []string{"allowed gateway uid=7", "outcome gateway uid=7", "denied gateway uid=7", "allowed go ", "outcome go "}, seen)
}
