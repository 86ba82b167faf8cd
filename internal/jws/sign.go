package jws

import (
	"crypto"
	"crypto/ed25519"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/cryptosigner"
	"github.com/go-json-experiment/json"
)

var errForeignSignature = errors.New("signing: the signer gave no plain Ed25519 signature by its own public key")

// Sign signs claims under the given typ. An empty keyID is left out of the header.
func Sign(signer crypto.Signer, typ, keyID string, claims any) (string, error) {
	// go-jose would replace the bad bytes of a header, and sign something other than what was asked.
	if !utf8.ValidString(typ) || !utf8.ValidString(keyID) {
		return "", errors.New("the header holds text that is not UTF-8")
	}
	payload, err := json.Marshal(claims, json.Deterministic(true))
	if err != nil {
		return "", errors.New("the claims hold text that is not UTF-8")
	}
	options := new(jose.SignerOptions).WithType(jose.ContentType(typ))
	if keyID != "" {
		options.WithHeader("kid", keyID)
	}
	joseSigner, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.EdDSA, Key: cryptosigner.Opaque(signer)}, options)
	if err != nil {
		return "", errForeignSignature // its key is of another type
	}
	signed, err := joseSigner.Sign(payload)
	if err != nil {
		return "", fmt.Errorf("signing: %w", err)
	}
	compact, err := signed.CompactSerialize()
	if err != nil {
		return "", fmt.Errorf("signing: %w", err)
	}
	// A remote signer may use another key or scheme, which is best found out now.
	if _, local := signer.(ed25519.PrivateKey); !local && !signedBy(signer, compact) {
		return "", errForeignSignature
	}
	return compact, nil
}

func signedBy(signer crypto.Signer, compact string) bool {
	key, _, err := Identify(signer)
	if err != nil {
		return false
	}
	m, err := Split(compact)
	return err == nil && m.Verify(key) == nil
}
