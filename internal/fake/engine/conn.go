package fakeengine

import (
	"bytes"
	"context"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

// pipeCapacity is about a socket's buffer. A writer waits beyond it, so a stalled reader costs no
// more memory than that.
const pipeCapacity = 256 << 10

// A pipe is one direction of a connection. net.Pipe has neither a buffer nor a half-close.
type pipe struct {
	mu             sync.Mutex
	changed        sync.Cond
	buf            bytes.Buffer
	reader, writer pipeEnd
}

type pipeEnd struct {
	closed   bool
	deadline time.Time
	alarm    *time.Timer
}

func (end *pipeEnd) late() bool { return !end.deadline.IsZero() && !time.Now().Before(end.deadline) }

func newPipe() *pipe {
	p := new(pipe)
	p.changed.L = &p.mu
	return p
}

func (p *pipe) read(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for ; ; p.changed.Wait() {
		switch {
		case p.reader.closed:
			return 0, net.ErrClosed
		case p.reader.late():
			return 0, os.ErrDeadlineExceeded
		case p.buf.Len() > 0:
			p.changed.Broadcast()
			return p.buf.Read(b)
		case p.writer.closed:
			return 0, io.EOF
		}
	}
}

func (p *pipe) write(b []byte) (n int, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for ; ; p.changed.Wait() {
		switch {
		case p.writer.closed:
			return n, net.ErrClosed
		case p.reader.closed:
			return n, io.ErrClosedPipe
		case p.writer.late():
			return n, os.ErrDeadlineExceeded
		}
		if room := min(len(b)-n, pipeCapacity-p.buf.Len()); room > 0 {
			p.buf.Write(b[n : n+room])
			n += room
			p.changed.Broadcast()
		}
		if n == len(b) {
			return n, nil
		}
	}
}

func (p *pipe) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	p.changed.Broadcast()
}

func (p *pipe) setDeadline(end *pipeEnd, t time.Time) error {
	p.update(func() {
		if end.alarm != nil {
			end.alarm.Stop()
		}
		if end.deadline = t; !t.IsZero() {
			end.alarm = time.AfterFunc(time.Until(t), func() { p.update(func() {}) })
		}
	})
	return nil
}

// A conn is one end of a connection.
type conn struct {
	in, out *pipe
	open    context.Context // ends when either end is closed
	hangUp  context.CancelFunc
}

func connect() (client, server *conn) {
	up, down := newPipe(), newPipe()
	open, hangUp := context.WithCancel(context.Background())
	return &conn{down, up, open, hangUp}, &conn{up, down, open, hangUp}
}

func (c *conn) Read(b []byte) (int, error)  { return c.in.read(b) }
func (c *conn) Write(b []byte) (int, error) { return c.out.write(b) }

func (c *conn) CloseWrite() error {
	c.out.update(func() { c.out.writer.closed = true })
	return nil
}

func (c *conn) Close() error {
	c.in.update(func() { c.in.reader.closed = true })
	defer c.hangUp()
	return c.CloseWrite()
}

func (c *conn) SetReadDeadline(t time.Time) error  { return c.in.setDeadline(&c.in.reader, t) }
func (c *conn) SetWriteDeadline(t time.Time) error { return c.out.setDeadline(&c.out.writer, t) }

func (c *conn) SetDeadline(t time.Time) error {
	_ = c.SetReadDeadline(t) // cannot fail
	return c.SetWriteDeadline(t)
}

func (*conn) LocalAddr() net.Addr  { return address{} }
func (*conn) RemoteAddr() net.Addr { return address{} }

type address struct{}

func (address) Network() string { return "memory" }
func (address) String() string  { return "engine" }
