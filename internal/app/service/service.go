// Package service is the part of `capdock serve` that every protocol shares. It listens, checks bearer
// tokens, limits load, runs calls and waits for their approvals, reloads the config, drains at shutdown,
// and serves /healthz and /metrics.
//
// A protocol, such as MCP, gives [Service.Serve] a [Mount]. Its handler gets each request once the token has
// passed, reads a call from it, and gives that to [Service.Run]. The service decides nothing about a call:
// every check is the library's. It keeps no session either, so any replica can answer any request.
//
// Docker's API needs no mount. The service hands it to package gateway, from the HTTP listener and from the socket of each
// entry in the config's gateway section. An exec takes three requests, which must reach one replica.
package service

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/capdock/capdock/internal/app/config"
)

const (
	// DefaultApprovalWait ends before the minute after which common clients give a request up.
	DefaultApprovalWait = 45 * time.Second
	// DefaultDrain leaves time to cancel within the 30 seconds that Kubernetes gives a pod.
	DefaultDrain = 20 * time.Second

	// answerTimeout is how long the answers of cancelled calls get to reach their clients.
	answerTimeout = 2 * time.Second
	// awaitPause is too short for anyone to notice it in a shutdown.
	awaitPause = 20 * time.Millisecond
)

// Options are the settings that the config file does not hold. Log is required.
type Options struct {
	Log *slog.Logger

	// ApprovalWait is how long a request waits for an approval before it says that one is pending.
	ApprovalWait time.Duration

	// Drain is how long a shutdown waits for the calls in progress before it cancels them.
	Drain time.Duration
}

// A Service is safe for concurrent use. Once it has shut down, it cannot serve again.
type Service struct {
	options Options
	system  *config.System
	limits  limiter
	denials *denialLimiter
	faults  *rate.Limiter // of lines in the log
	metrics *metrics
	health  health
	docker  docker
	entries entries

	draining, closed context.Context
	drain, close     context.CancelFunc

	mu       sync.RWMutex // keeps a call from acquiring a snapshot that a reload is replacing
	current  atomic.Pointer[Snapshot]
	replaced sync.WaitGroup // snapshots whose fleets are still open
	onReload []func()
}

// New returns a service on system, which the caller closes after the service.
func New(system *config.System, options Options) *Service {
	s := &Service{options: options, system: system, denials: newDenialLimiter(), faults: rate.NewLimiter(faultRate, faultBurst)}
	system.AuditFailed = func(path string, err error) {
		s.health.stale.Store(true)
		s.logFault(auditDown, "path", path, "error", err)
	}
	s.metrics = newMetrics(&s.limits)
	s.draining, s.drain = context.WithCancel(context.Background())
	s.closed, s.close = context.WithCancel(context.Background())
	s.current.Store(newSnapshot(system.Guard))
	return s
}

// Log returns the server's log.
func (s *Service) Log() *slog.Logger { return s.options.Log }

// HasStore reports whether there is a store, and with it operations and approvals.
func (s *Service) HasStore() bool { return s.system.DB != nil }

// Shutdown ends a service whose requests come by some other way than [Service.Serve]. unanswered counts
// those that have been read and not yet answered. Unless ctx has ended, they may still begin their calls,
// since a script may send its last request just before the end of its input.
func (s *Service) Shutdown(ctx context.Context, unanswered func() int) {
	began := time.Now()
	await(ctx, s.options.Drain, unanswered)
	s.drainFor(s.options.Drain - time.Since(began))
	await(context.Background(), answerTimeout, unanswered)
}

// drainFor refuses new calls, waits up to limit for those in progress, and cancels the rest.
func (s *Service) drainFor(limit time.Duration) {
	s.limits.drain() // before /healthz says so
	s.drain()
	s.options.Log.Info("draining", "calls", s.limits.running(), "for", limit.Round(time.Millisecond))
	if left := await(s.closed, limit, s.limits.running); left > 0 {
		s.options.Log.Warn("cancelling what is still running", "calls", left)
	}
	s.Close()
}

// await polls count until it is zero, the time is up or ctx ends. It returns the last count.
func await(ctx context.Context, limit time.Duration, count func() int) int {
	for end := time.Now().Add(limit); count() > 0 && ctx.Err() == nil && time.Now().Before(end); {
		time.Sleep(awaitPause)
	}
	return count()
}

// Close cancels the calls in progress at once, and waits for their outcomes to be recorded.
func (s *Service) Close() {
	s.mu.Lock()
	s.drain()
	s.close()
	s.mu.Unlock()
	s.closeFleet(s.current.Load())
	s.replaced.Wait()
}
