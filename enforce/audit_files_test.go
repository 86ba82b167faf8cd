package enforce_test

import (
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/testing/forge"
)

// outcomeAfter returns the outcome record of a call that left these many files, all with one SHA-256.
func outcomeAfter(t *testing.T, g *gate, files int, sum string) enforce.Record {
	permit, err := g.Begin(t.Context(), anyVerb(), byName(stop()), (&daemon{container: bench7()}).resolve)
	require.NoError(t, err)
	for i := range files {
		inner.Of(permit).Wrote(fmt.Sprintf("src/some/folder/%06d.go", i), 4, sum)
	}
	require.NoError(t, permit.Finish(enforce.Report{Outcome: enforce.Done}))
	return g.records[len(g.records)-1]
}

func TestAFilesDigestNeedsTheKey(t *testing.T) {
	const key = "0123456789abcdef"
	sum := strings.Repeat("ab", 32)
	keyed := newGate(t, func(c *enforce.Config) { c.DigestKey = []byte(key) })
	assert.Equal(t, "hmac-sha256:a248f8eb1fda85635e1a91f01de12bc7f8a7ace9275fd7e57ae416dc45fb82ce", outcomeAfter(t, keyed, 1, sum).Files[0].Digest)
	for _, format := range []string{"%s", "%+v"} {
		assert.NotContains(t, fmt.Sprintf(format, keyed.Enforcer), key)
	}
	assert.NotEqual(t, outcomeAfter(t, newGate(t), 1, sum).Files, outcomeAfter(t, newGate(t), 1, sum).Files, "with no key, each has its own")
	assert.Empty(t, outcomeAfter(t, keyed, 1, "").Files[0].Digest)

	_, err := enforce.New(enforce.Config{Keys: []ed25519.PublicKey{forge.Public(issuer)}, DigestKey: []byte(key[1:])})
	assert.ErrorContains(t, err, "DigestKey must have 16")
}

func TestARecordCountsTheFilesThatItCannotList(t *testing.T) {
	sum := strings.Repeat("ab", 32)
	assert.Len(t, outcomeAfter(t, newGate(t), 20_000, sum).Files, 20_000)
	record := outcomeAfter(t, newGate(t), 40_000, sum)
	assert.Equal(t, 40_000, len(record.Files)+record.MoreFiles)
	encoded, err := json.Marshal(record)
	require.NoError(t, err)
	assert.Less(t, len(encoded), 4<<20)
}

func TestFileNamesThatGrowInJSONCannotMakeARecordTooLargeToWrite(t *testing.T) {
	const files = 1000
	for _, char := range []string{"<", "\x01", `"`} {
		g := newGate(t)
		permit, err := g.Begin(t.Context(), anyVerb(), byName(stop()), (&daemon{container: bench7()}).resolve)
		require.NoError(t, err)
		for i := range files {
			inner.Of(permit).Deleted(fmt.Sprint(strings.Repeat(char, 4000), i))
		}
		require.NoError(t, permit.Finish(enforce.Report{Outcome: enforce.Done}))

		record := g.records[len(g.records)-1]
		assert.Equal(t, files, len(record.Files)+record.MoreFiles)
		encoded, err := json.Marshal(record)
		require.NoError(t, err)
		assert.Less(t, len(encoded), 4<<20, "%q", char)
	}
}

func TestARecordListsFilesUpToItsLastByte(t *testing.T) {
	// A file counts as 128 bytes and its path, so these fill 4 MiB exactly.
	const files, pathLen = 16_384, 128
	for over := range 2 {
		g := newGate(t)
		permit, err := g.Begin(t.Context(), anyVerb(), byName(stop()), (&daemon{container: bench7()}).resolve)
		require.NoError(t, err)
		for i := range files - 1 {
			inner.Of(permit).Wrote(fmt.Sprintf("%0*d", pathLen, i), 4, strings.Repeat("ab", 32))
		}
		last := strings.Repeat("z", pathLen+over)
		inner.Of(permit).Deleted(last)
		require.NoError(t, permit.Finish(enforce.Report{Outcome: enforce.Done}))

		record := g.records[len(g.records)-1]
		require.Equal(t, []int{files - over, over}, []int{len(record.Files), record.MoreFiles})
		assert.Equal(t, over == 0, record.Files[len(record.Files)-1].Path == last)
	}
}
