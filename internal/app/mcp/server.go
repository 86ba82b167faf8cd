// Package mcpserver offers the calls of package calls as MCP tools, over stdio and HTTP.
//
// It decides nothing about a call: every check is the library's. It keeps no session either, so any
// replica can answer any request. Its own concerns are load, size and the life of the process.
package mcpserver

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/time/rate"

	"github.com/capdock/capdock/internal/app/config"
	"github.com/capdock/capdock/internal/cache"
)

const (
	// DefaultApprovalWait ends before the minute after which common clients give a request up.
	DefaultApprovalWait = 45 * time.Second
	// DefaultDrain leaves time to cancel within the 30 seconds that Kubernetes gives a pod.
	DefaultDrain = 20 * time.Second

	// lastWords is how long the answers of cancelled calls get to reach their clients.
	lastWords = 2 * time.Second
	// awaitPause is too short for anyone to notice it in a shutdown.
	awaitPause = 20 * time.Millisecond
)

// Options are the settings that the config file does not hold. Log is required.
type Options struct {
	Version string
	Log     *slog.Logger

	// ApprovalWait is how long a request waits for an approval before it says that one is pending.
	ApprovalWait time.Duration

	// Drain is how long a shutdown waits for the calls in progress before it cancels them.
	Drain time.Duration
}

// A Server serves once, with [Server.Serve] or [Server.ServeStdio].
type Server struct {
	options Options
	system  *config.System
	limits  limiter
	lapses  *lapses
	faults  *rate.Limiter // of lines in the log
	metrics *metrics
	stdio   *mcp.Server
	health  health

	draining, closed context.Context
	drain, close     context.CancelFunc

	mu      sync.RWMutex // keeps a call from joining a generation that is being retired
	current atomic.Pointer[generation]
	retired sync.WaitGroup
}

// A generation is what one reading of the config file gave. It lasts as long as its calls do.
type generation struct {
	config.Guard
	nodes []string // sorted
	menus cache.Cache[*menu]
	users sync.WaitGroup
}

// New returns a server on system, which the caller closes after the server.
func New(system *config.System, options Options) *Server {
	s := &Server{options: options, system: system, lapses: newLapses(), faults: rate.NewLimiter(faultRate, faultBurst)}
	system.AuditFailed = func(path string, err error) {
		s.health.doubted.Store(true)
		s.logFault(auditDown, "path", path, "error", err)
	}
	s.metrics = newMetrics(&s.limits)
	s.stdio = s.newProtocol(true)
	s.draining, s.drain = context.WithCancel(context.Background())
	s.closed, s.close = context.WithCancel(context.Background())
	s.current.Store(newGeneration(system.Guard))
	return s
}

func newGeneration(guard config.Guard) *generation {
	return &generation{Guard: guard, nodes: slices.Sorted(maps.Keys(guard.Config.Nodes)), menus: newMenuCache()}
}

func (s *Server) settings() *config.Serve { return &s.current.Load().Config.Serve }

// join returns the current generation, whose fleet stays open until users.Done is called.
func (s *Server) join() *generation {
	s.mu.RLock()
	defer s.mu.RUnlock()
	g := s.current.Load()
	g.users.Add(1)
	return g
}

// Reload puts what load returns in force, wholly or not at all. Calls in progress go on as they began.
func (s *Server) Reload(load func() (*config.Config, error)) error {
	if err := s.reload(load); err != nil {
		s.metrics.reloads.WithLabelValues("failed").Inc()
		s.options.Log.Error("reload failed; the old config stays in force", "error", err)
		return err
	}
	s.metrics.reloads.WithLabelValues("done").Inc()
	s.options.Log.Info("reloaded")
	s.addTool(s.stdio) // which tells its client that the list has changed
	return nil
}

func (s *Server) reload(load func() (*config.Config, error)) error {
	c, err := load()
	if err != nil {
		return err
	}
	if old := s.settings(); old.Listen != c.Serve.Listen || old.Socket != c.Serve.Socket || (old.TLS == nil) != (c.Serve.TLS == nil) {
		return errors.New("where or how the server listens has changed, which takes a restart")
	}
	guard, err := s.system.NewGuard(c)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.draining.Err() != nil {
		return errors.Join(errDraining, guard.Fleet.Close())
	}
	old := s.current.Swap(newGeneration(guard))
	s.retired.Go(func() {
		stop := context.AfterFunc(s.closed, func() { s.closeFleet(old) })
		old.users.Wait()
		stop()
		s.closeFleet(old)
	})
	return nil
}

func (s *Server) closeFleet(g *generation) {
	if err := g.Fleet.Close(); err != nil {
		s.options.Log.Warn("disconnecting from the nodes", "error", err)
	}
}

// shutDown refuses new calls, gives those in progress their time, and cancels the rest.
func (s *Server) shutDown(drain time.Duration) {
	s.limits.drain() // before /healthz says so
	s.drain()
	s.options.Log.Info("draining", "calls", s.limits.running(), "for", drain.Round(time.Millisecond))
	if left := await(s.closed, drain, s.limits.running); left > 0 {
		s.options.Log.Warn("cancelling what is still running", "calls", left)
	}
	s.Close()
}

// await returns what is left, once that is nothing or the time is up.
func await(ctx context.Context, limit time.Duration, left func() int) int {
	for end := time.Now().Add(limit); left() > 0 && ctx.Err() == nil && time.Now().Before(end); {
		time.Sleep(awaitPause)
	}
	return left()
}

// Close cancels the calls in progress at once, and waits for their outcomes to be recorded.
func (s *Server) Close() {
	s.mu.Lock()
	s.drain()
	s.close()
	s.mu.Unlock()
	s.closeFleet(s.current.Load())
	s.retired.Wait()
}
