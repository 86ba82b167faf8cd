// Package jws signs and opens the one kind of JWS that capdock uses: compact, EdDSA, and with a
// single spelling. go-jose signs. The reader is our own, since general JOSE parsers take many
// spellings of one signature, and headers that change what is signed.
package jws

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	algorithm    = "EdDSA"
	signatureLen = 86 // 64 bytes in base64url
	maxHeaderLen = 512
)

// ErrSignature reports a signature that the key did not make.
var ErrSignature = errors.New("bad signature")

var strictBase64 = base64.RawURLEncoding.Strict()

type header struct {
	Algorithm string  `json:"alg"`
	KeyID     *string `json:"kid,omitzero"`
	Type      string  `json:"typ"`
}

// A Message is a JWS split into its parts, none of which has been read yet.
type Message struct {
	signed, header, payload, signature string
}

// Split checks the outline of a compact JWS. It does not allocate.
func Split(compact string) (Message, error) {
	dot := len(compact) - signatureLen - 1
	if dot < 0 || compact[dot] != '.' {
		return Message{}, errOutline
	}
	header, payload, _ := strings.Cut(compact[:dot], ".")
	switch {
	case header == "" || payload == "":
		return Message{}, errOutline
	case len(header) > maxHeaderLen:
		return Message{}, errLongHeader
	}
	return Message{compact[:dot], header, payload, compact[dot+1:]}, nil
}

var (
	errOutline    = errors.New("not a compact JWS with an Ed25519 signature")
	errLongHeader = fmt.Errorf("the header is longer than %d bytes", maxHeaderLen)
)

// KeyID checks that the header holds alg, typ, perhaps kid, and nothing else. It returns the kid.
func (m Message) KeyID(typ string) (string, error) {
	var h header
	if err := decodeJSON(m.header, &h); err != nil {
		return "", fmt.Errorf("header: %w", err)
	}
	switch {
	case h.Algorithm != algorithm:
		return "", errors.New("header: alg must be " + algorithm)
	case h.Type != typ:
		return "", errors.New("header: typ must be " + typ)
	case h.KeyID == nil:
		return "", nil
	case !DecodeExactly(make([]byte, sha256.Size), *h.KeyID):
		return "", errors.New("header: kid must be a key's RFC 7638 thumbprint")
	}
	return *h.KeyID, nil
}

// Verify checks the signature against a key that passed [KeyID].
func (m Message) Verify(key ed25519.PublicKey) error {
	var signature [ed25519.SignatureSize]byte
	if !DecodeExactly(signature[:], m.signature) || !ed25519.Verify(key, []byte(m.signed), signature[:]) {
		return ErrSignature
	}
	return nil
}

// Claims decodes the payload, refusing unknown, repeated, miscased and null members.
func (m Message) Claims(into any) error {
	if err := decodeJSON(m.payload, into); err != nil {
		return fmt.Errorf("claims: %w", err)
	}
	return nil
}

// ID is the SHA-256 of the signed bytes, in hex.
func (m Message) ID() string {
	sum := sha256.Sum256([]byte(m.signed))
	return hex.EncodeToString(sum[:])
}

// Encode returns b in base64url.
func Encode(b []byte) string { return strictBase64.EncodeToString(b) }

// DecodeExactly fills dst, of at most 64 bytes, if s is its one spelling in base64url.
func DecodeExactly(dst []byte, s string) bool {
	var buffer [signatureLen]byte
	if len(s) != strictBase64.EncodedLen(len(dst)) {
		return false
	}
	n, err := strictBase64.Decode(dst, buffer[:copy(buffer[:], s)])
	return err == nil && n == len(dst)
}

var rejectUnknown = json.RejectUnknownMembers(true)

func decodeJSON(segment string, into any) error {
	// The length shows up the line breaks that even strict base64 skips.
	data, err := strictBase64.DecodeString(segment)
	if err != nil || strictBase64.EncodedLen(len(data)) != len(segment) {
		return errors.New("not canonical base64url")
	}
	if err := json.Unmarshal(data, into, rejectUnknown); err != nil {
		return describe(err)
	}
	if holdsNull(data) {
		return errors.New("null is not allowed; leave the member out")
	}
	return nil
}

// holdsNull finds the one value that decodes as if its member were absent.
func holdsNull(data []byte) bool {
	if !bytes.Contains(data, []byte("null")) {
		return false
	}
	for tokens := jsontext.NewDecoder(bytes.NewBuffer(data)); ; {
		if token, err := tokens.ReadToken(); err != nil || token.Kind() == 'n' {
			return err == nil
		}
	}
}

// describe says where the JSON is wrong, without quoting values as the decoder's errors do.
func describe(err error) error {
	if semantic, ok := errors.AsType[*json.SemanticError](err); ok {
		if errors.Is(err, json.ErrUnknownName) {
			return fmt.Errorf("unknown member %.80q", semantic.JSONPointer)
		}
		return fmt.Errorf("bad value at %.80q", semantic.JSONPointer)
	}
	if syntactic, ok := errors.AsType[*jsontext.SyntacticError](err); ok && errors.Is(err, jsontext.ErrDuplicateName) {
		return fmt.Errorf("repeated member %.80q", syntactic.JSONPointer)
	}
	return errors.New("not JSON")
}
