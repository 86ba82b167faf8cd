package server

import (
	"context"
	"io"
	"net/http"
	"sync"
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

// healthPause is how long a ping of the store may take, and how long its answer is kept, so that
// strangers cannot load the store.
const healthPause = time.Second

type health struct {
	mu      sync.Mutex
	checked time.Time
	err     error
}

// serveHealth says whether this replica should get requests. A node that is down does not count,
// since another replica would do no better.
func (g *gateway) serveHealth(w http.ResponseWriter, _ *http.Request) {
	switch {
	case g.draining.Err() != nil:
		http.Error(w, "draining", http.StatusServiceUnavailable)
	case g.pingStore() != nil:
		http.Error(w, storeDown, http.StatusServiceUnavailable)
	default:
		_, _ = io.WriteString(w, "ok\n") // a client that has gone needs no answer
	}
}

func (g *gateway) pingStore() error {
	h := &g.health
	h.mu.Lock()
	defer h.mu.Unlock()
	if g.system.DB != nil && time.Since(h.checked) >= healthPause {
		ctx, cancel := context.WithTimeout(context.Background(), healthPause)
		defer cancel()
		if h.err = g.system.DB.PingContext(ctx); h.err != nil {
			g.options.Log.Error(storeDown, "error", h.err)
		}
		h.checked = time.Now()
	}
	return h.err
}
