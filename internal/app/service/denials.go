package service

import (
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/cache"
)

// A request whose token is genuine, but revoked or expired, does not count against serve.rate: it would
// use up the rate of the good tokens that share its first link. So its audit records have limits of their own.
const (
	// denialPause is the time between two records of one link, which tell of the same mistake or theft.
	denialPause = time.Minute

	// A holder can make any number of links that have expired, so those that share a first link are bounded too.
	groupDenialRate, groupDenialBurst = 0.1, 16

	// The server's bound is for someone who has collected old tokens.
	denialRate, denialBurst = 10, 256

	// denialCacheSize remembers some 16,000 links, in bytes.
	denialCacheSize, denialSize = 4 << 20, 256
)

// A denialLimiter decides which refusals of genuine tokens go on record.
type denialLimiter struct {
	mu      sync.Mutex
	buckets cache.Cache[*rate.Limiter]
	all     *rate.Limiter
}

func newDenialLimiter() *denialLimiter {
	return &denialLimiter{buckets: cache.New(denialCacheSize, func(string, *rate.Limiter) int { return denialSize }), all: rate.NewLimiter(denialRate, denialBurst)}
}

// shouldRecord reports whether to record a denial of a token whose signatures are good. It counts by the link
// at fault, so that a noisy token and its fresh children do not hide a quiet sibling.
func (l *denialLimiter) shouldRecord(token capability.Contents, denial *enforce.Denial) bool {
	if denial.Link == 0 || denial.Link > len(token.Links) {
		return false // the server is at fault, or the token is not genuine
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	buckets := []*rate.Limiter{
		l.bucket(string(token.Links[denial.Link-1].ID)+string(denial.Code), rate.Every(denialPause), 1),
		l.bucket(string(token.Links[0].ID), groupDenialRate, groupDenialBurst),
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

func (l *denialLimiter) bucket(key string, limit rate.Limit, burst int) *rate.Limiter {
	bucket, ok := l.buckets.Get(key)
	if !ok {
		bucket = rate.NewLimiter(limit, burst)
		l.buckets.Put(key, bucket)
	}
	return bucket
}
