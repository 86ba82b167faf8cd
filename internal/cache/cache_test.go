package cache_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.uber.org/goleak"

	"github.com/capdock/capdock/internal/cache"
	"github.com/capdock/capdock/internal/testing/heaptest"
)

const entrySize, entries = 1024, 1000

func newCache() cache.Cache[[]byte] {
	return cache.New(entries*entrySize, func(_ string, value []byte) int { return len(value) })
}

func use(c cache.Cache[[]byte], key string) (hit bool) {
	if _, hit = c.Get(key); !hit {
		c.Put(key, make([]byte, entrySize))
	}
	return hit
}

func TestMemoryIsBoundedWithNoGoroutine(t *testing.T) {
	defer goleak.VerifyNone(t)
	held := heaptest.Held(func() cache.Cache[[]byte] {
		c := newCache()
		for i := range 30 * entries {
			use(c, strconv.Itoa(i))
		}
		return c
	})
	assert.InEpsilon(t, entries*entrySize, held, 0.3)
}

func TestAStreamOfNewKeysDoesNotPushOutKnownOnes(t *testing.T) {
	const known, rounds = 100, 20
	c, hits := newCache(), 0
	for round := range rounds {
		for i := range 3 * known {
			if use(c, "known"+strconv.Itoa(i%known)) && i < known {
				hits++
			}
		}
		// Enough to empty a cache that went by recency alone.
		for i := range 2 * entries {
			use(c, strconv.Itoa(round*2*entries+i))
		}
	}
	assert.Greater(t, hits, known*(rounds-1)*9/10)
}

func TestAKeyDoesNotKeepTheStringThatItWasCutFrom(t *testing.T) {
	c := newCache()
	held := heaptest.Held(func() cache.Cache[[]byte] {
		use(c, strings.Repeat("a", 1<<20)[:3])
		return c
	})
	assert.Less(t, held, 1<<19)
	assert.True(t, use(c, "aaa"))
}
