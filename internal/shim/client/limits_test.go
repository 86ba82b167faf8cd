package shim_test

import (
	"context"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	shim "github.com/capdock/capdock/internal/shim/client"
	"github.com/capdock/capdock/internal/shim/server"
	"github.com/capdock/capdock/internal/shim/wire"
	"github.com/capdock/capdock/internal/testing/alone"
)

func TestACallDoesNotWaitForEverForAPlace(t *testing.T) {
	alone.InBubble(t, func(t *testing.T) {
		var started atomic.Int32
		s := inMemory(t, func(ctx context.Context, _ *server.Process) (int, error) {
			started.Add(1)
			<-ctx.Done()
			return 0, nil
		})
		ctx, cancel := context.WithCancel(t.Context())
		var holders sync.WaitGroup
		for range wire.MaxCalls / 2 {
			holders.Go(func() { _, _ = s.Run(ctx, shim.Command{Argv: []string{"hold"}}) })
		}
		synctest.Wait()

		quick := shim.Command{Argv: []string{"quick"}, Timeout: 200 * time.Millisecond}
		_, err := s.Run(t.Context(), quick)
		assert.ErrorIs(t, err, shim.ErrNotDone)
		assert.ErrorContains(t, err, "128 calls in progress, and none ended in 200ms")
		_, err = s.Stat(t.Context(), anyRoot, "f")
		assert.ErrorContains(t, err, "128 calls in progress")
		assert.EqualValues(t, wire.MaxCalls/2, started.Load())

		cancel()
		holders.Wait()
		_, err = s.Run(t.Context(), quick)
		require.NoError(t, err)
		assert.EqualValues(t, wire.MaxCalls/2+1, started.Load())
	})
}

func TestAShimThatIsNeverReadyIsGivenUp(t *testing.T) {
	alone.InBubble(t, func(t *testing.T) {
		s := liar(t, func(io.Writer) { <-t.Context().Done() })
		_, runErr := s.Run(t.Context(), shim.Command{Argv: []string{"x"}})
		_, applyErr := s.Apply(t.Context(), anyRoot, []wire.Change{write("f", "")})
		for _, err := range []error{runErr, applyErr} {
			assert.ErrorIs(t, err, shim.ErrNotDone)
			assert.ErrorContains(t, err, "did not take the request")
		}
	})
}

func TestAPatternIsBoundedWithItsRepeatsWrittenOut(t *testing.T) {
	w := memoryWorld(t)
	w.seed(map[string]string{"f": "text"})
	for pattern, want := range map[string]error{
		strings.Repeat("(?:.?){1000}", 100): wire.TooLarge,
		strings.Repeat("(.{30}){30}", 6):    wire.TooLarge,
		strings.Repeat("a", 4096):           nil,
		`^.{1000,}$|[0-9a-f]{64}`:           nil,
	} {
		_, err := w.Grep(w.ctx, w.root, ".", shim.Search{Pattern: pattern}, shim.Filter{})
		assert.ErrorIs(t, err, want, pattern)
	}
}
