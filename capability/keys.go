package capability

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/capdock/capdock/internal/jws"
)

// maxKeyFileLen is room for thousands of keys.
const maxKeyFileLen = 1 << 20

// Thumbprint returns the RFC 7638 thumbprint by which tokens name a key. It refuses a key that
// cannot be used safely.
func Thumbprint(key ed25519.PublicKey) (string, error) { return jws.KeyID(key) }

// ParsePublicKeys reads Ed25519 public keys from PEM blocks, a JWK or a JWKS. It passes over keys
// of other types if there is an Ed25519 key beside them, as in a JWKS that other services share.
// The data may have 1 MiB.
func ParsePublicKeys(data []byte) ([]ed25519.PublicKey, error) {
	public, private, err := parseKeys(data)
	if len(private) > 0 {
		return nil, errors.New("this is a private key; give the public key, and keep this one with the signer")
	}
	return public, err
}

// ParsePrivateKey reads one Ed25519 private key from PKCS #8 PEM or a JWK.
func ParsePrivateKey(data []byte) (ed25519.PrivateKey, error) {
	_, private, err := parseKeys(data)
	switch {
	case err != nil:
		return nil, err
	case len(private) == 0:
		return nil, errors.New("this is a public key; signing needs the private key")
	case len(private) > 1:
		return nil, fmt.Errorf("found %d private keys; give exactly one", len(private))
	}
	return private[0], nil
}

func parseKeys(data []byte) (public []ed25519.PublicKey, private []ed25519.PrivateKey, err error) {
	if len(data) > maxKeyFileLen {
		return nil, nil, fmt.Errorf("%d bytes of keys; the limit is %d", len(data), maxKeyFileLen)
	}
	data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte(byteOrderMark)))
	decode := pemKeys
	if bytes.HasPrefix(data, []byte("{")) {
		decode = jsonKeys
	}
	keys, err := decode(data)
	if err != nil {
		return nil, nil, err
	}
	for i, key := range keys {
		switch key := key.(type) {
		case ed25519.PrivateKey:
			private = append(private, key)
		case ed25519.PublicKey:
			if _, err := jws.KeyID(key); err != nil {
				return nil, nil, fmt.Errorf("key %d is %w", i+1, err)
			}
			public = append(public, key)
		}
	}
	if len(public)+len(private) == 0 {
		return nil, nil, errors.New("found no Ed25519 key; give one as PEM, JWK or JWKS, in UTF-8")
	}
	return public, private, nil
}

func pemKeys(data []byte) (keys []any, err error) {
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		var key any
		switch block.Type {
		case "PUBLIC KEY":
			key, err = x509.ParsePKIXPublicKey(block.Bytes)
		case "PRIVATE KEY":
			key, err = x509.ParsePKCS8PrivateKey(block.Bytes)
		default:
			return nil, fmt.Errorf(`key %d is a PEM block of type %.40q; use "PUBLIC KEY", or "PRIVATE KEY" without a passphrase`, len(keys)+1, block.Type)
		}
		if err != nil {
			return nil, fmt.Errorf("key %d is damaged: its PEM block holds no key", len(keys)+1)
		}
		keys = append(keys, key)
	}
	// pem.Decode passes over a damaged block, which would drop a trusted key without a word.
	if blocks := max(bytes.Count(data, []byte("-----BEGIN")), bytes.Count(data, []byte("-----END"))); blocks != len(keys) {
		return nil, fmt.Errorf("only %d of %d PEM blocks can be read; look for indented, joined or missing lines, or CR line ends", len(keys), blocks)
	}
	return keys, nil
}

// jsonKeys passes on no decoder's error, since they quote their input.
func jsonKeys(data []byte) (keys []any, err error) {
	var set struct {
		Keys []jsontext.Value `json:"keys"`
	}
	if json.Unmarshal(data, &set) != nil {
		return nil, errors.New("the JWK or JWKS is not valid JSON")
	}
	if set.Keys == nil {
		set.Keys = []jsontext.Value{data}
	}
	for i, raw := range set.Keys {
		var kind jwk
		var key jose.JSONWebKey
		if json.Unmarshal(raw, &kind) != nil || kind.Curve == "Ed25519" && key.UnmarshalJSON(raw) != nil {
			return nil, fmt.Errorf("key %d is no valid Ed25519 JWK", i+1)
		}
		keys = append(keys, key.Key)
	}
	return keys, nil
}
