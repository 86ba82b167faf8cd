// Package soak_test runs many callers against real daemons and a real database that keep restarting,
// and holds what the library says to what really happened. To run it:
//
//	go test -race ./internal/e2e/soak -v -timeout 25m -soak.for 10m
package soak_test

import (
	"context"
	"flag"
	"math/rand/v2"
	"os"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/capdock/capdock/internal/testing/heaptest"
)

var (
	length = flag.Duration("soak.for", 0, "the least time for which the callers call; without it there is no soak")
	seed   = flag.Uint64("soak.seed", 1, "fixes the choices of each caller and the order of restarts, but not their timing")
)

const (
	callers = 64

	// roundLength is about how often the callers rest, so that the books can be checked and emptied.
	roundLength = time.Minute

	// patience bounds what must happen in bounded time, on a machine that may be very busy.
	patience = 90 * time.Second

	// The heap may grow by what idle connections hold, and by what the enforcers cache of each new
	// token. It may not grow with the number of calls.
	heapSlack    = 8 << 20
	heapPerToken = 6 << 10
)

func TestCallsStayTrueWhileDaemonsAndTheDatabaseRestart(t *testing.T) {
	if *length == 0 {
		t.Skip("a soak needs minutes and the whole machine; ask for one with -soak.for")
	}
	w := newWorld(t)
	goroutines, files, heap := goleak.IgnoreCurrent(), openFiles(t), heaptest.Live()
	defer func() { t.Logf("seed %d\n%s", *seed, &w.tally) }()

	for round, left := uint64(0), *length; left > 0; round++ {
		began := time.Now()
		w.round(round, min(left, roundLength))
		left -= time.Since(began)
		w.checkBooks()
		grown := heaptest.Live() - heap
		t.Logf("round %d took %v: heap %+d KiB after %d tokens, %d goroutines, %d open files",
			round+1, time.Since(began).Round(time.Second), grown>>10, w.minted.Load(), runtime.NumGoroutine(), openFiles(t))
		assert.Less(t, grown, heapSlack+heapPerToken*int(w.minted.Load()), "the heap grows")
		if t.Failed() {
			return
		}
	}
	assert.Empty(t, w.tally.scarce(), "too few of these for the soak to prove anything")

	w.checkStore()
	w.close()
	w.await("shims or commands outlive their fleets", func(c *assert.CollectT) { assert.Empty(c, w.guests(false)) })
	w.await("open files leak", func(c *assert.CollectT) { assert.LessOrEqual(c, openFiles(t), files) })
	// Each daemon has a goroutine that waits for it, and a restart replaces that.
	goleak.VerifyNone(t, goroutines, goleak.IgnoreAnyFunction("os/exec.(*Cmd).Wait"))
}

// round runs the callers while it restarts each daemon and the database at least once.
func (w *world) round(round uint64, length time.Duration) {
	random := func(stream uint64) *rand.Rand { return rand.New(rand.NewPCG(*seed, round<<32|stream)) }
	calling, rest := context.WithCancel(w.t.Context())
	var all sync.WaitGroup
	defer all.Wait()
	defer rest()
	for i := range uint64(callers) {
		c := &caller{world: w, Rand: random(i)}
		all.Go(func() {
			for calling.Err() == nil && !w.t.Failed() {
				c.play()
			}
		})
	}

	chaos := random(callers)
	for end := time.Now().Add(length); time.Now().Before(end) && !w.t.Failed(); {
		for _, victim := range chaos.Perm(len(w.nodes) + 1) {
			time.Sleep(upTo(chaos, min(length/4, 4*time.Second)))
			// Some outages are shorter than the revocation lease, and some longer.
			if outage := upTo(chaos, 1500*time.Millisecond); victim < len(w.nodes) {
				w.restartDaemon(w.nodes[victim], outage)
			} else {
				w.crashDatabase(outage)
			}
		}
	}
	// A slow machine gets longer to show that every kind of call works.
	for end := time.Now().Add(patience); length < roundLength && len(w.tally.scarce()) > 0 && time.Now().Before(end) && !w.t.Failed(); {
		time.Sleep(100 * time.Millisecond)
	}
}

func (w *world) restartDaemon(n *node, outage time.Duration) {
	if n.daemon == nil {
		return
	}
	n.up.Lock()
	defer n.up.Unlock()
	n.restarts.Add(1)
	began := time.Now()
	n.daemon.Stop(w.t)
	stopping := time.Since(began)
	time.Sleep(outage)
	n.daemon.Start(w.t)
	w.t.Logf("%s stopped in %.1f s, and was back after %.1f s", n.name, stopping.Seconds(), time.Since(began).Seconds())
	n.restarts.Add(1)
	w.tally.add("restarts", n.name)
}

func (w *world) crashDatabase(outage time.Duration) {
	w.cluster.Crash(w.t)
	time.Sleep(outage)
	w.cluster.Start(w.t)
	w.tally.add("restarts", "database")
}

func (w *world) await(fault string, check func(*assert.CollectT)) {
	w.t.Helper()
	assert.EventuallyWithT(w.t, check, patience, 100*time.Millisecond, fault)
}

func upTo(r *rand.Rand, d time.Duration) time.Duration { return time.Duration(r.Int64N(int64(d))) }

func openFiles(t *testing.T) int {
	files, err := os.ReadDir("/proc/self/fd")
	require.NoError(t, err)
	return len(files)
}
