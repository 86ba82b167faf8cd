package jws

import (
	"crypto"
	"crypto/ed25519"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/go-jose/go-jose/v4"
)

// KeyID returns the RFC 7638 thumbprint of key. It refuses a key of the wrong length, and one of
// small order, for which anyone can make signatures.
func KeyID(key ed25519.PublicKey) (string, error) {
	thumbprint, err := (&jose.JSONWebKey{Key: key}).Thumbprint(crypto.SHA256)
	if err != nil {
		return "", errors.New("not a usable Ed25519 public key: it has the wrong length or small order")
	}
	return Encode(thumbprint), nil
}

// Identify returns the public key of signer and its thumbprint.
func Identify(signer crypto.Signer) (ed25519.PublicKey, string, error) {
	if v := reflect.ValueOf(signer); !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		return nil, "", errors.New("no signing key")
	}
	if pointer, ok := signer.(*ed25519.PrivateKey); ok {
		signer = *pointer
	}
	if private, ok := signer.(ed25519.PrivateKey); ok && len(private) != ed25519.PrivateKeySize {
		return nil, "", fmt.Errorf("the signing key has %d bytes, not %d", len(private), ed25519.PrivateKeySize)
	}
	key, ok := signer.Public().(ed25519.PublicKey)
	if !ok {
		return nil, "", fmt.Errorf("the signing key is %T, not Ed25519", signer.Public())
	}
	id, err := KeyID(key)
	return key, id, err
}

// A KeySet holds usable keys by thumbprint.
type KeySet map[string]ed25519.PublicKey

// NewKeySet checks and copies keys.
func NewKeySet(keys []ed25519.PublicKey) (KeySet, error) {
	set := make(KeySet, len(keys))
	for i, key := range keys {
		id, err := KeyID(key)
		if err != nil {
			return nil, fmt.Errorf("key %d: %w", i+1, err)
		}
		set[id] = slices.Clone(key)
	}
	return set, nil
}
