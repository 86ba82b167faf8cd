package capability_test

import (
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/testing/forge"
	"github.com/capdock/capdock/internal/testing/heaptest"
)

func TestEveryLinkAndTheSecretAreVerified(t *testing.T) {
	whole := forge.Child(child.String(), now).String()
	require.Len(t, open(t, whole).Links, 3)
	l, secret := forge.Split(whole)
	// A twin names the same next key, so only the parent's hash tells the two apart.
	twin, _ := forge.Split(root.Set("sub", `"twin"`).String())
	for name, c := range map[string]struct {
		token string
		link  int
		want  error
	}{
		"unknown issuer":       {forge.Root(stranger, now).String(), 1, capability.ErrUntrusted},
		"root by another":      {root.SignedBy(stranger).String(), 1, capability.ErrSignature},
		"and expired too":      {root.Set("exp", "1").SignedBy(stranger).String(), 1, capability.ErrSignature},
		"good child, bad root": {forge.Child(root.SignedBy(stranger).String(), now).String(), 1, capability.ErrSignature},
		"child by another":     {child.SignedBy(stranger).String(), 2, capability.ErrSignature},
		"child by the issuer":  {child.SignedBy(issuer).String(), 2, capability.ErrSignature},
		"moved":                {forge.Join([]string{twin[0], l[1], l[2]}, secret), 2, capability.ErrMalformed},
		"first dropped":        {forge.Join(l[1:], secret), 1, capability.ErrMalformed},
		"middle dropped":       {forge.Join([]string{l[0], l[2]}, secret), 2, capability.ErrSignature},
		"last dropped":         {forge.Join(l[:2], secret), 2, capability.ErrSignature},
		"reordered":            {forge.Join([]string{l[0], l[2], l[1]}, secret), 2, capability.ErrSignature},
		"no secret":            {forge.Join(l, ""), 3, capability.ErrSignature},
		"the parent's secret":  {forge.Join(l, child.Secret), 3, capability.ErrSignature},
		"not presented":        {bound.String(), 1, capability.ErrHolderBound},
		"the holder's seed":    {bound.String() + forge.Base64(holder.Seed()), 1, capability.ErrHolderBound},
		"presented by another": {shown.SignedBy(stranger).String(), 2, capability.ErrSignature},
		"presented and secret": {shown.String() + secret, 2, capability.ErrMalformed},
	} {
		err := refusal(t, c.token)
		assert.ErrorIs(t, err, c.want, name)
		var at *capability.LinkError
		require.ErrorAs(t, err, &at, name)
		assert.Equal(t, c.link, at.Link, name)
	}
}

func TestTheZeroTokenIsNothing(t *testing.T) {
	var token capability.Token
	assert.Empty(t, token.Encode()+string(token.ID()))
	assert.ErrorIs(t, second(newVerifier().Verify(token)), capability.ErrMalformed)
	assert.ErrorIs(t, second(token.Attenuate(spec())), capability.ErrMalformed)
	assert.ErrorIs(t, second(token.Delegate(holder, spec())), capability.ErrMalformed)
}

func TestKeysCanBeRotated(t *testing.T) {
	keys := []ed25519.PublicKey{forge.Public(issuer), forge.Public(stranger)}
	both, onlyNew := must(capability.NewVerifier(keys)), must(capability.NewVerifier(keys[1:]))
	clear(keys[0]) // the verifiers have their own copies
	for _, v := range []*capability.Verifier{both, onlyNew} {
		assert.NoError(t, second(verify(v, forge.Root(stranger, now).String())))
	}
	assert.NoError(t, second(verify(both, child.String())))
	assert.ErrorIs(t, second(verify(onlyNew, child.String())), capability.ErrUntrusted)
	assert.ErrorContains(t, second(capability.NewVerifier(nil)), "no trusted keys")
}

func TestOnlyNewLinksCostASignature(t *testing.T) {
	v := newVerifier()
	count := v.CountSignatures()
	third := forge.Child(child.String(), now)
	for i, step := range []struct {
		link forge.Link
		cost int
	}{{third, 3}, {third, 0}, {root, 0}, {third.Set("sub", `"new"`), 1}, {shown, 2}, {shown.Set("uses", "1"), 1}} {
		*count = 0
		require.NoError(t, second(verify(v, step.link.String())))
		assert.Equal(t, step.cost, *count, i)
	}
	known := third.String()
	assert.LessOrEqual(t, testing.AllocsPerRun(100, func() { must(verify(v, known)) }), 1.0)
}

func TestSiblingsOfACachedParentKeepTheirOwnLinks(t *testing.T) {
	v := newVerifier()
	var group sync.WaitGroup
	chains := make([]*capability.Chain, 16)
	for i := range chains {
		group.Go(func() { chains[i] = must(verify(v, child.Set("sub", fmt.Sprintf(`"%d"`, i)).String())) })
	}
	group.Wait()
	for i, chain := range chains {
		assert.Equal(t, []string{"", fmt.Sprint(i)}, chain.Contents().Subjects())
	}
}

func TestTheCacheDoesNotUnderestimateMemory(t *testing.T) {
	const small = `{"nodes":["a"],"containers":["a"],"verbs":["list"],"labels":{"a":""},"values":{"a":[""]}}`
	var members forge.Object
	for i := range 1800 {
		members = members.Add(fmt.Sprintf("%x", i), `[""]`)
	}
	for name, l := range map[string]forge.Link{
		"plain":       root,
		"small maps":  root.Set("grants", array(33, small)),
		"large map":   grant("values", members.String()),
		"empty texts": grant("values", `{"a":`+array(513, `""`)+`}`),
	} {
		const copies = 100
		v, estimate := newVerifier(), 0
		held := heaptest.Held(func() *capability.Verifier {
			for i := range copies {
				token := l.Set("uses", fmt.Sprint(i+1)).String()
				estimate += capability.WeighChain(strings.TrimSuffix(token, l.Secret), must(verify(v, token)))
			}
			return v
		})
		t.Logf("%s: %d bytes held, %d estimated", name, held/copies, estimate/copies)
		assert.LessOrEqual(t, held, estimate, name)
	}
}

// The samples are frozen: a change that fails this test breaks tokens that are already in use.
func TestSampleTokensKeepOpening(t *testing.T) {
	var samples struct {
		Issuer json.RawMessage
		Tokens map[string]struct {
			Token    string
			Contents json.RawMessage
		}
	}
	require.NoError(t, json.Unmarshal(must(os.ReadFile("testdata/tokens.json")), &samples))
	require.NotEmpty(t, samples.Tokens)
	v := must(capability.NewVerifier(must(capability.ParsePublicKeys(samples.Issuer))))
	for name, sample := range samples.Tokens {
		chain, err := verify(v, sample.Token)
		require.NoError(t, err, name)
		assert.JSONEq(t, string(sample.Contents), forge.JSON(chain.Contents()), name)
	}
}

func FuzzVerify(f *testing.F) {
	good := []string{root.String(), child.String(), shown.String()}
	for _, token := range good {
		f.Add(token)
	}
	v := newVerifier()
	f.Fuzz(func(t *testing.T, encoded string) {
		if _, err := verify(v, encoded); err == nil {
			require.Contains(t, good, encoded, "a second spelling passed")
		}
		if token, err := capability.Parse(encoded); err == nil {
			require.Regexp(t, `^token\([0-9a-f]*\)$`, token.String())
		}
	})
}

func FuzzSignedLink(f *testing.F) {
	places := []forge.Link{root, child, shown}
	for i, l := range places {
		f.Add(uint8(i), l.Header.String(), l.Claims.String())
	}
	rich := grant("labels", `{"a":"b"}`, "values", `{"a":["b"]}`, "hazards", `["devices"]`).Set("approve", `{"effects":["read"],"quorum":2}`)
	f.Add(uint8(0), root.Header.String(), rich.Set("uses", "1").Set("caveats", `["true"]`).Claims.String())
	v := newVerifier()
	f.Fuzz(func(t *testing.T, place uint8, header, payload string) {
		encoded := places[int(place)%len(places)].Raw(header, payload)
		chain, err := verify(v, encoded)
		if err != nil {
			return
		}
		contents := chain.Contents()
		require.Equal(t, must(must(capability.Parse(encoded)).Contents()), contents)
		link := contents.Links[len(contents.Links)-1]
		require.True(t, link.Expires.After(link.NotBefore))
		var lax capability.Link
		require.NoError(t, json.Unmarshal([]byte(payload), &lax))
		require.Equal(t, []any{lax.Grants, lax.Caveats, lax.Uses, lax.Approve}, []any{link.Grants, link.Caveats, link.Uses, link.Approve},
			"another decoder reads the link differently")
	})
}
