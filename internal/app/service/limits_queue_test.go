package service

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/app/config"
)

func TestWaitingCallsGetTheirSlotsInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l limiter
		limits := &config.Serve{Rate: 1000, Burst: 1000, MaxOperations: 8}
		var running []func()
		for range 4 { // one group's half
			release, err := l.queue(t.Context(), "job", limits, true)
			require.NoError(t, err)
			running = append(running, release)
		}
		_, err := l.queue(t.Context(), "job", limits, true)
		require.ErrorIs(t, err, errBusy)

		admitted := make(chan int, 10)
		for i := range cap(admitted) {
			go func() {
				if release, err := l.queue(t.Context(), "job", limits, true); assert.NoError(t, err) {
					admitted <- i
					time.Sleep(50 * time.Millisecond)
					release()
				}
			}()
			time.Sleep(7 * time.Millisecond)
		}
		running[0]()
		for want := range cap(admitted) {
			assert.Equal(t, want, <-admitted)
		}
		time.Sleep(time.Second)
	})
}
