package mcpserver

import (
	"context"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// maxScrapes bounds the one costly thing that needs no token.
const maxScrapes = 4

// metrics have labels only from lists in the code. No name that a caller or a catalog chose is one.
type metrics struct {
	calls, denials, refused, reloads *prometheus.CounterVec

	seconds *prometheus.HistogramVec
	waiting prometheus.Gauge
	menus   prometheus.Counter
	handler http.Handler
}

func newMetrics(limits *limiter) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "capdock_calls_running", Help: "Calls in progress, in the background too."},
		func() float64 { return float64(limits.running()) })
	return &metrics{
		calls:   counter("capdock_calls_total", "Tool calls, by what became of them.", "call", "status"),
		denials: counter("capdock_denials_total", "Denied tool calls, by the denial's code.", "code"),
		refused: counter("capdock_requests_refused_total", "Requests that were turned away before any tool.", "reason"),
		reloads: counter("capdock_reloads_total", "Reloads of the config file.", "result"),
		seconds: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "capdock_call_seconds", Help: "The time until a tool call was answered.", Buckets: prometheus.ExponentialBuckets(0.001, 4, 10),
		}, []string{"call"}),
		waiting: with.NewGauge(prometheus.GaugeOpts{Name: "capdock_approvals_waiting", Help: "Requests that are waiting for an approval."}),
		menus:   with.NewCounter(prometheus.CounterOpts{Name: "capdock_tool_lists_built_total", Help: "Tool lists that were not in the cache."}),
		handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}),
	}
}

// healthPause is how long a ping of the store may take, and how long an answer is kept, so that
// strangers cannot load the store or the disk.
const healthPause = time.Second

type health struct {
	doubted atomic.Bool // a record was lost since the last check

	mu      sync.Mutex
	checked time.Time
	fault   string
}

// serveHealth says whether this replica should get requests. A node that is down does not count,
// since another replica would do no better.
func (s *Server) serveHealth(w http.ResponseWriter, _ *http.Request) {
	if s.draining.Err() != nil {
		http.Error(w, "draining", http.StatusServiceUnavailable)
	} else if fault := s.fault(); fault != "" {
		http.Error(w, fault, http.StatusServiceUnavailable)
	} else {
		_, _ = io.WriteString(w, "ok\n") // a client that has gone needs no answer
	}
}

// fault says what keeps every call from being made, in words that anyone may see.
func (s *Server) fault() string {
	h := &s.health
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.doubted.Swap(false) && time.Since(h.checked) < healthPause {
		return h.fault
	}
	h.fault = ""
	ctx, cancel := context.WithTimeout(context.Background(), healthPause)
	defer cancel()
	if db := s.system.DB; db != nil {
		if err := db.PingContext(ctx); err != nil {
			h.fault = storeDown
			s.options.Log.Error(storeDown, "error", err)
		}
	}
	g := s.current.Load()
	if err := g.CheckAudit(ctx); err != nil {
		h.fault = auditDown
		s.logFault(auditDown, "path", g.Config.Audit, "error", err)
	}
	h.checked = time.Now()
	return h.fault
}
