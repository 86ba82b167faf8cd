// Package memshim is a shim with no container: the real protocol server and file logic, over a
// function for commands and a file tree in memory. It runs on any system.
package memshim

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync"

	"github.com/capdock/capdock/internal/shim/server"
	"github.com/capdock/capdock/internal/shim/wire"
)

// A Handler plays a command, and returns its exit code. It must return soon after ctx ends, which
// stands for the command being killed. An error is a failure to start, so it must come before any
// output.
type Handler func(ctx context.Context, p *Process) (code int, err error)

// A Process is what a Handler is given.
type Process struct {
	Argv           []string
	Env            []string // only what the call added
	Dir            string
	Detach         bool // the handler still returns; it may leave a goroutine of its own behind
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	proxy          *listener
}

// DialProxy connects to the port that http_proxy names. It fails if the command has no egress.
func (p *Process) DialProxy() (net.Conn, error) {
	if p.proxy == nil {
		return nil, errors.New("the command has no egress")
	}
	return p.proxy.dial()
}

// Serve is the shim on conn, until conn ends. It returns when its handlers have.
func Serve(conn io.ReadWriteCloser, fsys *FS, handler Handler) error {
	return server.Serve(conn, server.System{Processes: processes{handler}, FS: fsys})
}

// Start runs [Serve] in a goroutine, and returns the library's end of the connection. Closing that
// waits for the shim to end.
func Start(fsys *FS, handler Handler) io.ReadWriteCloser {
	near, far := net.Pipe()
	conn := &attached{Conn: near}
	conn.serving.Go(func() { _ = Serve(far, fsys, handler) }) // the library sees the same failure
	return conn
}

type attached struct {
	net.Conn
	serving sync.WaitGroup
}

func (a *attached) Close() error {
	defer a.serving.Wait()
	return a.Conn.Close()
}

type processes struct{ handler Handler }

func (ps processes) Run(ctx context.Context, p *server.Process) (wire.Exit, error) {
	process := &Process{Argv: p.Argv, Env: p.Env, Dir: p.Dir, Detach: p.Detach, Stdin: p.Input, Stdout: p.Stdout, Stderr: p.Stderr}
	process.proxy, _ = p.Proxy.(*listener)
	if p.Input == nil {
		process.Stdin = strings.NewReader("")
	}
	const sigterm, codeMask = 15, 0xff
	switch code, err := ps.handler(ctx, process); {
	case ctx.Err() != nil:
		return wire.Exit{End: wire.Cancelled, Code: -1, Signal: sigterm}, nil //nolint:nilerr // being killed is an Exit
	case err != nil:
		return wire.Exit{}, wire.Refuse(wire.CannotStart, p.Argv[0], "%v", err)
	default:
		return wire.Exit{End: wire.Exited, Code: code & codeMask}, nil
	}
}

func (processes) Listen() (net.Listener, error) {
	l := &listener{conns: make(chan net.Conn)}
	l.open, l.close = context.WithCancel(context.Background())
	return l, nil
}

type listener struct {
	conns chan net.Conn
	open  context.Context
	close context.CancelFunc
}

func (l *listener) dial() (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case l.conns <- far:
		return near, nil
	case <-l.open.Done():
		return nil, net.ErrClosed
	}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.open.Done():
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.close()
	return nil
}

// Addr names a port that cannot be dialled, since only DialProxy leads here.
func (l *listener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }
