package service

import (
	"context"
	"errors"
	"time"

	"golang.org/x/time/rate"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/app/config"
)

const (
	// queuePatience is how long a request for Docker's API waits for its turn. Docker never says "try again", so
	// its clients do not.
	queuePatience = 3 * time.Second

	// linePause is less than the quickest call takes.
	linePause = time.Millisecond

	// dockerRate stands in for the usual serve.rate, which suits an agent. One exec takes three requests, and
	// docker-py inspects each container that it lists.
	dockerRate = 10_000

	// minConnections is how many one socket may have, however low serve.max_operations is. Clients keep idle ones.
	minConnections = 1024
)

// queue admits one request, and with it a call if asked to. Where [limiter.request] and [limiter.call] refuse, it waits a little.
func (l *limiter) queue(ctx context.Context, id capability.ID, limits *config.Serve, call bool) (release func(), err error) {
	began := time.Now()
	endRequest, delay, err := l.reserve(id, limits, began)
	if err != nil {
		return nil, err
	}
	endCall := func() {}
	if err = pause(ctx, delay); err == nil && call {
		endCall, err = l.awaitCall(ctx, id, limits, began.Add(queuePatience))
	}
	if err != nil {
		endRequest()
		return nil, err
	}
	return func() { endCall(); endRequest() }, nil
}

// awaitCall admits a call of a group that has a request open. Its calls wait in order, so that none starves, and only the
// first looks for a free slot.
func (l *limiter) awaitCall(ctx context.Context, id capability.ID, limits *config.Serve, giveUp time.Time) (release func(), err error) {
	l.mu.Lock()
	first := l.groups[id].firstInLine
	l.mu.Unlock()
	select {
	case first <- struct{}{}: // whoever is ahead gives up sooner
		defer func() { <-first }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	for {
		if release, err = l.call(id, limits); !errors.Is(err, errBusy) || !time.Now().Before(giveUp) {
			return release, err
		}
		if err := pause(ctx, linePause); err != nil {
			return nil, err
		}
	}
}

// reserve takes a request's slot, which bounds those that wait, and says how long until its turn.
func (l *limiter) reserve(id capability.ID, limits *config.Serve, now time.Time) (release func(), delay time.Duration, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	g, err := l.group(id, limits, now)
	if err != nil {
		return nil, 0, err
	}
	bucket := g.bucket
	if limits.UsualRate {
		if g.dockerBucket == nil {
			g.dockerBucket = rate.NewLimiter(dockerRate, dockerRate)
		}
		bucket = g.dockerBucket
	}
	turn := bucket.ReserveN(now, 1)
	if delay = turn.DelayFrom(now); delay > queuePatience {
		err = errRate
	} else {
		release, err = l.take(g, requestPool, requestLimit(limits))
	}
	if err != nil {
		turn.CancelAt(now)
	}
	return release, delay, err
}

func pause(ctx context.Context, delay time.Duration) error {
	if delay <= 0 {
		return nil
	}
	select {
	case <-time.After(delay):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
