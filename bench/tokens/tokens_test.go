package tokens

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func signedSystems(key issuer) []system {
	return []system{capdock{key}, biscuitGo{key}, plainJOSE{key}}
}

// eachSystem runs a test on every contender, with and without its cache.
func eachSystem(t *testing.T, systems []system, test func(*testing.T, system, checker)) {
	for _, s := range systems {
		for mode, remember := range map[string]bool{"remembering": true, "forgetting": false} {
			t.Run(s.name()+"/"+mode, func(t *testing.T) {
				check, err := s.checker(remember)
				require.NoError(t, err)
				test(t, s, check)
			})
		}
	}
}

func mustIssue(t *testing.T, s system, links []link) string {
	t.Helper()
	token, err := issue(s, links)
	require.NoError(t, err)
	return token
}

func TestEachLinkDeniesItsNearMisses(t *testing.T) {
	misses := map[string]struct {
		from   int // the first link that denies it
		change func(*call)
	}{
		"node":            {1, func(c *call) { c.node = "n2" }},
		"verb":            {1, func(c *call) { c.verb = "remove" }},
		"container":       {1, func(c *call) { c.container = "xbench-7" }},
		"label":           {1, func(c *call) { c.labels["team"] = "red" }},
		"missing label":   {1, func(c *call) { delete(c.labels, "team") }},
		"number":          {1, func(c *call) { c.setPriority(31) }},
		"second label":    {2, func(c *call) { c.labels["env"] = "prod" }},
		"second number":   {2, func(c *call) { c.setPriority(21) }},
		"third container": {3, func(c *call) { c.container = "bench-70" }},
		"third label":     {3, func(c *call) { c.labels["tier"] = "db" }},
		"third number":    {3, func(c *call) { c.setPriority(11) }},
	}
	eachSystem(t, append(signedSystems(newIssuer()), cedarGo{}), func(t *testing.T, s system, check checker) {
		for n := 1; n <= 3; n++ {
			token := mustIssue(t, s, chain(n))
			require.NoError(t, check(token, stopBench7()))
			for name, miss := range misses {
				c := stopBench7()
				miss.change(c)
				assert.Equal(t, n >= miss.from, check(token, c) != nil, "%s, %d links", name, n)
			}
		}
	})
}

func TestTheTenfoldTokenUsesEveryPart(t *testing.T) {
	eachSystem(t, append(signedSystems(newIssuer()), cedarGo{}), func(t *testing.T, s system, check checker) {
		links, c := tenfold()
		token := mustIssue(t, s, links)
		require.NoError(t, check(token, c))
		for _, label := range []string{"label0", "label9", "label10", "label19"} {
			_, c := tenfold()
			c.labels[label] = "other"
			assert.Error(t, check(token, c), label)
		}
	})
}

func TestAKnownTokenStillExpires(t *testing.T) {
	eachSystem(t, append(signedSystems(newIssuer()), cedarGo{}), func(t *testing.T, s system, check checker) {
		synctest.Test(t, func(t *testing.T) {
			token := mustIssue(t, s, chain(3))
			time.Sleep(59 * time.Minute)
			require.NoError(t, check(token, stopBench7()))
			time.Sleep(time.Minute)
			assert.Error(t, check(token, stopBench7()))
		})
	})
}

func TestForgedTokensAreDenied(t *testing.T) {
	strangers := map[string]system{}
	for _, s := range signedSystems(newIssuer()) {
		strangers[s.name()] = s
	}
	eachSystem(t, signedSystems(newIssuer()), func(t *testing.T, s system, check checker) {
		token := mustIssue(t, s, chain(3))
		require.NoError(t, check(token, stopBench7()))
		assert.Error(t, check(mustIssue(t, strangers[s.name()], chain(3)), stopBench7()))

		// Each format ends with the last link's signature and then the secret.
		for _, fromEnd := range []int{10, 80} {
			at, other := len(token)-fromEnd, "A"
			if strings.HasPrefix(token[at:], other) {
				other = "B"
			}
			assert.Error(t, check(token[:at]+other+token[at+1:], stopBench7()), "%d from the end", fromEnd)
		}
	})
}

func TestStreamsRepeatNoTokenAndChangeCaveatsOnlyIfAsked(t *testing.T) {
	distinct := func(s system, newText bool) int {
		seen, next := map[string]bool{}, stream(s, "", chain(1), newText)
		for range 5 {
			token, err := next()
			require.NoError(t, err)
			seen[token] = true
		}
		return len(seen)
	}
	for _, s := range signedSystems(newIssuer()) {
		assert.Equal(t, 5, distinct(s, false), s.name())
	}
	// On a frozen clock, Cedar's token is nothing but its rules.
	synctest.Test(t, func(t *testing.T) {
		assert.Equal(t, 1, distinct(cedarGo{}, false))
		assert.Equal(t, 5, distinct(cedarGo{}, true))
	})
}
