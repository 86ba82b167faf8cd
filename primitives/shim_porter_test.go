package primitives_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/realengine"
	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/primitives"
)

// An outage begins once the daemon has acted on the creation of a porter, the container through
// which the shim's volume is filled.
type outage struct {
	loseReply   bool
	began, over atomic.Bool
}

type outageConn struct {
	net.Conn
	*outage
	creating atomic.Bool
}

func (c *outageConn) Write(p []byte) (int, error) {
	if c.began.Load() && !c.over.Load() {
		return 0, io.ErrClosedPipe
	}
	if bytes.Contains(p, []byte("/containers/create?name=capdock-shim-")) {
		c.creating.Store(true)
	}
	return c.Conn.Write(p)
}

func (c *outageConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.creating.Load() && !c.began.Swap(true) && c.loseReply {
		return 0, io.ErrClosedPipe
	}
	return n, err
}

func TestShimPorterThatAnOutageStrandsIsRemovedLater(t *testing.T) {
	shimSlow(t)
	t.Parallel()
	for name, tc := range map[string]struct {
		loseReply bool
		later     func(*shimRig)
	}{
		"by the next create, though its ID never arrived": {true, func(r *shimRig) { r.from("sandbox") }},
		"when the fleet closes":                           {false, func(r *shimRig) { require.NoError(r.t, r.kit.Fleet.Close()) }},
	} {
		t.Run(name, func(t *testing.T) {
			docker, o := realtest.Private(t), &outage{loseReply: tc.loseReply}
			r := newShimRig(t, docker.Engine, func(c *primitives.Config) {
				c.Nodes[shimNode] = primitives.Node{Dial: func(ctx context.Context, network, addr string) (net.Conn, error) {
					conn, err := docker.Dial(ctx, network, addr)
					return &outageConn{Conn: conn, outage: o}, err
				}}
			})
			porters := func() (found []realengine.Container) {
				docker.Must(t, "GET", `/containers/json?all=1&filters={"name":["capdock-shim-"]}`, "", &found)
				return found
			}
			_, err := r.Create(t.Context(), "shim-first", "sandbox", nil)
			require.Error(t, err)
			require.Len(t, porters(), 1)

			o.over.Store(true)
			tc.later(r)
			assert.Empty(t, porters())
		})
	}
}
