package auditfile_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/enforce/auditfile"
)

// Every release must read testdata/v2.jsonl, and compute its digest, so never change or regenerate it.
func TestAFileWithOriginsAndDigestsMeansTheSame(t *testing.T) {
	frozen := contents(t, "testdata/v2.jsonl")
	assert.Equal(t, auditfile.Summary{Records: 2, Head: "19a4060ae0bd2b587b6e19d05f4736fb350bff54a772bbcc7fa66f1c168bf358"}, verified(t, frozen))
	var last enforce.Record
	for line, err := range auditfile.Lines(bytes.NewReader(frozen)) {
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(line.JSON, &last))
	}
	digest := enforce.FileDigest([]byte("FROZENDIGESTKEY234567ABCDE"), fmt.Sprintf("%x", sha256.Sum256([]byte("1234\n"))))
	assert.Equal(t, []enforce.RecordFile{{Path: "old", Deleted: true}, {Path: "pin", Size: 5, Digest: digest}}, last.Files)
	assert.Equal(t, 2, last.MoreFiles)
	assert.Equal(t, enforce.Origin{Via: enforce.ViaMCPHTTP, Peer: "127.0.0.1:53114"}, enforce.Origin{Via: last.Via, Peer: last.Peer})
}
