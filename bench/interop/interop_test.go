// Package interop_test holds docs/token-format.md to its word, with golang-jwt as the other party.
// Everything in this file but the calls to capdock's API follows that page.
package interop_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
)

var b64 = base64.RawURLEncoding

func newKey() ed25519.PrivateKey {
	seed := make([]byte, ed25519.SeedSize)
	rand.Read(seed)
	return ed25519.NewKeyFromSeed(seed)
}

func public(key ed25519.PrivateKey) ed25519.PublicKey { return key.Public().(ed25519.PublicKey) }

func thumbprint(key ed25519.PrivateKey) string {
	sum := sha256.Sum256([]byte(`{"crv":"Ed25519","kty":"OKP","x":"` + b64.EncodeToString(public(key)) + `"}`))
	return b64.EncodeToString(sum[:])
}

func bearerHash(seed []byte) string {
	sum := sha256.Sum256(append([]byte("capdock-bearer-v1\x00"), seed...))
	return b64.EncodeToString(sum[:])
}

func linkID(link string) string {
	sum := sha256.Sum256([]byte(link[:strings.LastIndex(link, ".")]))
	return hex.EncodeToString(sum[:])
}

func cnf(key ed25519.PrivateKey) map[string]any {
	return map[string]any{"jwk": map[string]any{"kty": "OKP", "crv": "Ed25519", "x": b64.EncodeToString(public(key))}}
}

// extend signs one more link, good for a minute, onto a token. With no token it makes a root. With
// a bearer key it makes a bearer link.
func extend(t *testing.T, token string, signer, bearer ed25519.PrivateKey, more jwt.MapClaims) string {
	t.Helper()
	now := time.Now()
	claims := jwt.MapClaims{"jti": rand.Text(), "nbf": jwt.NewNumericDate(now), "exp": jwt.NewNumericDate(now.Add(time.Minute))}
	maps.Copy(claims, more)
	link := jwt.NewWithClaims(jwt.SigningMethodEdDSA, claims)
	link.Header["typ"] = "capdock-link+jwt"
	if parts := strings.Split(token, "~"); token == "" {
		link.Header["kid"] = thumbprint(signer)
	} else {
		claims["parent"] = linkID(parts[len(parts)-2])
	}
	var ending string
	if bearer != nil {
		claims["cnf"], claims["bearer"], ending = cnf(bearer), bearerHash(bearer.Seed()), b64.EncodeToString(bearer.Seed())
	}
	signed, err := link.SignedString(signer)
	require.NoError(t, err)
	return token[:strings.LastIndex(token, "~")+1] + signed + "~" + ending
}

func secretKey(t *testing.T, token string) ed25519.PrivateKey {
	t.Helper()
	seed, err := b64.DecodeString(token[strings.LastIndex(token, "~")+1:])
	require.NoError(t, err)
	return ed25519.NewKeyFromSeed(seed)
}

func parse(t *testing.T, encoded string) capability.Token {
	t.Helper()
	token, err := capability.Parse(encoded)
	require.NoError(t, err)
	return token
}

func spec() capability.Spec {
	return capability.Spec{Subject: "reaper", TTL: time.Hour, Grants: []capability.Grant{{
		Nodes: []string{"n*"}, Containers: []string{"bench-*"}, Verbs: []capability.Verb{capability.Stop, capability.Remove},
	}}}
}

func TestGolangJWTVerifiesOurLinks(t *testing.T) {
	issuer, holder := newKey(), newKey()
	root, err := capability.Mint(issuer, spec())
	require.NoError(t, err)
	bound, err := root.Attenuate(capability.Spec{Holder: public(holder), Caveats: []string{`verb != "remove"`}})
	require.NoError(t, err)
	presented, err := bound.Present(holder, "n1", capability.Spec{})
	require.NoError(t, err)

	parser := jwt.NewParser(jwt.WithValidMethods([]string{"EdDSA"}), jwt.WithExpirationRequired(), jwt.WithStrictDecoding())
	verify := func(link string, key ed25519.PublicKey) (*jwt.Token, error) {
		return parser.Parse(link, func(*jwt.Token) (any, error) { return key, nil })
	}
	links := strings.Split(strings.TrimSuffix(presented.Encode(), "~"), "~")
	require.Len(t, links, 3)
	var claims []jwt.MapClaims
	for i, key := range []ed25519.PrivateKey{issuer, secretKey(t, root.Encode()), holder} {
		_, err := verify(links[i], public(newKey()))
		require.ErrorIs(t, err, jwt.ErrTokenSignatureInvalid)
		link, err := verify(links[i], public(key))
		require.NoError(t, err)
		claims = append(claims, link.Claims.(jwt.MapClaims))

		header := map[string]any{"alg": "EdDSA", "typ": "capdock-link+jwt"}
		if i == 0 {
			header["kid"] = thumbprint(issuer)
		} else {
			assert.Equal(t, linkID(links[i-1]), claims[i]["parent"])
			assert.Equal(t, cnf(key), claims[i-1]["cnf"])
		}
		assert.Equal(t, header, link.Header)
	}
	assert.Equal(t, "reaper", claims[0]["sub"])
	assert.Equal(t, bearerHash(secretKey(t, root.Encode()).Seed()), claims[0]["bearer"])
	assert.NotContains(t, claims[1], "bearer")
	assert.Equal(t, "n1", claims[2]["aud"])
	assert.EqualValues(t, linkID(links[1]), presented.ID())
}

func TestWeAcceptGolangJWTsTokens(t *testing.T) {
	issuer, holder := newKey(), newKey()
	enforcer, err := enforce.New(enforce.Config{Keys: []ed25519.PublicKey{public(issuer)}})
	require.NoError(t, err)

	root := extend(t, "", issuer, newKey(), jwt.MapClaims{
		"sub":     "réaper <&>",
		"caveats": []string{`container.labels["team"] == "blue" && 1 < 2`},
		"grants": []map[string]any{{
			"nodes": []string{"n*"}, "containers": []string{"bench-*"}, "labels": map[string]string{"team": "blue"},
			"verbs": []string{"stop", "remove", "exec"}, "commands": []string{"site.migrate"},
			"values": map[string][]string{"site": {"crm"}}, "hazards": []string{"privileged"},
		}},
	})
	noRemove := jwt.MapClaims{"caveats": []string{`verb != "remove"`}}
	bound := extend(t, root, secretKey(t, root), nil, jwt.MapClaims{"cnf": cnf(holder)})
	ours, err := capability.Mint(issuer, spec())
	require.NoError(t, err)
	ourChild, err := parse(t, root).Attenuate(capability.Spec{Caveats: []string{`verb != "remove"`}})
	require.NoError(t, err)

	for name, test := range map[string]struct {
		token        string
		stop, remove enforce.Code // empty if allowed
	}{
		"root":              {root, "", ""},
		"child":             {extend(t, root, secretKey(t, root), newKey(), noRemove), "", enforce.CodeCaveat},
		"holder-bound":      {bound, enforce.CodeHolder, enforce.CodeHolder},
		"delegation":        {extend(t, bound, holder, newKey(), noRemove), "", enforce.CodeCaveat},
		"presentation":      {extend(t, bound, holder, nil, jwt.MapClaims{"aud": "n1"}), "", ""},
		"for another node":  {extend(t, bound, holder, nil, jwt.MapClaims{"aud": "n2"}), enforce.CodeNode, enforce.CodeNode},
		"theirs on ours":    {extend(t, ours.Encode(), secretKey(t, ours.Encode()), newKey(), noRemove), "", enforce.CodeCaveat},
		"ours on theirs":    {ourChild.Encode(), "", enforce.CodeCaveat},
		"the wrong key":     {extend(t, root, holder, newKey(), nil), enforce.CodeSignature, enforce.CodeSignature},
		"an unwanted claim": {extend(t, root, secretKey(t, root), newKey(), jwt.MapClaims{"iat": 1}), enforce.CodeMalformed, enforce.CodeMalformed},
	} {
		t.Run(name, func(t *testing.T) {
			for verb, want := range map[capability.Verb]enforce.Code{capability.Stop: test.stop, capability.Remove: test.remove} {
				err := enforcer.Authorize(t.Context(), parse(t, test.token), enforce.Request{Node: "n1", Verb: verb,
					Container: enforce.Container{Name: "bench-7", Labels: map[string]string{"team": "blue"}}})
				if want == "" {
					assert.NoError(t, err)
					continue
				}
				var denial *enforce.Denial
				require.ErrorAs(t, err, &denial)
				assert.Equal(t, want, denial.Code)
			}
		})
	}
}
