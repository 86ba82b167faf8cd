package capability_test

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/testing/forge"
)

func TestATokenSaysWhatWasMintedWhateverBecomesOfTheSpec(t *testing.T) {
	full := func() capability.Spec {
		s := spec()
		s.Uses, s.Caveats, s.Approve = 3, []string{"!force"}, &capability.ApprovalRule{Effects: []capability.Effect{capability.Write}}
		g := &s.Grants[0]
		g.Verbs, g.Hazards, g.Commands, g.Profiles, g.Roots = capability.Verbs(), capability.Hazards(), []string{"a"}, []string{"b"}, []string{"c"}
		g.Labels, g.Values = map[string]string{"a": "<é>"}, map[string][]string{"site": {"crm"}}
		return s
	}
	s, want := full(), full()
	token := must(capability.Mint(issuer, s))
	s.Grants[0].Nodes[0], s.Grants[0].Labels["a"], s.Caveats[0], s.Approve.Effects[0] = "*", "", "true", capability.Read
	must(token.Contents()).Links[0].Grants[0].Nodes[0] = "*"

	contents := open(t, token.Encode())
	assert.Equal(t, forge.Thumbprint(forge.Public(issuer)), contents.Issuer)
	assert.JSONEq(t, forge.JSON(capability.Link{
		ID: token.ID(), Subject: "reaper", NotBefore: now, Expires: now.Add(time.Hour),
		Grants: want.Grants, Caveats: want.Caveats, Uses: 3, Approve: want.Approve,
	}), forge.JSON(contents.Links[0]))
}

func TestTwinsHaveDifferentIDs(t *testing.T) {
	s := spec()
	s.Holder = forge.Public(holder) // so that only the nonce differs
	a, b := must(capability.Mint(issuer, s)), must(capability.Mint(issuer, s))
	assert.True(t, a.ID().Valid())
	assert.NotEqual(t, a.ID(), b.ID())
}

func TestMintRefusesMistakes(t *testing.T) {
	for want, change := range map[string]func(*capability.Spec){
		"a TTL is required":            func(s *capability.Spec) { s.TTL = 0 },
		"a TTL of 600ns":               func(s *capability.Spec) { s.TTL = 600 },
		"a TTL of -1h":                 func(s *capability.Spec) { s.TTL = -time.Hour },
		"at least one grant":           func(s *capability.Spec) { s.Grants = nil },
		"grant 1: lists no nodes":      func(s *capability.Spec) { s.Grants[0].Nodes = nil },
		"uses must":                    func(s *capability.Spec) { s.Uses = -1 },
		"caveat 2: 1:2: undeclared":    func(s *capability.Spec) { s.Caveats = []string{"true", "!forse"} },
		"not UTF-8":                    func(s *capability.Spec) { s.Subject = "\xff" },
		"would give a malformed token": func(s *capability.Spec) { s.Grants[0].Labels = map[string]string{"a": string(make([]byte, 5000))} },
	} {
		s := spec()
		change(&s)
		token, err := capability.Mint(issuer, s)
		assert.ErrorContains(t, err, want)
		assert.Zero(t, token)
	}
}

// remote is a signer like a KMS's, which may be set up wrongly.
type remote struct {
	public ed25519.PublicKey
	key    ed25519.PrivateKey
	err    error
}

func (r *remote) Public() crypto.PublicKey { return r.public }

func (r *remote) Sign(random io.Reader, message []byte, opts crypto.SignerOpts) ([]byte, error) {
	return must(r.key.Sign(random, message, opts)), r.err
}

func TestAnyEd25519SignerMints(t *testing.T) {
	public := forge.Public(issuer)
	open(t, must(capability.Mint(&remote{public: public, key: issuer}, spec())).Encode())
	for _, c := range []struct {
		signer crypto.Signer
		want   string
	}{
		{nil, "no signing key"},
		{(*remote)(nil), "no signing key"},
		{issuer[:32], "has 32 bytes"},
		{new(ed25519.PrivateKey), "has 0 bytes"},
		{must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), "not Ed25519"},
		{&remote{public: public, key: stranger}, "by its own public key"},
		{&remote{public, issuer, errors.New("throttled")}, "signing: throttled"},
	} {
		assert.ErrorContains(t, second(capability.Mint(c.signer, spec())), c.want)
	}
}

func TestAChildNeverOutlastsItsParentOrHoldsItsSecret(t *testing.T) {
	parent := must(capability.Parse(root.String()))
	for ttl, want := range map[time.Duration]time.Duration{0: time.Hour, time.Minute: time.Minute, 9 * time.Hour: time.Hour} {
		token := must(parent.Attenuate(capability.Spec{NotBefore: now, TTL: ttl}))
		contents := open(t, token.Encode())
		assert.Equal(t, now.Add(want), contents.Links[1].Expires)
		assert.Equal(t, now.Add(want), contents.Expires())
		assert.NotContains(t, token.Encode(), root.Secret)
	}
	assert.Equal(t, now.Add(time.Hour), open(t, child.Set("exp", "2e9").String()).Expires())
	assert.ErrorContains(t, second(parent.Attenuate(capability.Spec{NotBefore: now.Add(time.Hour)})), "has expired")
	assert.ErrorContains(t, second(parent.Attenuate(capability.Spec{NotBefore: now, Grants: []capability.Grant{}})), "present but empty")
	links, _ := forge.Split(root.String())
	assert.ErrorIs(t, second(must(capability.Parse(forge.Join(links, child.Secret))).Attenuate(spec())), capability.ErrSignature)
}

func TestOnlyTheHolderPresentsOrDelegates(t *testing.T) {
	at := capability.Spec{NotBefore: now}
	bearer := must(capability.Mint(issuer, spec()))
	token := must(bearer.Attenuate(capability.Spec{NotBefore: now, Holder: forge.Public(holder)}))
	assert.Equal(t, must(capability.Thumbprint(forge.Public(holder))), must(token.Contents()).Links[1].Holder)
	assert.ErrorIs(t, refusal(t, token.Encode()), capability.ErrHolderBound)

	presented := must(token.Present(holder, "node-a", capability.Spec{NotBefore: now, Uses: 1}))
	last := open(t, presented.Encode()).Links[2]
	assert.Equal(t, []any{"node-a", 1, now.Add(time.Minute)}, []any{last.Node, last.Uses, last.Expires})
	assert.Equal(t, token.ID(), presented.ID())

	open(t, must(must(token.Delegate(holder, at)).Attenuate(at)).Encode())
	passed := must(token.Delegate(holder, capability.Spec{NotBefore: now, Holder: forge.Public(stranger)}))
	open(t, must(passed.Present(stranger, "node-a", at)).Encode())

	for want, err := range map[string]error{
		"bound to a holder":   second(token.Attenuate(at)),
		"is bound to key":     second(passed.Present(holder, "node-a", at)),
		"delegate: the token": second(token.Delegate(stranger, at)),
		"no signing key":      second(token.Delegate(nil, at)),
		"a bearer token":      second(bearer.Present(holder, "node-a", at)),
		"nothing can follow":  second(presented.Attenuate(at)),
		"name of one node":    second(token.Present(holder, "", at)),
		"lasts at most 1m":    second(token.Present(holder, "node-a", capability.Spec{NotBefore: now, TTL: 61 * time.Second})),
		"names no next key":   second(token.Present(holder, "node-a", capability.Spec{NotBefore: now, Holder: forge.Public(holder)})),
	} {
		assert.ErrorContains(t, err, want)
	}
}

func TestTokensStayOutOfLogs(t *testing.T) {
	token := must(capability.Parse(root.String()))
	type nested struct {
		Exported, hidden capability.Token
		Pointer, pointer *capability.Token
		Any, anything    any
	}
	inner := nested{token, token, &token, &token, token, map[string]any{"a": []capability.Token{token}}}
	var out bytes.Buffer
	for _, value := range []any{
		token, &token, inner, &inner, struct{ inner nested }{inner}, map[capability.Token]int{token: 1},
		must(token.Contents()), must(newVerifier().Verify(token)), fmt.Errorf("failed: %w", fmt.Errorf("%+v", inner)),
		refusal(t, root.String()+"~"), refusal(t, root.String()+"a"), refusal(t, bound.String()+root.Secret),
	} {
		for _, verb := range "vTtbcdoOqxXUeEfFgGspw" {
			for _, flag := range []string{"", "+", "#"} {
				fmt.Fprintf(&out, "%"+flag+string(verb), value)
			}
		}
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "value", value)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "value", value)
		require.NoError(t, json.NewEncoder(&out).Encode(value))
	}
	links, _ := forge.Split(root.String())
	for _, secret := range []string{root.Secret[:16], links[0][len(links[0])-16:]} {
		assert.NotContains(t, out.String(), secret)
		assert.NotContains(t, out.String(), fmt.Sprintf("%x", secret))
	}
	assert.Contains(t, out.String(), "token("+forge.ID(links[0])[:12]+")")
}
