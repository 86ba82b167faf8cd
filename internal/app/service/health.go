package service

import (
	"context"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// healthPause is how long a check of the store may take, and how long an answer is kept, so that
// strangers cannot load the store or the disk.
const healthPause = time.Second

type health struct {
	stale atomic.Bool // an audit record has failed, so the last answer must not be reused

	mu      sync.Mutex
	checked time.Time
	fault   string
}

// serveHealth says whether this replica should get requests. A node that is down does not count,
// since another replica would do no better.
func (s *Service) serveHealth(w http.ResponseWriter, _ *http.Request) {
	if s.draining.Err() != nil {
		http.Error(w, "draining", http.StatusServiceUnavailable)
	} else if fault := s.fault(); fault != "" {
		http.Error(w, fault, http.StatusServiceUnavailable)
	} else {
		_, _ = io.WriteString(w, "ok\n") // a client that has gone needs no answer
	}
}

// fault says what keeps every call from being made, in words that anyone may see.
func (s *Service) fault() string {
	h := &s.health
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.stale.Swap(false) && time.Since(h.checked) < healthPause {
		return h.fault
	}
	h.fault = ""
	ctx, cancel := context.WithTimeout(context.Background(), healthPause)
	defer cancel()
	if err := s.system.CheckStore(ctx); err != nil {
		h.fault = storeDown
		s.options.Log.Error(storeDown, "error", err)
	}
	current := s.Current()
	if err := current.CheckAudit(ctx); err != nil {
		h.fault = auditDown
		s.logFault(auditDown, "path", current.Config.Audit, "error", err)
	}
	h.checked = time.Now()
	return h.fault
}
