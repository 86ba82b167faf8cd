package jws_test

import (
	"crypto"
	"crypto/ed25519"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/jws"
	"github.com/capdock/capdock/internal/testing/forge"
)

// A remote is a signer that signs with one key, and gives what it likes as its public key.
type remote struct {
	key    ed25519.PrivateKey
	public crypto.PublicKey
}

func (r remote) Public() crypto.PublicKey { return r.public }

func (r remote) Sign(random io.Reader, message []byte, opts crypto.SignerOpts) ([]byte, error) {
	return r.key.Sign(random, message, opts)
}

func TestSignGivesNothingThatCouldNotBeOpened(t *testing.T) {
	key := forge.Key("a")
	_, err := jws.Sign(remote{key, key.Public()}, "t", "", struct{}{})
	require.NoError(t, err)
	for _, public := range []crypto.PublicKey{"no key", forge.Public(forge.Key("b"))} {
		_, err = jws.Sign(remote{key, public}, "t", "", struct{}{})
		require.ErrorContains(t, err, "no plain Ed25519 signature")
	}
	_, err = jws.Sign(key, "\xff", "", struct{}{})
	assert.ErrorContains(t, err, "UTF-8")
}

func TestSplitNeedsAPayloadAndADotBeforeTheSignature(t *testing.T) {
	signature := forge.Base64(make([]byte, ed25519.SignatureSize))
	for signed, ok := range map[string]bool{"AA.AA.": true, "AA.AAA": false, "AA..": false, "AA.": false} {
		_, err := jws.Split(signed + signature)
		assert.Equal(t, ok, err == nil, signed)
	}
}

func TestBadBase64IsNamedAsSuch(t *testing.T) {
	for _, payload := range []string{"e30", "e31", "!", "e30gICAg!"} {
		m, err := jws.Split(forge.SignSegments(forge.Key("a"), "AA."+payload))
		require.NoError(t, err)
		if err := m.Claims(new(jws.Validity)); payload == "e30" {
			assert.NoError(t, err)
		} else {
			assert.ErrorContains(t, err, "not canonical base64url", payload)
		}
	}
}

func TestAStartPastTheYear9999IsOutOfRange(t *testing.T) {
	assert.ErrorContains(t, jws.Validity{Nonce: "0123456789abcdef", NotBefore: 1e300, Expires: 2}.Check(), "nbf is missing or out of range")
}
