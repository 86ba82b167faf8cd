package service

import (
	"context"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/internal/app/config"
)

const (
	// maxGroups bounds the limiter's memory, to some 15 MB. Only an issuer can make a new group,
	// and one is forgotten once it has nothing in progress and its whole burst again.
	maxGroups = 1 << 16

	// sweepPause keeps a full table from being searched for every request.
	sweepPause = time.Second

	// requestsPerCall leaves a token whose calls are all running room to poll and cancel them.
	requestsPerCall = 4

	// A request takes many times its size in memory, so a group may have only a few of the largest
	// at once. A small one reserves no memory, and so never waits behind them.
	smallRequest     = 64 << 10
	largestRequests  = 4
	sharesPerRequest = 64 // memory is reserved in shares, and the largest request takes this many
)

// These refusals have nothing to do with the call, which was not made.
var (
	errRate     = &calls.Problem{Code: "rate-limited", Message: "this token, with those that share its first link, sends requests too fast; try again in a second"}
	errBusy     = &calls.Problem{Code: "busy", Message: "this token, with those that share its first link, has its share of what may run at once; try again when a call has ended"}
	errCrowded  = &calls.Problem{Code: "busy", Message: "too many tokens are in use; try again in a second"}
	errDraining = &calls.Problem{Code: "draining", Message: "the server is shutting down; try again, on another replica if there is one"}
)

// A pool is a kind of work of which only so much may be in progress.
type pool int

const (
	requestPool pool = iota
	callPool         // a call in the background outlasts its request
	pools
)

// A group is all the tokens that share a first link. Counting by group makes attenuating useless
// as a way round a limit.
type group struct {
	bucket   *rate.Limiter
	held     [pools]int
	compiler chan struct{}       // held while its caveats are compiled
	memory   *semaphore.Weighted // for its large requests

	firstInLine  chan struct{} // held by the one of its Docker requests that is next for a call's slot
	dockerBucket *rate.Limiter // for Docker's API, unless the config sets a rate
}

// A limiter shares the server among groups. Its zero value is ready.
type limiter struct {
	mu       sync.Mutex
	groups   map[capability.ID]*group
	held     [pools]int
	swept    time.Time
	draining bool // so no call is admitted
}

// request admits one request, which lasts until release is called.
func (l *limiter) request(firstLink capability.ID, limits *config.Serve) (release func(), err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	g, err := l.group(firstLink, limits, now)
	if err != nil {
		return nil, err
	}
	if !g.bucket.AllowN(now, 1) {
		return nil, errRate
	}
	return l.take(g, requestPool, requestLimit(limits))
}

func requestLimit(limits *config.Serve) int {
	return max(limits.MaxOperations, limits.MaxOperations*requestsPerCall)
}

// call admits one call, which lasts until release is called.
func (l *limiter) call(firstLink capability.ID, limits *config.Serve) (release func(), err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.draining {
		return nil, errDraining
	}
	g, err := l.group(firstLink, limits, time.Now())
	if err != nil {
		return nil, err
	}
	return l.take(g, callPool, limits.MaxOperations)
}

// lockCompiler waits until no other request of the group is compiling caveats.
func (l *limiter) lockCompiler(ctx context.Context, firstLink capability.ID, limits *config.Serve) (unlock func(), err error) {
	l.mu.Lock()
	g, err := l.group(firstLink, limits, time.Now())
	l.mu.Unlock()
	if err != nil {
		return nil, err
	}
	select {
	case g.compiler <- struct{}{}:
		return func() { <-g.compiler }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// reserveMemory waits until the group, which must have a request open, may hold size more bytes.
func (l *limiter) reserveMemory(ctx context.Context, firstLink capability.ID, size, largest int64) (release func(), err error) {
	l.mu.Lock()
	memory := l.groups[firstLink].memory
	l.mu.Unlock()
	shares := min(size/(largest/sharesPerRequest+1)+1, sharesPerRequest)
	if err := memory.Acquire(ctx, shares); err != nil {
		return nil, err
	}
	return func() { memory.Release(shares) }, nil
}

// take gives a group one more slot of a pool, but only while it holds fewer than are free. So one group alone gets
// half of a pool, and the last free slot goes to a group that has none.
func (l *limiter) take(g *group, p pool, size int) (release func(), err error) {
	if g.held[p] >= size-l.held[p] {
		return nil, errBusy
	}
	g.held[p]++
	l.held[p]++
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		g.held[p]--
		l.held[p]--
	}, nil
}

func (l *limiter) group(firstLink capability.ID, limits *config.Serve, now time.Time) (*group, error) {
	if g, ok := l.groups[firstLink]; ok {
		if g.bucket.Limit() != rate.Limit(limits.Rate) || g.bucket.Burst() != limits.Burst { // after a reload
			g.bucket.SetLimitAt(now, rate.Limit(limits.Rate))
			g.bucket.SetBurstAt(now, limits.Burst)
		}
		return g, nil
	}
	if now.Sub(l.swept) >= sweepPause {
		l.swept = now
		maps.DeleteFunc(l.groups, func(_ capability.ID, g *group) bool {
			return g.held == [pools]int{} && g.bucket.TokensAt(now) >= float64(g.bucket.Burst())
		})
	}
	if len(l.groups) >= maxGroups {
		return nil, errCrowded
	}
	if l.groups == nil {
		l.groups = map[capability.ID]*group{}
	}
	g := &group{bucket: rate.NewLimiter(rate.Limit(limits.Rate), limits.Burst), compiler: make(chan struct{}, 1), memory: semaphore.NewWeighted(largestRequests * sharesPerRequest)}
	g.firstInLine = make(chan struct{}, 1)
	l.groups[firstLink] = g
	return g, nil
}

func (l *limiter) drain() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.draining = true
}

func (l *limiter) running() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.held[callPool]
}
