package shim_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/capdock/capdock/internal/alone"
	"github.com/capdock/capdock/internal/shim"
	"github.com/capdock/capdock/internal/shim/server"
)

func TestEachHolderGetsHalfOfThePlacesThatAreLeft(t *testing.T) {
	alone.InBubble(t, func(t *testing.T) {
		var running [4]atomic.Int32
		s := inMemory(t, func(ctx context.Context, p *server.Process) (int, error) {
			running[p.Holder].Add(1)
			defer running[p.Holder].Add(-1)
			<-ctx.Done()
			return 0, nil
		})
		var calls sync.WaitGroup
		var cancels []context.CancelFunc
		for holder := range running {
			ctx, cancel := context.WithCancel(t.Context())
			cancels = append(cancels, cancel)
			for range 300 {
				calls.Go(func() { _, _ = s.For(shim.Holder(holder)).Run(ctx, shim.Command{Argv: []string{"hold"}}) })
			}
			synctest.Wait()
			assert.EqualValues(t, 128>>holder, running[holder].Load())
		}
		for _, cancel := range cancels[:3] {
			cancel()
		}
		synctest.Wait()
		assert.EqualValues(t, 128, running[3].Load(), "those that wait get the places that come free")
		cancels[3]()
		calls.Wait()
	})
}
