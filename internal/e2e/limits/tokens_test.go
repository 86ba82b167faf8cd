//go:build linux && !race

package limits_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/testing/forge"
	"github.com/capdock/capdock/primitives"
)

// stop parses a token and stops the container with it.
func (b box) stop(encoded string, opts ...primitives.Option) error {
	token, err := capability.Parse(encoded)
	if err != nil {
		return err
	}
	client, err := b.Fleet.Client(b.t.Context(), token, "node-a")
	if err == nil {
		_, err = client.Stop(b.t.Context(), "box", opts...)
	}
	return b.changed(err)
}

// forged tries a token that another program made, so that only the verifier holds the limit.
func forged(build func(root forge.Link, now time.Time, n int) string) attempt {
	return func(t *testing.T, n int) error {
		b := plainBox(t)
		now := b.Now().Truncate(time.Millisecond)
		return b.stop(build(forge.Root(b.Issuer, now).Set("grants", forge.JSON([]capability.Grant{anything()})), now, n))
	}
}

func claim(name string, value func(n int) string) attempt {
	return forged(func(root forge.Link, _ time.Time, n int) string { return root.Set(name, value(n)).String() })
}

func quoted(n int) string { return `"` + x(n) + `"` }

// minted tries a token that Mint made.
func minted(spec func(n int) capability.Spec) attempt {
	return func(t *testing.T, n int) error {
		b, s := plainBox(t), spec(n)
		s.TTL, s.NotBefore, s.Grants = time.Hour, b.Now(), append(s.Grants, anything())
		token, err := capability.Mint(b.Issuer, s)
		if err == nil {
			require.NoError(t, b.stop(token.Encode()))
		}
		return err
	}
}

func caveat(text func(n int) string) attempt {
	return minted(func(n int) capability.Spec { return capability.Spec{Caveats: []string{text(n)}} })
}

// padded spaces out a header and a payload until what sign makes of them has n bytes. It takes both,
// since base64 has no text of 4k+1 bytes.
func padded(n int, header, payload string, sign func(header, payload string) string) string {
	for ; ; header += " " {
		for pad := max(0, (n-len(sign(header, payload)))*3/4-2); ; pad++ {
			if signed := sign(header, payload+strings.Repeat(" ", pad)); len(signed) == n {
				return signed
			} else if len(signed) > n {
				break
			}
		}
	}
}

func after(now time.Time, ms int) string {
	return forge.Date(now.Add(time.Duration(ms) * time.Millisecond))
}

func TestTokens(t *testing.T) {
	check(t, []limit{
		{name: "bytes", at: 32768, far: 4 * MiB, refusal: "the limit is 32768", try: forged(func(root forge.Link, _ time.Time, n int) string {
			grant := anything()
			grant.Containers = append(each(2000, "b*%d*"), "box")
			root = root.Set("grants", forge.JSON([]capability.Grant{grant}))
			return padded(n, root.Header.String(), root.Claims.String(), root.Raw)
		})},
		{name: "links", at: 16, refusal: "more than 16 links", try: forged(func(link forge.Link, now time.Time, n int) string {
			for range n - 1 {
				link = forge.Child(link.String(), now)
			}
			return link.String()
		})},
		{name: "header", at: 512, past: 514, refusal: "longer than 512", try: forged(func(root forge.Link, _ time.Time, n int) string {
			return root.Raw(fill(n*3/4, root.Header.String(), " ", ""), root.Claims.String())
		})},
		{name: "name", at: 255, far: huge, refusal: "at most 255", try: minted(func(n int) capability.Spec {
			grant := anything()
			grant.Containers = []string{x(n)}
			return capability.Spec{Grants: []capability.Grant{grant}}
		})},
		{name: "longest nonce", at: 64, refusal: "16 to 64", try: claim("jti", quoted)},
		{name: "shortest nonce", at: 16, past: 15, refusal: "16 to 64", try: claim("jti", quoted)},
		{name: "subject", at: 256, refusal: "at most 256 bytes", try: claim("sub", quoted)},
		{name: "minted subject", at: 256, far: huge, refusal: "at most 256 bytes", try: minted(func(n int) capability.Spec {
			return capability.Spec{Subject: x(n)}
		})},
		{name: "grants", at: 64, refusal: "at most 64", try: claim("grants", func(n int) string {
			return forge.JSON(slices.Repeat([]capability.Grant{anything()}, n))
		})},
		{name: "minted grants", at: 64, far: 100_000, refusal: "at most 64", try: minted(func(n int) capability.Spec {
			return capability.Spec{Grants: slices.Repeat([]capability.Grant{anything()}, n-1)}
		})},
		{name: "caveats across links", at: 32, refusal: "at most 32", try: forged(func(root forge.Link, now time.Time, n int) string {
			// Each is new to the cache, and as hard to type-check as a caveat can be.
			caveats := each(n, strings.Repeat("[]==[]||", 42)+"0!=1%d")
			return forge.Child(root.Set("caveats", forge.JSON(caveats[:16])).String(), now).Set("caveats", forge.JSON(caveats[16:])).String()
		})},
		{name: "minted caveats", at: 32, far: 100_000, refusal: "at most 32", try: minted(func(n int) capability.Spec {
			return capability.Spec{Caveats: each(n, "1<2%d")}
		})},
		{name: "presentation in ms", at: 60_000, refusal: "at most 1m", try: forged(func(root forge.Link, now time.Time, n int) string {
			holder := forge.Key("holder")
			return forge.Presentation(root.BoundTo(forge.Public(holder)).String(), holder, "node-a", now).Set("exp", after(now, n)).String()
		})},
		{name: "skew in ms", at: 30_000, refusal: "(early)", try: forged(func(root forge.Link, now time.Time, n int) string {
			return root.Set("nbf", after(now, n)).String()
		})},
		{name: "expiry in ms", at: 59_999, refusal: "(expired)", try: func(t *testing.T, n int) error {
			b := plainBox(t)
			b.Advance(b.Now().Truncate(time.Second).Add(time.Second).Sub(b.Now()))
			token := b.Mint(capability.Spec{TTL: time.Minute, Grants: []capability.Grant{anything()}})
			b.Advance(time.Duration(n) * time.Millisecond)
			return b.stop(token.Encode())
		}},
		{name: "lifetime in ms", at: 24 * 3600_000, refusal: "(lifetime)", try: forged(func(root forge.Link, now time.Time, n int) string {
			return root.Set("exp", after(now, n)).String()
		})},
		{name: "year", at: 9999, refusal: "exp", try: forged(func(root forge.Link, now time.Time, n int) string {
			return forge.Child(root.String(), now).Set("exp", forge.Date(time.Date(n, 12, 31, 23, 59, 59, 0, time.UTC))).String()
		})},
		{name: "key file", at: MiB, far: huge, refusal: "the limit is 1048576", try: func(t *testing.T, n int) error {
			key := forge.JWK(forge.Public(forge.Key("issuer")))
			keys, err := capability.ParsePublicKeys([]byte(fill(n, `{"keys":[`, key+",", key+"]}")))
			require.Equal(t, err == nil, len(keys) > 0)
			return err
		}},
	})
}

func TestCaveats(t *testing.T) {
	repeated := func(head, unit, tail string) attempt {
		return caveat(func(n int) string { return head + strings.Repeat(unit, n) + tail })
	}
	check(t, []limit{
		{name: "bytes", at: 1024, far: huge, refusal: "the limit is 1024", try: caveat(func(n int) string { return fill(n, "", "true||", "true") })},
		{name: "nesting", at: 16, far: 500, refusal: "16", try: caveat(func(n int) string {
			return strings.Repeat("(", n-1) + "true" + strings.Repeat(")", n-1)
		})},
		{name: "negative numbers", at: 32, far: 300, refusal: "32 negative", try: repeated("0 in [", "-1,", "0]")},
		{name: "operations", at: 128, refusal: "128 operations", try: repeated("", "1<2&&", "true")},
		{name: "instructions", at: 1000, refusal: "1000 instructions", try: caveat(func(n int) string {
			return fmt.Sprintf(`!node.matches("[a-z]{64}%s")`, x(n-128-1)) // the sequence itself counts one
		})},
		{name: "Unicode classes", at: 6, far: 60, refusal: "6 Unicode classes", try: repeated(`!node.matches(r"(?i)`, `[B-\x{1e942}]`, `!")`)},
		{name: "text under a pattern of 100 instructions", at: 11_000, past: 13_000, far: huge, refusal: "too costly", try: func(t *testing.T, n int) error {
			b := plainBox(t)
			token := b.Mint(capability.Spec{Grants: []capability.Grant{anything()}, Caveats: []string{`!container.labels["a"].matches("[a-z]{49}!")`}})
			return b.Enforcer.Authorize(t.Context(), token, enforce.Request{
				Node: "node-a", Verb: capability.Stop, Container: enforce.Container{Name: "box", Labels: map[string]string{"a": x(n)}},
			})
		}},
	})
}
