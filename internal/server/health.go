package server

import (
	"context"
	"io"
	"net/http"
	"sync"
	"time"
)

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
