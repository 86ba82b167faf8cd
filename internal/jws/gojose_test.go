package jws_test

import (
	"bytes"
	"crypto"
	"errors"
	"io"
	"testing"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/jws"
	"github.com/capdock/capdock/internal/testing/forge"
)

const linkType = "capdock-link+jwt"

func TestGoJOSEWritesTheDocumentedBytes(t *testing.T) {
	key := forge.Key("a")
	kid := forge.Thumbprint(forge.Public(key))
	for keyID, header := range map[string]string{
		"":  `{"alg":"EdDSA","typ":"capdock-link+jwt"}`,
		kid: `{"alg":"EdDSA","kid":"` + kid + `","typ":"capdock-link+jwt"}`,
	} {
		for _, signer := range []crypto.Signer{key, &key, remote{key, key.Public()}} {
			compact, err := jws.Sign(signer, linkType, keyID, map[string]string{"b": "<&>", "a": "é"})
			require.NoError(t, err)
			assert.Equal(t, forge.Sign(key, header, `{"a":"é","b":"<&>"}`), compact, "%T", signer)
		}
	}
}

type failing struct{ remote }

func (failing) Sign(io.Reader, []byte, crypto.SignerOpts) ([]byte, error) {
	return nil, io.ErrClosedPipe
}

func TestASignersErrorComesThroughGoJOSE(t *testing.T) {
	_, err := jws.Sign(failing{remote{public: forge.Key("a").Public()}}, linkType, "", struct{}{})
	assert.ErrorIs(t, err, io.ErrClosedPipe)
}

// open reads a JWS as the product does.
func open(compact string) (keyID string, payload jsontext.Value, err error) {
	m, err := jws.Split(compact)
	if err != nil {
		return "", nil, err
	}
	keyID, err = m.KeyID(linkType)
	err = errors.Join(err, m.Verify(forge.Public(forge.Key("a"))), m.Claims(&payload))
	return keyID, payload, err
}

// A fuzzer cannot find a signature, so the target signs what it is given: as JSON, as the segments
// themselves, and with an edit after signing.
func FuzzWhatWeAcceptGoJOSEAccepts(f *testing.F) {
	key := forge.Key("a")
	const plain = `{"alg":"EdDSA","typ":"capdock-link+jwt"}`
	for _, header := range []string{
		plain,
		`{"alg":"EdDSA","kid":"` + forge.Thumbprint(forge.Public(key)) + `","typ":"capdock-link+jwt"}`,
		` { "typ" : "capdock-link\u002bjwt", "\u0061lg" : "EdDSA" } `,
	} {
		_, _, err := open(forge.Sign(key, header, ` {"a":[1]}`))
		require.NoError(f, err, "the seeds must reach the comparison")
		f.Add(header, ` {"a":[1]}`, uint16(0), "")
	}
	f.Add(`{"alg":"EdDSA","typ":"capdock-link+jwt","b64":false}`, `{}`, uint16(0), "")
	f.Add(`{"alg":"EdDSA","typ":"capdock-link+jwt","crit":["x"]}`, `{}`, uint16(0), "")
	f.Add(forge.Base64([]byte(plain)), "e30", uint16(60), "\n")
	f.Add(forge.Base64([]byte(plain)), "e31", uint16(0), "")

	f.Fuzz(func(t *testing.T, header, payload string, at uint16, edit string) {
		signed := forge.Sign(key, header, payload)
		cut := int(at) % len(signed)
		for _, compact := range []string{
			signed,
			forge.SignSegments(key, header+"."+payload),
			signed[:cut] + edit + signed[cut:],
			signed[:cut] + edit + signed[cut+1:],
		} {
			keyID, ours, err := open(compact)
			if err != nil {
				continue
			}
			parsed, err := jose.ParseSignedCompact(compact, []jose.SignatureAlgorithm{jose.EdDSA})
			require.NoError(t, err, compact)
			theirs, err := parsed.Verify(forge.Public(key))
			require.NoError(t, err, compact)
			require.Equal(t, string(ours), string(bytes.Trim(theirs, " \t\r\n")), compact) // a JSON value leaves out the space around it
			require.Equal(t, keyID, parsed.Signatures[0].Protected.KeyID, compact)
		}
	})
}
