// Package server is the shim's side of the protocol, over any processes and any file system.
package server

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/capdock/capdock/internal/shim/files"
	"github.com/capdock/capdock/internal/shim/wire"
)

// idleAfter is how long a session must go without a call before System.Idle is called.
const idleAfter = 2 * time.Second

// A System is what a shim acts on.
type System struct {
	Processes Processes
	FS        files.FS
	// Admit, if set, waits until there is room for a command. Its error is a refusal.
	Admit func(ctx context.Context, p *Process) (leave func(), err error)
	// Drop, if set, kills what a command has left running. Its error wraps [wire.ErrDoubt].
	Drop func(stayer int64) error
	// Idle, if set, is called each time the session falls quiet.
	Idle func()
}

// Processes runs commands.
type Processes interface {
	// Run runs p until it ends or ctx does, and returns after the last of its output. If ctx ended
	// it, the End is Cancelled. An error is a refusal, unless it wraps [wire.ErrDoubt].
	Run(ctx context.Context, p *Process) (wire.Exit, error)
	// Listen opens a port on the container's loopback.
	Listen() (net.Listener, error)
}

// A Process is a command with its streams.
type Process struct {
	wire.Command
	// Input is nil if there is none. Only io.EOF is its end; after any other error the command
	// must not be led to think that it has read everything.
	Input          io.Reader
	Stdout, Stderr io.Writer
	// Proxy is the listener that the proxy variables name, or nil.
	Proxy net.Listener
}

type server struct {
	System
	proxies sync.Map // a command's stream ID → its *proxy
}

// Serve answers the library on conn until that ends or goes silent. Then it ends the commands that
// are running, and returns why it stopped, or nil for a plain end of input.
func Serve(conn io.ReadWriteCloser, system System) error {
	defer conn.Close()
	if _, err := io.WriteString(conn, wire.Greeting); err != nil {
		return err
	}
	mux, err := wire.ShimMux(conn)
	if err != nil {
		return err
	}
	s := &server{System: system}

	var calls sync.WaitGroup
	var active atomic.Int32
	idle := time.AfterFunc(idleAfter, func() {
		if s.Idle != nil && active.Load() == 0 {
			s.Idle()
		}
	})
	for !mux.IsClosed() {
		stream, err := mux.AcceptStream()
		if err != nil {
			mux.Fail(err)
			break
		}
		active.Add(1)
		calls.Go(func() {
			s.handle(stream)
			active.Add(-1)
			idle.Reset(idleAfter)
		})
	}
	mux.Wait()
	calls.Wait()
	idle.Stop()
	if cause := mux.Cause(); !errors.Is(cause, io.EOF) {
		return cause
	}
	return nil
}

func (s *server) handle(stream *yamux.Stream) {
	defer stream.Close()
	c := newCall(stream)
	defer c.cancel()
	tag, request, err := c.Receive()
	if err != nil {
		return
	}
	c.Detach()
	if tag == wire.Accept {
		s.tunnel(c, request)
		return
	}
	if tag == wire.Put {
		s.put(c, request)
		return
	}

	var listening sync.WaitGroup
	listening.Go(c.listen)
	var result wire.Message
	switch tag {
	case wire.Run:
		result, err = s.run(c, request)
	case wire.Drop:
		err = s.drop(c, request)
	case wire.Fetch:
		err = s.fetch(c, request)
	case wire.Apply:
		result, err = s.apply(c, request)
	case wire.Rearrange:
		result, err = s.rearrange(c, request)
	default:
		result, err = s.query(c, tag, request)
	}
	c.finish(result, err)
	c.cancel()
	_ = stream.Close()
	listening.Wait()
}

func (s *server) query(c *call, tag wire.Tag, request []byte) (wire.Message, error) {
	q := new(wire.Query)
	if err := wire.Decode(request, q); err != nil {
		return nil, err
	}
	switch tag {
	case wire.Stat:
		return files.Stat(c.ctx, s.FS, q)
	case wire.Read:
		return files.Read(c.ctx, s.FS, q, fileData{c}, c.queue)
	case wire.Find:
		return nil, files.Find(c.ctx, s.FS, q, c.queue, c.consent(q))
	case wire.Census:
		return nil, files.Census(c.ctx, s.FS, q, c.queue)
	case wire.ListTree:
		return nil, files.ListTree(c.ctx, s.FS, q, c.queue)
	case wire.Grep:
		return nil, files.Grep(c.ctx, s.FS, q, c.queue, c.consent(q))
	}
	return nil, wire.Refuse(wire.Invalid, "", "unknown request %d", tag)
}

func (s *server) apply(c *call, request []byte) (wire.Message, error) {
	batch := new(wire.Batch)
	if err := wire.Decode(request, batch); err != nil {
		return nil, err
	}
	if err := c.awaitGo(); err != nil {
		return nil, err
	}
	left, changed, err := files.Apply(c.ctx, s.FS, batch)
	for i := range left {
		c.queue(wire.Found, &left[i])
	}
	return &wire.Applied{Changed: changed}, err
}
