package capability_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/testing/forge"
	"github.com/capdock/capdock/internal/testing/heaptest"
)

// respellings returns strings that a lax base64 decoder reads as s.
func respellings(s string) []string {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
	all := []string{s + "=", s + "==", s + "\n", "\r" + s, s[:4] + "\r\n" + s[4:], s[:4] + "\n\n\n\n" + s[4:], s + " "}
	last := strings.IndexByte(alphabet, s[len(s)-1])
	for spare := 1; spare < 1<<(len(s)*6%8); spare++ {
		all = append(all, s[:len(s)-1]+string(alphabet[last|spare]))
	}
	return all
}

func TestEachSegmentHasOneSpelling(t *testing.T) {
	for _, l := range []forge.Link{root, child} {
		for pad := range 3 { // so that each segment has spare bits at least once
			spaces := strings.Repeat(" ", pad)
			token := l.Raw(l.Header.String()+spaces, l.Claims.String()+spaces)
			open(t, token)
			links, secret := forge.Split(token)
			parts := strings.Split(links[len(links)-1], ".")
			for _, segment := range append(parts, secret) {
				for _, other := range respellings(segment) {
					assert.Error(t, second(verify(newVerifier(), strings.Replace(token, segment, other, 1))), "%q", other)
					if signed := parts[0] + "." + parts[1]; strings.Contains(signed, segment) {
						resigned := forge.SignSegments(l.Signer, strings.Replace(signed, segment, other, 1))
						assert.ErrorIs(t, second(verify(newVerifier(), forge.Join(append(l.Parents, resigned), secret))), capability.ErrMalformed)
					}
				}
			}
		}
	}
}

func TestClaimOrderAndEscapingAreFree(t *testing.T) {
	l := root.Set(`s\u0075b`, `"null \/ \u00e9\ud83d\ude00"`).Set("exp", "1.8e9")
	l.Header = slices.Clone(l.Header)
	slices.Reverse(l.Header)
	slices.Reverse(l.Claims)
	link := open(t, l.Raw(l.Header.String(), "\r\n\t"+strings.ReplaceAll(l.Claims.String(), ":", " : "))).Links[0]
	assert.Equal(t, "null / é😀", link.Subject)
	assert.Equal(t, int64(1.8e9), link.Expires.Unix())
}

func TestOnlyTheExpectedHeadersPass(t *testing.T) {
	for _, l := range []forge.Link{root, child} {
		for _, h := range [][2]string{
			{"alg", `"none"`}, {"alg", `"HS256"`}, {"alg", `"eddsa"`}, {"ALG", `"EdDSA"`}, {`\u0061lg`, `"EdDSA"`},
			{"typ", `"JWT"`}, {"typ", `"capdock-approval+jwt"`}, {"kid", `""`}, {"kid", "null"}, {"kid", `"\u001b[2J"`},
			{"b64", "false"}, {"b64", "null"}, {"crit", `["b64"]`}, {"x5c", `["AA"]`}, {"jwk", forge.JWK(forge.Public(issuer))},
		} {
			assert.ErrorIs(t, refusal(t, l.SetHeader(h[0], h[1]).String()), capability.ErrMalformed, h)
		}
		for _, h := range l.Header {
			assert.ErrorIs(t, refusal(t, l.Raw(l.Header.Without(h[0]).String(), l.Claims.String())), capability.ErrMalformed, h)
		}
	}
	assert.ErrorContains(t, refusal(t, child.SetHeader("kid", forge.JSON(forge.Thumbprint(forge.Public(issuer)))).String()), "no other does")
}

func TestNoClaimMayBeRepeatedMiscasedOrNull(t *testing.T) {
	full := child.Set("sub", `"a"`).Set("grants", forge.Grants).Set("caveats", `["true"]`).Set("uses", "1").Set("approve", `{"egress":true}`)
	for _, l := range []forge.Link{full, shown} {
		open(t, l.String())
		for _, c := range l.Claims {
			assert.ErrorContains(t, refusal(t, l.Raw(l.Header.String(), l.Claims.Add(c[0], c[1]).String())), "repeated member")
			assert.ErrorContains(t, refusal(t, l.Without(c[0]).Set(strings.ToUpper(c[0]), c[1]).String()), "unknown member")
			assert.ErrorContains(t, refusal(t, l.Set(c[0], "null").String()), "null is not allowed")
		}
	}
	for _, payload := range []string{"null", "[]", "{}", root.Claims.String() + "{}", "\ufeff" + root.Claims.String(), strings.Repeat("[", 20000)} {
		assert.ErrorIs(t, refusal(t, root.Raw(root.Header.String(), payload)), capability.ErrMalformed)
	}
}

func TestSignedLinksMustFollowTheRules(t *testing.T) {
	open(t, grant().String())
	next := forge.JWK(forge.Public(holder))
	for want, links := range map[string][]forge.Link{
		"unknown member":       {root.Set("iat", "1"), grant("Verbs", `["exec"]`), root.Set("cnf", `{"jwk":{"d":"A",`+next[1:]+`}`)},
		"repeated member":      {grant("labels", `{"a":"1","a":"2"}`)},
		"null is not":          {grant("labels", `{"a":null}`), grant("values", `{"a":[null]}`)},
		"bad value":            {root.Set("exp", `"1900000000"`), root.Set("uses", "1.5"), shown.Set("aud", `["node-a"]`)},
		"not JSON":             {root.Set("sub", "\"\xff\"")},
		"jti must":             {root.Without("jti")},
		"exp is missing":       {root.Without("exp"), root.Set("exp", "1e300")},
		"nbf is missing":       {root.Without("nbf"), root.Set("nbf", "-1")},
		"not after nbf":        {root.Set("exp", forge.Date(now))},
		"control characters":   {root.Set("sub", `"a\nb"`)},
		"uses must":            {root.Set("uses", "0"), root.Set("uses", "-1")},
		"cannot have a parent": {root.Set("parent", `""`)},
		"parent does not name": {child.Without("parent"), child.Set("parent", forge.JSON(strings.Repeat("0", 64)))},
		"cannot be a present":  {root.Set("aud", `"node-a"`)},
		"at least one grant":   {root.Without("grants"), root.Set("grants", "[]")},
		"present but empty":    {child.Set("grants", "[]"), child.Set("caveats", "[]"), grant("values", "{}"), grant("hazards", "[]"), root.Set("approve", `{"effects":[]}`)},
		"lists no ":            {grant("nodes", ""), grant("containers", "[]"), grant("verbs", ""), grant("roots", "[]")},
		"lists no commands":    {grant("verbs", `["exec"]`)},
		"lists no profiles":    {grant("verbs", `["create"]`)},
		"lists no roots":       {grant("verbs", `["file-read"]`)},
		"no name or pattern":   {grant("containers", `["../a"]`), grant("nodes", `[""]`)},
		"is none of":           {grant("verbs", `["*"]`), grant("hazards", `["all"]`), root.Set("approve", `{"effects":["x"]}`)},
		"labels is empty":      {grant("labels", "{}"), grant("labels", `{"":"a"}`)},
		"at least one value":   {grant("values", `{"a":[]}`), grant("values", `{"":["a"]}`)},
		"covers no call":       {root.Set("approve", "{}")},
		"the next key":         {root.Without("cnf"), root.Set("cnf", `{"jwk":`+strings.Replace(next, "Ed", "X", 1)+`}`)},
		"bearer must":          {root.Set("bearer", `""`)},
		"names no next key":    {shown.Set("cnf", `{"jwk":`+next+`}`), shown.Set("bearer", `""`)},
		"name of one node":     {shown.Set("aud", `"*"`), shown.Set("aud", `""`)},
		"has one use":          {shown.Set("uses", "2")},
		"nothing can follow":   {forge.Child(shown.String(), now).SignedBy(holder)},
	} {
		for _, l := range links {
			err := refusal(t, l.String())
			assert.ErrorIs(t, err, capability.ErrMalformed, l.Claims)
			assert.ErrorContains(t, err, want, l.Claims)
		}
	}
}

func TestEachLimitHoldsAtItsEdge(t *testing.T) {
	text := func(n int) string { return forge.JSON(strings.Repeat("a", n)) }
	for _, c := range []struct {
		limit int
		build func(n int) forge.Link
	}{
		{capability.MaxGrants, func(n int) forge.Link { return root.Set("grants", array(n, strings.Trim(forge.Grants, "[]"))) }},
		{capability.MaxCaveats, func(n int) forge.Link {
			return forge.Child(root.Set("caveats", array(20, `"true"`)).String(), now).Set("caveats", array(n-20, `"true"`))
		}},
		{capability.MaxLinks, func(n int) forge.Link {
			l := root
			for range n - 1 {
				l = forge.Child(l.String(), now)
			}
			return l
		}},
		{capability.MaxQuorum, func(n int) forge.Link { return root.Set("approve", fmt.Sprintf(`{"secrets":true,"quorum":%d}`, n)) }},
		{60_000, func(n int) forge.Link {
			return shown.Set("exp", forge.Date(now.Add(time.Duration(n)*time.Millisecond)))
		}},
		{256, func(n int) forge.Link { return root.Set("sub", text(n)) }},
		{255, func(n int) forge.Link { return grant("nodes", array(1, text(n))) }},
		{64, func(n int) forge.Link { return root.Set("jti", text(n)) }},
		{-16, func(n int) forge.Link { return root.Set("jti", text(-n)) }},
	} {
		open(t, c.build(c.limit).String())
		assert.ErrorIs(t, refusal(t, c.build(c.limit+1).String()), capability.ErrMalformed, c.limit)
	}

	sized := func(n int) string { return grant("labels", `{"a":`+text(n)+`}`).String() }
	n := (capability.MaxTokenLen - len(sized(0))) * 3 / 4
	for len(sized(n)) <= capability.MaxTokenLen {
		n++
	}
	require.InDelta(t, capability.MaxTokenLen, len(sized(n-1)), 1)
	open(t, sized(n-1))
	assert.ErrorContains(t, refusal(t, sized(n)), "the limit is 32768")
}

func TestParseNamesWhatIsWrongInConstantMemory(t *testing.T) {
	token := root.String()
	links, secret := forge.Split(token)
	for encoded, want := range map[string]string{
		"":                   "empty",
		token + "\r\n":       "white space",
		"\ufeff" + token:     "byte order mark",
		token[:len(token)-1]: "cut short",
		links[0]:             "cut short",
		"~" + token:          "link 1",

		strings.Repeat(".", 1<<20):                   "the limit is",
		strings.Repeat(".", 32000) + "~":             "not a compact JWS",
		strings.Repeat("~", 32000):                   "not a compact JWS",
		forge.Join(slices.Repeat(links, 40), secret): "more than 16 links",
	} {
		var err error
		assert.Less(t, heaptest.Allocated(func() { _, err = capability.Parse(encoded) }), 2048, want)
		assert.ErrorIs(t, err, capability.ErrMalformed, want)
		assert.ErrorContains(t, err, want)
	}
}
