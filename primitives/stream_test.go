package primitives_test

import (
	"crypto/sha256"
	"fmt"
	"hash/crc32"
	"io"
	"runtime"
	"runtime/metrics"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/probe/program"
	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/primitives"
)

// It measures the whole process, so it does not run in parallel.
func TestGibibyteOfOutputPassesInLittleMemory(t *testing.T) {
	if testing.Short() {
		t.Skip("slow, and -short is set")
	}
	const size = 1 << 30
	d := onDocker(t, realtest.Local(t))
	c := d.run("")
	got, want := crc32.NewIEEE(), crc32.NewIEEE()
	heap, peak := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}, uint64(0)
	runtime.GC()
	res, err := d.client().Exec(t.Context(), c.Name, "emit", primitives.Args{"n": size}, primitives.Stdout(writerFunc(func(p []byte) (int, error) {
		metrics.Read(heap)
		peak = max(peak, heap[0].Value.Uint64())
		return got.Write(p)
	})))
	require.NoError(t, err)
	_, err = io.Copy(want, program.Pattern(size))
	require.NoError(t, err)
	assert.Equal(t, want.Sum32(), got.Sum32())
	assert.EqualValues(t, size, int64(len(res.Stdout))+res.StdoutGap.Dropped)
	assert.Less(t, peak, uint64(64<<20))
	t.Logf("the heap, garbage included, peaked at %.1f MiB", float64(peak)/(1<<20))
}

// Docker drops what is unread two seconds after a command ends. The sizes put that end before, in and
// after each of the buffers on the way.
func TestStalledReaderGetsEveryByte(t *testing.T) {
	slow(t)
	d := onDocker(t, realtest.Local(t))
	client, c := d.client(), d.run("")
	var readers sync.WaitGroup
	for _, size := range []int64{100_000, 1_400_000, 2_500_000, 3_200_000, 4_000_000, 6_000_000, 40_000_000} {
		readers.Go(func() {
			got, want := sha256.New(), sha256.New()
			stall := sync.OnceFunc(func() { time.Sleep(7 * time.Second) })
			res, err := client.Exec(t.Context(), c.Name, "emit", primitives.Args{"n": size}, primitives.Stdout(writerFunc(func(p []byte) (int, error) {
				stall()
				return got.Write(p)
			})))
			if err != nil { // a starved machine may lose output, but must say so
				assert.ErrorContains(t, err, "read too slowly", size)
				assert.Equal(t, primitives.Unknown, res.Outcome, size)
				t.Logf("%d bytes: %v", size, err)
				return
			}
			_, _ = io.Copy(want, program.Pattern(size))
			assert.Equal(t, fmt.Sprintf("%x", want.Sum(nil)), fmt.Sprintf("%x", got.Sum(nil)), "%d bytes", size)
		})
	}
	readers.Wait()
}
