package primitives_test

import (
	"bytes"
	"context"
	"io"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/shim/wire"
	"github.com/capdock/capdock/internal/testing/heaptest"
	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

// shimFlooder stands where the shim should. It fills every stream that the library opens: a command's
// with output, and a tunnel's with a request and data. sent counts the bytes that were taken.
func shimFlooder(sent *atomic.Int64) primitivestest.Script {
	output := wire.AppendFrame(nil, wire.Stdout, wire.Raw(bytes.Repeat([]byte{'x'}, wire.MaxChunk)))
	return func(_ context.Context, p primitivestest.Process) int {
		_, _ = io.WriteString(p.Stdout, wire.Greeting)
		mux, err := wire.ShimMux(struct {
			io.ReadCloser
			io.Writer
		}{io.NopCloser(p.Stdin), p.Stdout})
		if err != nil {
			return 1
		}
		var streams sync.WaitGroup
		for stream, err := mux.AcceptStream(); err == nil; stream, err = mux.AcceptStream() {
			streams.Go(func() {
				frames := wire.NewFramer(stream, wire.MaxRequest)
				tag, _, _ := frames.Receive()
				err := frames.Send(wire.Ready, nil)
				if tag == wire.Accept {
					_, err = io.WriteString(stream, "CONNECT registry.example.com:443 HTTP/1.1\r\n\r\n")
				}
				for ; err == nil; sent.Add(int64(len(output))) {
					_, err = stream.Write(output)
				}
			})
		}
		mux.Wait()
		streams.Wait()
		return 0
	}
}

// The worst that a shim can do is to fill every window while nothing drains: here the caller's
// writers and the resolver all stall. The figure includes the buffers of the flooder and its engine.
func TestShimThatFloodsCostsBoundedMemory(t *testing.T) {
	shimSlow(t)
	for _, c := range []struct{ calls, most int }{{1, 96 << 20}, {2 * wire.MaxCalls, 384 << 20}} {
		ctx, cancel := context.WithCancel(t.Context())
		kit := shimInMemory(t, func(c *primitivestest.Config) {
			c.NoShim = true
			c.Fleet = func(c *primitives.Config) {
				c.Shim = realtest.Shim(t)
				c.Egress.Resolve = func(context.Context, string) ([]netip.Addr, error) { <-ctx.Done(); return nil, ctx.Err() }
			}
		})
		var sent atomic.Int64
		kit.Node(shimNode).Handle(nil, shimFlooder(&sent))
		client := shimClient(kit, capability.Spec{})

		var calls sync.WaitGroup
		before := heaptest.Live()
		held := heaptest.Held(func() *primitives.Client {
			for range c.calls {
				calls.Go(func() {
					out, _ := client.Exec(ctx, shimBox, "fetch", nil, primitives.Stdout(shimOnWrite(func() { <-ctx.Done() })))
					assert.False(t, out.Outcome.OK())
				})
			}
			for last := int64(0); last == 0 || sent.Load() != last; time.Sleep(time.Second) {
				last = sent.Load()
			}
			return client
		})
		t.Logf("%d calls: %d MiB taken from the shim, %d MiB held", c.calls, sent.Load()>>20, held>>20)
		assert.Less(t, held, c.most)

		kit.Node(shimNode).Exit(shimBox, 0)
		cancel()
		calls.Wait()
		// A shim that floods and dies, again and again, must not make its sessions pile up.
		assert.EventuallyWithT(t, func(t *assert.CollectT) {
			assert.Less(t, heaptest.Live()-before, 16<<20)
		}, 5*time.Second, 100*time.Millisecond, "%d calls", c.calls)
	}
}
