package capability

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"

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
// of other types, and a JWK whose use or key_ops rule out verifying, if there is a usable key beside
// them, as in a JWKS that other services share. The data may have 1 MiB.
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
		return nil, nil, explainNoKey(data, keys)
	}
	return public, private, nil
}

// notForSigning stands for an Ed25519 JWK that is marked for some other use.
type notForSigning struct{}

// sshToPEM needs no ssh-keygen, most releases of which cannot export an Ed25519 key. The last 32 bytes
// of the SSH form are the key, and the constant is the start of every Ed25519 key in PEM.
const sshToPEM = `(echo '-----BEGIN PUBLIC KEY-----'; printf MCowBQYDK2VwAyEA; ` +
	`grep -o 'AAAAC3[^[:space:]]*' KEY.pub | base64 -d | tail -c 32 | base64; echo '-----END PUBLIC KEY-----')`

func explainNoKey(data []byte, passedOver []any) error {
	if i := slices.IndexFunc(passedOver, func(key any) bool { return key == notForSigning{} }); i >= 0 {
		return fmt.Errorf(`key %d is not for signatures, by its "use" or "key_ops"; give a signing key`, i+1)
	}
	if bytes.Contains(data, []byte("ssh-ed25519")) {
		return errors.New("this is an OpenSSH public key; convert it to PEM, one key at a time, with: " + sshToPEM)
	}
	return errors.New("found no Ed25519 key; give one as PEM, JWK or JWKS, in UTF-8")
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
		if err != nil && !ofAnotherType(block) {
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

var ed25519OID = asn1.ObjectIdentifier{1, 3, 101, 112}

// ofAnotherType tells a key of a type that package x509 lacks, such as Ed448, from a damaged one.
func ofAnotherType(block *pem.Block) bool {
	var public struct {
		Algorithm pkix.AlgorithmIdentifier
		Key       asn1.BitString
	}
	var private struct {
		Version   int
		Algorithm pkix.AlgorithmIdentifier
		Key       []byte
	}
	outline, algorithm := any(&public), &public.Algorithm
	if block.Type == "PRIVATE KEY" {
		outline, algorithm = &private, &private.Algorithm
	}
	rest, err := asn1.Unmarshal(block.Bytes, outline)
	return err == nil && len(rest) == 0 && !algorithm.Algorithm.Equal(ed25519OID)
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
		key, ok := jsonKey(raw)
		if !ok {
			return nil, fmt.Errorf("key %d is no valid Ed25519 JWK", i+1)
		}
		keys = append(keys, key)
	}
	return keys, nil
}

// jsonKey returns nil for a key of another type.
func jsonKey(raw jsontext.Value) (key any, ok bool) {
	var kind jwk
	if err := json.Unmarshal(raw, &kind); err != nil || kind.Curve != "Ed25519" {
		return nil, err == nil
	}
	var parsed jose.JSONWebKey
	var marks struct {
		Operations []string `json:"key_ops"` // which go-jose does not read
	}
	if parsed.UnmarshalJSON(raw) != nil || json.Unmarshal(raw, &marks) != nil {
		return nil, false
	}
	needed := "sign"
	if parsed.IsPublic() {
		needed = "verify"
	}
	if parsed.Use != "" && parsed.Use != "sig" || marks.Operations != nil && !slices.Contains(marks.Operations, needed) {
		return notForSigning{}, true
	}
	return parsed.Key, true
}
