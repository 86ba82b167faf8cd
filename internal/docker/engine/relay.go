package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"
)

// Two seconds after a process exits, Docker drops whatever output has not been read, and ends the
// stream as if all were well. So a relay holds back a slow reader's process only while it is known
// to be running, and otherwise takes in what is left.
const (
	relayUsual  = 2 << 20  // bytes queued for a slow reader
	relayUtmost = 16 << 20 // more than all the buffers between the process and here hold
	relayChunks = 4096

	// relayPatience is how long output may be held back with no word that the process still runs.
	relayPatience = 250 * time.Millisecond

	// relayLoss is how long output may be held back in that way before some may have been dropped.
	relayLoss = 1500 * time.Millisecond
)

var errOutputLost = errors.New("the output was read too slowly, and Docker may have dropped its end")

// A relay is a bounded queue between the daemon's stream and the writers of its output.
type relay struct {
	ctx     context.Context
	running func(context.Context) bool

	chunks chan chunk
	queued atomic.Int64
	taken  chan struct{}

	// held is how long the stream has been held back since the process was last known to run.
	held    time.Duration
	doubted bool
}

type chunk struct {
	to   io.Writer
	data []byte
}

func newRelay(ctx context.Context) *relay {
	return &relay{ctx: ctx, chunks: make(chan chunk, relayChunks), taken: make(chan struct{}, 1)}
}

// run writes out, on the caller's goroutine, all that pump sends to the relay's writers.
func (r *relay) run(fail context.CancelCauseFunc, pump func() error) (err error) {
	go func() {
		defer close(r.chunks)
		if err = pump(); err == nil && r.held > relayLoss {
			err = errOutputLost
		}
	}()
	for c := range r.chunks {
		if r.ctx.Err() == nil {
			if _, err := c.to.Write(c.data); err != nil {
				fail(fmt.Errorf("writing the output: %w", err))
			}
		}
		r.queued.Add(-int64(len(c.data)))
		select {
		case r.taken <- struct{}{}:
		default:
		}
	}
	return err
}

func (r *relay) to(w io.Writer) io.Writer { return relayWriter{r, w} }

type relayWriter struct {
	relay *relay
	to    io.Writer
}

func (w relayWriter) Write(p []byte) (int, error) {
	if err := w.relay.awaitRoom(); err != nil {
		return 0, err
	}
	w.relay.queued.Add(int64(len(p)))
	w.relay.chunks <- chunk{w.to, bytes.Clone(p)}
	return len(p), nil
}

func (r *relay) awaitRoom() error {
	for r.full(relayUsual, relayChunks/4) {
		if r.held >= relayPatience && !r.confirmRunning() && !r.full(relayUtmost, relayChunks) {
			return nil
		}
		start := time.Now()
		select {
		case <-r.taken:
		case <-time.After(relayPatience):
		case <-r.ctx.Done():
			return context.Cause(r.ctx)
		}
		r.held += time.Since(start)
	}
	return nil
}

func (r *relay) full(size int64, chunks int) bool {
	return r.queued.Load() >= size || len(r.chunks) >= chunks
}

// confirmRunning asks the daemon. After a no, it asks again only once the queue is at its utmost.
func (r *relay) confirmRunning() bool {
	if r.doubted && !r.full(relayUtmost, relayChunks) {
		return false
	}
	asked := time.Now()
	ctx, cancel := context.WithTimeout(r.ctx, relayPatience)
	defer cancel()
	if r.doubted = !r.running(ctx); !r.doubted {
		r.held = 0
	}
	r.held += time.Since(asked)
	return !r.doubted
}
