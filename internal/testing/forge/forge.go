// Package forge builds tokens for tests, good or bad, by signing raw headers and claims. It follows
// docs/token-format.md and shares no code with the product, so it applies none of its checks.
//
//	root := forge.Root(forge.Key("issuer"), now)
//	wider := forge.Child(root.String(), now).Set("grants", `[{"nodes":["*"],...}]`)
//	token, err := capability.Parse(wider.String())
//
// Everything is deterministic. Misuse panics.
package forge

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Grants is what a [Root] allows until a test sets its own.
const Grants = `[{"nodes":["node-a"],"containers":["bench-*"],"verbs":["stop"]}]`

// Key returns the test key with that name.
func Key(name string) ed25519.PrivateKey {
	seed := sha256.Sum256([]byte(name))
	return ed25519.NewKeyFromSeed(seed[:])
}

// Public returns the public half of key.
func Public(key ed25519.PrivateKey) ed25519.PublicKey { return key.Public().(ed25519.PublicKey) }

// Thumbprint returns the RFC 7638 thumbprint of any bytes as an Ed25519 key.
func Thumbprint(key ed25519.PublicKey) string {
	sum := sha256.Sum256([]byte(JWK(key)))
	return Base64(sum[:])
}

// JWK returns any bytes as an Ed25519 public JWK.
func JWK(key ed25519.PublicKey) string {
	return `{"crv":"Ed25519","kty":"OKP","x":"` + Base64(key) + `"}`
}

// Base64 returns b in base64url.
func Base64(b []byte) string { return base64.RawURLEncoding.EncodeToString(b) }

// JSON returns v as JSON, for [Link.Set].
func JSON(v any) string { return string(must(json.Marshal(v))) }

// Date returns t as the JSON of nbf or exp.
func Date(t time.Time) string { return fmt.Sprintf("%d.%03d", t.Unix(), t.Nanosecond()/1e6) }

// Sign returns the compact JWS of a header and a payload, whatever they hold.
func Sign(key ed25519.PrivateKey, header, payload string) string {
	return SignSegments(key, Base64([]byte(header))+"."+Base64([]byte(payload)))
}

// SignSegments adds a signature to "header.payload", however those are spelled.
func SignSegments(key ed25519.PrivateKey, signed string) string {
	return signed + "." + Base64(ed25519.Sign(key, []byte(signed)))
}

// ID returns the ID of a compact JWS.
func ID(link string) string {
	sum := sha256.Sum256([]byte(link[:strings.LastIndex(link, ".")]))
	return hex.EncodeToString(sum[:])
}

// Split takes a token apart.
func Split(token string) (links []string, secret string) {
	parts := strings.Split(token, "~")
	return slices.Clip(parts[:len(parts)-1]), parts[len(parts)-1]
}

// Join is the reverse of [Split].
func Join(links []string, secret string) string { return strings.Join(links, "~") + "~" + secret }

// A Link is the last link of a token, not yet signed. Its methods return changed copies.
type Link struct {
	Parents        []string
	Header, Claims Object
	Signer         ed25519.PrivateKey
	Secret         string
}

// Root returns a valid bearer link that allows [Grants] for an hour from now.
func Root(issuer ed25519.PrivateKey, now time.Time) Link {
	kid := Thumbprint(Public(issuer))
	return bearer(kid, now).SignedBy(issuer).SetHeader("kid", JSON(kid)).Set("grants", Grants)
}

// Child returns a valid bearer link on token that lasts an hour from now and has no grants. It is
// signed with the token's secret; a holder-bound token has none, and needs [Link.SignedBy].
func Child(token string, now time.Time) Link {
	links, secret := Split(token)
	parent := ID(links[len(links)-1])
	l := bearer(parent, now).Set("parent", JSON(parent))
	l.Parents = links
	if secret != "" {
		l.Signer = ed25519.NewKeyFromSeed(must(base64.RawURLEncoding.DecodeString(secret)))
	}
	return l
}

// Presentation returns a valid presentation of a holder-bound token that lasts a minute from now.
func Presentation(token string, holder ed25519.PrivateKey, node string, now time.Time) Link {
	l := Child(token, now).SignedBy(holder).Without("cnf", "bearer")
	l.Secret = ""
	return l.Set("aud", JSON(node)).Set("exp", Date(now.Add(time.Minute)))
}

func bearer(place string, now time.Time) Link {
	next := Key("next of " + place)
	hash := sha256.Sum256(append([]byte("capdock-bearer-v1\x00"), next.Seed()...))
	return Link{
		Header: Object{{"alg", `"EdDSA"`}, {"typ", `"capdock-link+jwt"`}},
		Claims: Object{
			{"jti", `"0123456789abcdef"`},
			{"nbf", Date(now)},
			{"exp", Date(now.Add(time.Hour))},
			{"cnf", `{"jwk":` + JWK(Public(next)) + `}`},
			{"bearer", JSON(Base64(hash[:]))},
		},
		Secret: Base64(next.Seed()),
	}
}

// Set gives a claim a value in raw JSON.
func (l Link) Set(claim, raw string) Link {
	l.Claims = l.Claims.Without(claim).Add(claim, raw)
	return l
}

// Without leaves claims out.
func (l Link) Without(claims ...string) Link {
	l.Claims = l.Claims.Without(claims...)
	return l
}

// SetHeader gives a header a value in raw JSON.
func (l Link) SetHeader(name, raw string) Link {
	l.Header = l.Header.Without(name).Add(name, raw)
	return l
}

// SignedBy changes the signing key, and nothing else.
func (l Link) SignedBy(key ed25519.PrivateKey) Link {
	l.Signer = key
	return l
}

// BoundTo makes the link holder-bound, to any bytes as a key.
func (l Link) BoundTo(holder ed25519.PublicKey) Link {
	l.Secret = ""
	return l.Without("bearer").Set("cnf", `{"jwk":`+JWK(holder)+`}`)
}

// String signs the link and returns the whole token.
func (l Link) String() string { return l.Raw(l.Header.String(), l.Claims.String()) }

// Raw is [Link.String] with any text for the header and the payload.
func (l Link) Raw(header, payload string) string {
	return Join(append(slices.Clip(l.Parents), Sign(l.Signer, header, payload)), l.Secret)
}

// An Object is a JSON object as pairs of a name and raw JSON. Nothing in it is escaped or checked.
type Object [][2]string

// Add appends a member, even if o has one of that name.
func (o Object) Add(name, raw string) Object { return append(slices.Clip(o), [2]string{name, raw}) }

// Without leaves members out.
func (o Object) Without(names ...string) Object {
	return slices.DeleteFunc(slices.Clone(o), func(m [2]string) bool { return slices.Contains(names, m[0]) })
}

func (o Object) String() string {
	members := make([]string, len(o))
	for i, m := range o {
		members[i] = `"` + m[0] + `":` + m[1]
	}
	return "{" + strings.Join(members, ",") + "}"
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
