package engine

import (
	"archive/tar"
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheConfigIsThatOfTheContainersPlatform(t *testing.T) {
	hex := func(digit string) string { return strings.Repeat(digit, 64) }
	export := func(listed ...string) *bytes.Buffer {
		var out bytes.Buffer
		archive := tar.NewWriter(&out)
		for _, file := range [][2]string{
			{"blobs/sha256/" + hex("0"), `{"manifests":[]}`},
			{"blobs/sha256/" + hex("1"), `{"config":{"digest":"sha256:` + hex("a") + `"}}`},
			{"blobs/sha256/" + hex("2"), `{"config":{"digest":"sha256:` + hex("b") + `"}}`},
			{"manifest.json", `[{"Config":"blobs/sha256/` + strings.Join(listed, `"},{"Config":"blobs/sha256/`) + `"}]`},
		} {
			require.NoError(t, archive.WriteHeader(&tar.Header{Name: file[0], Size: int64(len(file[1]))}))
			_, err := archive.Write([]byte(file[1]))
			require.NoError(t, err)
		}
		require.NoError(t, archive.Close())
		return &out
	}
	digest, err := findConfigDigest(export(hex("a"), hex("b")), "sha256:"+hex("2"))
	require.NoError(t, err)
	assert.Equal(t, "sha256:"+hex("b"), digest)

	index := "sha256:" + hex("0")
	digest, err = findConfigDigest(export(hex("a")), index)
	require.NoError(t, err)
	assert.Equal(t, "sha256:"+hex("a"), digest)
	_, err = findConfigDigest(export(hex("a"), hex("b")), index)
	require.ErrorContains(t, err, "which config")
}
