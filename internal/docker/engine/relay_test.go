package engine

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

// stalled counts what it is given, after a first write that takes a minute.
type stalled struct {
	once    sync.Once
	written int
}

func (s *stalled) Write(p []byte) (int, error) {
	s.once.Do(func() { time.Sleep(time.Minute) })
	s.written += len(p)
	return len(p), nil
}

func TestRelayHoldsBackOnlyAProcessThatStillRuns(t *testing.T) {
	const piece = 32 << 10
	for name, c := range map[string]struct {
		running    bool
		size, peak int
		err        error
	}{
		"running":                         {true, 2 * relayUtmost, relayUsual, nil},
		"ended":                           {false, relayUtmost / 2, relayUtmost / 2, nil},
		"ended, with more than can queue": {false, 2 * relayUtmost, relayUtmost, errOutputLost},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancelCause(t.Context())
			defer cancel(nil)
			r, reader, peak := newRelay(ctx), new(stalled), 0
			r.running = func(context.Context) bool { return c.running }
			err := r.run(cancel, func() (err error) {
				for sent := 0; sent < c.size && err == nil; sent += piece {
					_, err = r.to(reader).Write(make([]byte, piece))
					peak = max(peak, int(r.queued.Load()))
				}
				return err
			})
			assert.Equal(t, []any{c.err, c.size, c.peak}, []any{err, reader.written, peak}, name)
		})
	}
}
