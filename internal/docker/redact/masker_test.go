package redact_test

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/docker/redact"
)

func TestAStreamIsMaskedHoweverItIsSplit(t *testing.T) {
	const secret = "correct-horse-battery"
	set := redact.NewSet([][]byte{[]byte(secret)})
	masker := set.NewMasker()
	for _, text := range []string{"", "plain correct-horse", secret, "a " + secret + secret + " b [redacted]", strings.Repeat("x", 64<<10-5) + secret + "y"} {
		for _, split := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader, iotest.DataErrReader} {
			masker.Reset(split(strings.NewReader(text)))
			got, err := io.ReadAll(masker)
			require.NoError(t, err)
			assert.True(t, bytes.Equal(set.Mask([]byte(text)), got), "%.40s", text)
			assert.Equal(t, strings.Contains(text, secret), masker.Found)
			assert.Equal(t, strings.Contains(text, redact.Marker), masker.Marked)
		}
	}

	masker.Reset(io.MultiReader(strings.NewReader(secret[:len(secret)-1]), iotest.ErrReader(assert.AnError)))
	got, err := io.ReadAll(masker)
	assert.ErrorIs(t, err, assert.AnError)
	assert.Empty(t, got, "a stream that breaks off gives out no part of a secret")
}
