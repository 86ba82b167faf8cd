package capability_test

import (
	"crypto/ed25519"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/testing/forge"
)

var (
	issuer, holder, stranger = forge.Key("issuer"), forge.Key("holder"), forge.Key("stranger")

	now   = time.Date(2027, 1, 5, 10, 0, 0, 0, time.UTC)
	root  = forge.Root(issuer, now)
	child = forge.Child(root.String(), now)
	bound = root.BoundTo(forge.Public(holder))
	shown = forge.Presentation(bound.String(), holder, "node-a", now)
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func second[T any](_ T, err error) error { return err }

func spec() capability.Spec {
	return capability.Spec{Subject: "reaper", NotBefore: now, TTL: time.Hour, Grants: []capability.Grant{{
		Nodes: []string{"node-a"}, Containers: []string{"bench-*"}, Verbs: []capability.Verb{capability.Stop},
	}}}
}

func newVerifier() *capability.Verifier {
	return must(capability.NewVerifier([]ed25519.PublicKey{forge.Public(issuer)}))
}

func verify(v *capability.Verifier, encoded string) (*capability.Chain, error) {
	token, err := capability.Parse(encoded)
	if err != nil {
		return nil, err
	}
	return v.Verify(token)
}

func open(t *testing.T, encoded string) capability.Contents {
	t.Helper()
	chain, err := verify(newVerifier(), encoded)
	require.NoError(t, err)
	return chain.Contents()
}

// refusal returns the error for a token, which must be the same whether or not good tokens are cached.
func refusal(t *testing.T, encoded string) error {
	t.Helper()
	v := newVerifier()
	chain, cold := verify(v, encoded)
	require.Error(t, cold, "%.2000q", encoded)
	require.Nil(t, chain)
	for _, good := range []forge.Link{child, shown} {
		require.NoError(t, second(verify(v, good.String())))
	}
	require.EqualError(t, second(verify(v, encoded)), cold.Error())
	return cold
}

func array(n int, element string) string {
	return "[" + strings.Repeat(element+",", n-1) + element + "]"
}

// grant returns a root whose one grant has these members changed, or left out if empty.
func grant(members ...string) forge.Link {
	g := forge.Object{{"nodes", `["a"]`}, {"containers", `["a"]`}, {"verbs", `["stop"]`}}
	for i := 0; i < len(members); i += 2 {
		if g = g.Without(members[i]); members[i+1] != "" {
			g = g.Add(members[i], members[i+1])
		}
	}
	return root.Set("grants", "["+g.String()+"]")
}
