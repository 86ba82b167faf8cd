package mcpserver

import (
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/cache"
)

// A genuine token that is refused counts against no limit, or it would use up its live siblings' rate.
// So its audit records have limits of their own.
const (
	// lapsePause is the time between two records of one link, which tell of the same mistake or theft.
	lapsePause = time.Minute

	// A holder can make any number of links that have expired, so each family is bounded too.
	familyLapseRate, familyLapseBurst = 0.1, 16

	// The server's bound is for someone who has collected old tokens.
	lapseRate, lapseBurst = 10, 256

	// lapseCacheSize remembers some 16,000 links and families, in bytes.
	lapseCacheSize, lapseSize = 4 << 20, 256
)

// lapses decides which refusals of genuine tokens go on record.
type lapses struct {
	mu      sync.Mutex
	buckets cache.Cache[*rate.Limiter]
	all     *rate.Limiter
}

func newLapses() *lapses {
	return &lapses{buckets: cache.New(lapseCacheSize, func(string, *rate.Limiter) int { return lapseSize }), all: rate.NewLimiter(lapseRate, lapseBurst)}
}

// due reports whether to record a denial of a token whose signatures are good. It counts by the link
// at fault, so that a noisy token and its fresh children do not hide a quiet sibling.
func (l *lapses) due(token capability.Contents, denial *enforce.Denial) bool {
	if denial.Link == 0 || denial.Link > len(token.Links) {
		return false // the fault is not the token's, or it is a stranger's
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	buckets := []*rate.Limiter{
		l.bucket(string(token.Links[denial.Link-1].ID)+string(denial.Code), rate.Every(lapsePause), 1),
		l.bucket(string(token.Links[0].ID), familyLapseRate, familyLapseBurst),
		l.all,
	}
	for _, bucket := range buckets {
		if bucket.Tokens() < 1 {
			return false
		}
	}
	for _, bucket := range buckets {
		bucket.Allow()
	}
	return true
}

func (l *lapses) bucket(key string, limit rate.Limit, burst int) *rate.Limiter {
	bucket, ok := l.buckets.Get(key)
	if !ok {
		bucket = rate.NewLimiter(limit, burst)
		l.buckets.Put(key, bucket)
	}
	return bucket
}
