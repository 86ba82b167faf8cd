package mcpserver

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
	// maxFamilies bounds the limiter's memory, to some 15 MB. Only an issuer can make a new family,
	// and one is forgotten as soon as it has nothing to be remembered for.
	maxFamilies = 1 << 16

	// sweepPause keeps a full table from being searched for every request.
	sweepPause = time.Second

	// requestsPerCall leaves a token whose calls are all running room to poll and cancel them.
	requestsPerCall = 4

	// A request takes many times its size in memory, so a family has room for only a few of the
	// largest at once. A small one needs no room, and so never waits behind them.
	smallRequest    = 64 << 10
	largestRequests = 4
	roomPerRequest  = 64 // the shares into which the largest is divided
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

// A family is all the tokens that share a first link. Counting by family makes attenuating useless
// as a way round a limit.
type family struct {
	bucket *rate.Limiter
	held   [pools]int
	turn   chan struct{}       // held while its caveats are compiled
	room   *semaphore.Weighted // for its large requests
}

// A limiter shares the server among families. Its zero value is ready.
type limiter struct {
	mu       sync.Mutex
	families map[capability.ID]*family
	held     [pools]int
	swept    time.Time
	draining bool // so no call is admitted
}

// request admits one request, which lasts until release is called.
func (l *limiter) request(root capability.ID, limits *config.Serve) (release func(), err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	f, err := l.family(root, limits, now)
	if err != nil {
		return nil, err
	}
	if !f.bucket.AllowN(now, 1) {
		return nil, errRate
	}
	return l.take(f, requestPool, max(limits.MaxOperations, limits.MaxOperations*requestsPerCall))
}

// call admits one call, which lasts until release is called.
func (l *limiter) call(root capability.ID, limits *config.Serve) (release func(), err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.draining {
		return nil, errDraining
	}
	f, err := l.family(root, limits, time.Now())
	if err != nil {
		return nil, err
	}
	return l.take(f, callPool, limits.MaxOperations)
}

// turn waits until no other request of the family is compiling caveats, so that a family which keeps
// within its rate still gets no more than one processor for that.
func (l *limiter) turn(ctx context.Context, root capability.ID, limits *config.Serve) (done func(), err error) {
	l.mu.Lock()
	f, err := l.family(root, limits, time.Now())
	l.mu.Unlock()
	if err != nil {
		return nil, err
	}
	select {
	case f.turn <- struct{}{}:
		return func() { <-f.turn }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// room waits until the family, which has a request open, may hold that many more bytes in memory.
func (l *limiter) room(ctx context.Context, root capability.ID, size, largest int64) (release func(), err error) {
	l.mu.Lock()
	room := l.families[root].room
	l.mu.Unlock()
	shares := min(size/(largest/roomPerRequest+1)+1, roomPerRequest)
	if err := room.Acquire(ctx, shares); err != nil {
		return nil, err
	}
	return func() { room.Release(shares) }, nil
}

// take lets a family have one more only while it holds fewer than are free. So one family alone gets
// half of a pool, and the last free place goes to a family that has none.
func (l *limiter) take(f *family, p pool, size int) (release func(), err error) {
	if f.held[p] >= size-l.held[p] {
		return nil, errBusy
	}
	f.held[p]++
	l.held[p]++
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		f.held[p]--
		l.held[p]--
	}, nil
}

func (l *limiter) family(root capability.ID, limits *config.Serve, now time.Time) (*family, error) {
	if f, ok := l.families[root]; ok {
		if f.bucket.Limit() != rate.Limit(limits.Rate) || f.bucket.Burst() != limits.Burst { // after a reload
			f.bucket.SetLimitAt(now, rate.Limit(limits.Rate))
			f.bucket.SetBurstAt(now, limits.Burst)
		}
		return f, nil
	}
	if now.Sub(l.swept) >= sweepPause {
		l.swept = now
		maps.DeleteFunc(l.families, func(_ capability.ID, f *family) bool {
			return f.held == [pools]int{} && f.bucket.TokensAt(now) >= float64(f.bucket.Burst())
		})
	}
	if len(l.families) >= maxFamilies {
		return nil, errCrowded
	}
	if l.families == nil {
		l.families = map[capability.ID]*family{}
	}
	f := &family{bucket: rate.NewLimiter(rate.Limit(limits.Rate), limits.Burst), turn: make(chan struct{}, 1), room: semaphore.NewWeighted(largestRequests * roomPerRequest)}
	l.families[root] = f
	return f, nil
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
