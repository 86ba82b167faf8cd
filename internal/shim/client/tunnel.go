package shim

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/capdock/capdock/internal/shim/wire"
)

// maxTunnelsPerCommand is above what package managers open at once, and leaves room for its
// holder's other commands. Further connections wait in the container.
const maxTunnelsPerCommand = wire.MaxTunnels / 4

// serveEgress fetches the connections to the command's proxy port. The library asks for each one,
// so the shim has no say in how many there are. They carry the values of the caller's context.
func (r *run) serveEgress(caller, running context.Context) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(caller))
	defer cancel()
	defer context.AfterFunc(running, cancel)()
	var handlers sync.WaitGroup
	defer handlers.Wait()

	slots := make(chan struct{}, maxTunnelsPerCommand)
	for {
		select {
		case slots <- struct{}{}:
		case <-ctx.Done():
			return
		}
		c, err := r.session.start(ctx, r.session.tunnels, 0, wire.Accept, &wire.Tunnel{Stream: r.stream.StreamID()})
		if err != nil {
			return
		}
		if c.expect(wire.Ready, nil) != nil {
			c.close()
			return
		}
		handlers.Go(func() {
			defer func() { c.close(); <-slots }()
			r.cmd.Egress(ctx, tunnel{c.stream, c})
		})
	}
}

// A tunnel is a stream that closes as a net.Conn does. Yamux's own Close only ends the writing.
type tunnel struct {
	*yamux.Stream
	call *call
}

func (t tunnel) CloseWrite() error { return t.Stream.Close() }

func (t tunnel) Close() error {
	t.call.abort(net.ErrClosed)
	return t.CloseWrite()
}

func (t tunnel) Read(p []byte) (int, error) {
	if t.call.abortCause() != nil {
		return 0, net.ErrClosed
	}
	return t.Stream.Read(p)
}

func (t tunnel) Write(p []byte) (int, error) {
	if t.call.abortCause() != nil {
		return 0, net.ErrClosed
	}
	return t.Stream.Write(p)
}

func (t tunnel) SetDeadline(at time.Time) error      { return t.set(t.Stream.SetDeadline, at) }
func (t tunnel) SetReadDeadline(at time.Time) error  { return t.set(t.Stream.SetReadDeadline, at) }
func (t tunnel) SetWriteDeadline(at time.Time) error { return t.set(t.Stream.SetWriteDeadline, at) }

// set leaves alone the deadline by which an abort wakes a blocked Read or Write.
func (t tunnel) set(deadline func(time.Time) error, at time.Time) error {
	t.call.mu.Lock()
	defer t.call.mu.Unlock()
	if t.call.aborted != nil || t.call.closed {
		return net.ErrClosed
	}
	return deadline(at)
}
