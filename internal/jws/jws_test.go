package jws_test

import (
	"crypto/ed25519"
	"encoding/base64"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/jws"
	"github.com/capdock/capdock/internal/testing/forge"
)

// Package capability tests every wrong spelling, through whole tokens.

func TestWhatIsSignedOpensHereAndInGoJOSE(t *testing.T) {
	key := forge.Key("a")
	public, keyID, err := jws.Identify(&key)
	require.NoError(t, err)
	start := time.UnixMilli(1_800_000_000_123).UTC()
	compact, err := jws.Sign(&key, "test", keyID, jws.NewValidity(start, start.Add(time.Millisecond)))
	require.NoError(t, err)

	m, err := jws.Split(compact)
	require.NoError(t, err)
	named, err := m.KeyID("test")
	require.NoError(t, err)
	assert.Equal(t, forge.Thumbprint(public), named)
	assert.Equal(t, forge.ID(compact), m.ID())
	assert.NoError(t, m.Verify(public))
	assert.ErrorIs(t, m.Verify(forge.Public(forge.Key("b"))), jws.ErrSignature)
	_, err = m.KeyID("other")
	assert.ErrorContains(t, err, "typ must be other")

	var v jws.Validity
	require.NoError(t, m.Claims(&v))
	assert.NoError(t, v.Check())
	assert.Equal(t, start, v.NotBefore.Time())

	parsed, err := jose.ParseSignedCompact(compact, []jose.SignatureAlgorithm{jose.EdDSA})
	require.NoError(t, err)
	_, err = parsed.Verify(public)
	assert.NoError(t, err)
}

func TestLineBreaksAreRefusedThoughStrictBase64SkipsThem(t *testing.T) {
	_, err := base64.RawURLEncoding.Strict().DecodeString("AAAA\n\r\n\r")
	require.NoError(t, err)
	assert.False(t, jws.DecodeExactly(make([]byte, 6), "AAAA\n\r\n\r"))
	assert.True(t, jws.DecodeExactly(make([]byte, 6), "AAAAAAAA"))
}

func TestTheThumbprintIsThatOfRFC8037(t *testing.T) {
	key := make(ed25519.PublicKey, ed25519.PublicKeySize)
	require.True(t, jws.DecodeExactly(key, "11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo"))
	set, err := jws.NewKeySet([]ed25519.PublicKey{key})
	require.NoError(t, err)
	assert.Equal(t, jws.KeySet{"kPrK_qmxVWaYVA9wwBF6Iuo3vVzz7TxHCTwXBygrS4k": key}, set)
}

// KeyID has no check of its own: it relies on go-jose's.
func TestGoJOSERefusesShortAndSmallOrderKeys(t *testing.T) {
	for _, key := range forge.BadKeys() {
		_, err := jws.KeyID(key)
		assert.ErrorContains(t, err, "not a usable", "%x", key)
	}
}

func TestErrorsSayWhereAndQuoteNoValue(t *testing.T) {
	for payload, want := range map[string]string{
		`{"exp":"hunter2"}`:           `claims: bad value at "/exp"`,
		`{"x":"hunter2"}`:             `claims: unknown member "/x"`,
		`{"jti":"a","jti":"hunter2"}`: `claims: repeated member "/jti"`,
		`{"jti":hunter2}`:             `claims: not JSON`,
		`{"jti":null}`:                `claims: null is not allowed; leave the member out`,
	} {
		m, err := jws.Split(forge.Sign(forge.Key("a"), "{}", payload))
		require.NoError(t, err)
		assert.EqualError(t, m.Claims(new(jws.Validity)), want)
	}
}

func TestValidityNeedsANonceAndASpanOfTime(t *testing.T) {
	const nonce = "0123456789abcdef"
	assert.NoError(t, jws.Validity{Nonce: nonce, NotBefore: 1, Expires: 1.001}.Check())
	for want, v := range map[string]jws.Validity{
		"jti must":       {NotBefore: 1, Expires: 2},
		"exp is missing": {Nonce: nonce, NotBefore: 1},
		"nbf is missing": {Nonce: nonce, Expires: 2},
		"not after nbf":  {Nonce: nonce, NotBefore: 1, Expires: 1.0001},
	} {
		assert.ErrorContains(t, v.Check(), want)
	}
}

func TestTheHeaderNamesEdDSAAndAtMostAThumbprint(t *testing.T) {
	for header, ok := range map[string]bool{
		`{"alg":"EdDSA","typ":"t"}`:           true,
		`{"alg":"none","typ":"t"}`:            false,
		`{"alg":"EdDSA","typ":"t","kid":"a"}`: false,
		`{"alg":"EdDSA","typ":"t","b64":1}`:   false,
	} {
		m, err := jws.Split(forge.Sign(forge.Key("a"), header, "{}"))
		require.NoError(t, err)
		_, err = m.KeyID("t")
		assert.Equal(t, ok, err == nil, header)
	}
}

func TestTheHeaderIsAtMost512Bytes(t *testing.T) {
	for size, ok := range map[int]bool{0: false, 512: true, 513: false} {
		_, err := jws.Split(forge.SignSegments(forge.Key("a"), strings.Repeat("A", size)+".AA"))
		assert.Equal(t, ok, err == nil, size)
	}
}
