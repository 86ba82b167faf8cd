package capability_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/testing/forge"
)

func pemBlock(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func pemOf(key crypto.PublicKey) string {
	return pemBlock("PUBLIC KEY", must(x509.MarshalPKIXPublicKey(key)))
}

var (
	publicPEM, publicJWK = pemOf(forge.Public(issuer)), forge.JWK(forge.Public(issuer))

	privatePEM = pemBlock("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(issuer)))
	privateJWK = `{"d":"` + forge.Base64(issuer.Seed()) + `",` + publicJWK[1:]
)

func TestKeysAreReadAsPeopleSaveThem(t *testing.T) {
	other := pemOf(&must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)).PublicKey)
	both := []ed25519.PublicKey{forge.Public(issuer), forge.Public(holder)}
	for _, save := range []func(string) string{
		strings.TrimSpace,
		func(s string) string { return "\ufeff" + strings.ReplaceAll(s+"\n", "\n", "\r\n") },
		func(s string) string { return "\n\n" + strings.ReplaceAll(s, "\n", " \n") + "\n\n" },
	} {
		for file, want := range map[string][]ed25519.PublicKey{
			publicPEM: both[:1],
			publicJWK: both[:1],
			"# old\n" + publicPEM + other + "\n# new\n" + pemOf(both[1]):                                      both,
			`{"keys":[{"kty":"RSA"},` + "\n" + publicJWK + `,{"use":"sig",` + forge.JWK(both[1])[1:] + "\n]}": both,
		} {
			assert.Equal(t, want, must(capability.ParsePublicKeys([]byte(save(file)))))
		}
		for _, file := range []string{privatePEM, privateJWK} {
			assert.Equal(t, issuer, must(capability.ParsePrivateKey([]byte(save(file)))))
		}
	}
}

func TestBadKeyFilesAreExplainedAndNotQuoted(t *testing.T) {
	for file, want := range map[string]string{
		"":                                     "found no Ed25519 key",
		`{"keys":[]}`:                          "found no Ed25519 key",
		privatePEM:                             "this is a private key",
		publicPEM + privatePEM:                 "this is a private key",
		privateJWK[:70]:                        "not valid JSON",
		`{"d":"AA",` + publicJWK[1:]:           "no valid Ed25519 JWK",
		pemBlock("OPENSSH PRIVATE KEY", nil):   "without a passphrase",
		pemBlock("PUBLIC KEY", issuer.Seed()):  "key 1 is damaged",
		publicPEM + publicPEM[:50]:             "only 1 of 2",
		publicPEM + publicPEM[1:]:              "only 1 of 2",
		publicPEM + strings.Repeat(" ", 1<<20): "the limit is",
	} {
		keys, err := capability.ParsePublicKeys([]byte(file))
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), forge.Base64(issuer.Seed())[:8])
		assert.Empty(t, keys)
	}
	for file, want := range map[string]string{"": "found no", publicJWK: "this is a public key", privatePEM + privatePEM: "found 2"} {
		assert.ErrorContains(t, second(capability.ParsePrivateKey([]byte(file))), want)
	}
}

func TestShortAndSmallOrderKeysAreRefusedEverywhere(t *testing.T) {
	for _, key := range forge.BadKeys() {
		s := spec()
		s.Holder = key
		assert.ErrorContains(t, second(capability.Mint(issuer, s)), "the next key")
		assert.ErrorContains(t, refusal(t, root.BoundTo(key).String()), "the next key")
		assert.ErrorContains(t, refusal(t, child.Set("cnf", `{"jwk":`+forge.JWK(key)+`}`).String()), "the next key")
		assert.ErrorContains(t, second(capability.Mint(&remote{public: key, key: issuer}, spec())), "not a usable")
		assert.ErrorContains(t, second(capability.NewVerifier([]ed25519.PublicKey{forge.Public(issuer), key})), "key 2: not a usable")
		assert.ErrorContains(t, second(capability.Thumbprint(key)), "not a usable")
		assert.ErrorContains(t, second(capability.ParsePublicKeys([]byte(publicPEM+pemOf(key)))), "key 2")
		assert.ErrorContains(t, second(capability.ParsePublicKeys([]byte(forge.JWK(key)))), "key 1")
	}
}

func FuzzParseKeys(f *testing.F) {
	for _, file := range []string{publicPEM, privatePEM, publicJWK, privateJWK, `{"keys":[` + publicJWK + `]}`} {
		f.Add([]byte(file))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		if keys, err := capability.ParsePublicKeys(file); err == nil {
			require.NoError(t, second(capability.NewVerifier(keys)))
		}
		if key, err := capability.ParsePrivateKey(file); err == nil {
			v := must(capability.NewVerifier([]ed25519.PublicKey{forge.Public(key)}))
			require.NoError(t, second(v.Verify(must(capability.Mint(key, spec())))))
		}
	})
}
