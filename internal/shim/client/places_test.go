package shim_test

import (
	"context"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	shim "github.com/capdock/capdock/internal/shim/client"
	"github.com/capdock/capdock/internal/shim/server"
	"github.com/capdock/capdock/internal/shim/wire"
	"github.com/capdock/capdock/internal/testing/alone"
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

func TestLargeWritesDoNotAllSitInTheShimsMemory(t *testing.T) {
	alone.InBubble(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		var arrived atomic.Int32
		s := liar(t, func(io.Writer) { arrived.Add(1); <-ctx.Done() })
		var calls sync.WaitGroup
		writes := func(holder shim.Holder, size int) int32 {
			for range 10 {
				calls.Go(func() { _, _ = s.For(holder).Apply(ctx, anyRoot, []wire.Change{write("f", strings.Repeat("x", size))}) })
			}
			synctest.Wait()
			return arrived.Swap(0)
		}
		assert.EqualValues(t, 2, writes(1, 1<<20))
		assert.EqualValues(t, 10, writes(1, 1<<10), "small ones do not wait for them")
		assert.EqualValues(t, 1, writes(2, 1<<20), "nor does another holder")
		cancel()
		calls.Wait()
	})
}
