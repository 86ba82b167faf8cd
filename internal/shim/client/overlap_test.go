package shim_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/capdock/capdock/internal/shim/wire"
)

func TestEditsThroughRootsThatOverlapLoseNothing(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		const edits = 50
		w.seed(map[string]string{"sub/f": strings.Repeat(" ", 1<<16) + "end"})
		inner := w.root
		inner.Path += "/sub"
		var writers sync.WaitGroup
		for name, root := range map[string]wire.Root{"sub/f": w.root, "f": inner} {
			s := w.another()
			writers.Go(func() {
				for i := range edits {
					_, err := s.Apply(w.ctx, root, []wire.Change{{Op: wire.Edit, Path: name, Old: []byte("end"), New: []byte(fmt.Sprint(i, ",end"))}})
					assert.NoError(t, err)
				}
			})
		}
		writers.Wait()
		assert.Equal(t, 2*edits, strings.Count(w.snapshot()["sub/f"].Data, ","))
	})
}
