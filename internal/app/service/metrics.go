package service

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/capdock/capdock/internal/app/calls"
)

// maxScrapes bounds the scrapes in progress, which are costly and need no token.
const maxScrapes = 4

// metrics have labels only from lists in the code. No name that a caller or a catalog chose is one.
type metrics struct {
	calls, denials, refused, reloads *prometheus.CounterVec

	seconds *prometheus.HistogramVec
	waiting prometheus.Gauge
	with    promauto.Factory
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
		calls:   counter("capdock_calls_total", "Tool calls and requests to the gateway, by what became of them.", "call", "status"),
		denials: counter("capdock_denials_total", "Denied calls, by the denial's code.", "code"),
		refused: counter("capdock_requests_refused_total", "Requests that were turned away before any call.", "reason"),
		reloads: counter("capdock_reloads_total", "Reloads of the config file.", "result"),
		seconds: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "capdock_call_seconds", Help: "The time until a call was answered.", Buckets: prometheus.ExponentialBuckets(0.001, 4, 10),
		}, []string{"call"}),
		waiting: with.NewGauge(prometheus.GaugeOpts{Name: "capdock_approvals_waiting", Help: "Requests that are waiting for an approval."}),
		with:    with,
		handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}),
	}
}

// NewCounter adds a protocol's own counter to /metrics, and returns what adds one to it.
func (s *Service) NewCounter(name, help string) (increment func()) {
	return s.metrics.with.NewCounter(prometheus.CounterOpts{Name: name, Help: help}).Inc
}

// CountCall counts an answered call. Its name must come from the code, never from the caller.
func (s *Service) CountCall(name string, reply calls.Reply, took time.Duration) {
	s.metrics.calls.WithLabelValues(name, string(reply.Status)).Inc()
	s.metrics.seconds.WithLabelValues(name).Observe(took.Seconds())
	if reply.Status == calls.Denied {
		s.metrics.denials.WithLabelValues(reply.Error.Code).Inc()
	}
}

// CountRefusal counts a request that was refused without [Service.Refuse].
func (s *Service) CountRefusal(reason Reason) {
	s.metrics.refused.WithLabelValues(string(reason)).Inc()
}
