package server

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/capdock/capdock/internal/shim/files"
	"github.com/capdock/capdock/internal/shim/wire"
)

// lingerWait is how long a tunnel's client has to close in turn. Closing on input that it is still
// sending would reset the connection, and could lose the answer.
const lingerWait = time.Second

func (s *server) run(c *call, request []byte) (wire.Message, error) {
	p := &Process{Stdout: output{c, wire.Stdout}, Stderr: output{c, wire.Stderr}}
	if err := wire.Decode(request, &p.Command); err != nil {
		return nil, err
	}
	if len(p.Argv) == 0 {
		return nil, wire.Invalid
	}
	if s.Admit != nil {
		leave, err := s.Admit(c.ctx, p)
		if err != nil {
			return nil, err
		}
		defer leave()
	}
	if p.Egress {
		closeProxy, err := s.openProxy(c, p)
		if err != nil {
			return nil, err
		}
		defer closeProxy()
	}
	if err := c.awaitGo(); err != nil {
		return nil, err
	}

	ctx := c.ctx
	if p.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, p.Timeout)
		defer cancel()
	}
	for _, pin := range p.Pins {
		if err := files.CheckPin(ctx, s.FS, pin); err != nil {
			return nil, err
		}
	}
	if p.Stdin {
		p.Input = &input{ctx: ctx, call: c}
	}
	exit, err := s.Processes.Run(ctx, p)
	if exit.End == wire.Cancelled && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		exit.End = wire.TimedOut
	}
	return &exit, err
}

// A proxy is the port of one running command.
type proxy struct {
	net.Listener
	open context.Context
}

func (s *server) openProxy(c *call, p *Process) (closeProxy func(), err error) {
	if p.Proxy, err = s.Processes.Listen(); err != nil {
		return nil, wire.Refuse(wire.CannotStart, "", "egress needs a port on the container's loopback: %v", err)
	}
	url := "http://" + p.Proxy.Addr().String()
	for _, name := range []string{"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"} {
		p.Env = append(p.Env, name+"="+url)
	}
	open, cancel := context.WithCancel(context.Background())
	s.proxies.Store(c.stream.StreamID(), &proxy{p.Proxy, open})
	return func() {
		s.proxies.Delete(c.stream.StreamID())
		cancel()
		_ = p.Proxy.Close()
	}, nil
}

// tunnel joins the stream to the next connection to a command's proxy port.
func (s *server) tunnel(c *call, request []byte) {
	var t wire.Tunnel
	if err := wire.Decode(request, &t); err != nil {
		c.finish(nil, err)
		return
	}
	found, _ := s.proxies.Load(t.Stream)
	p, ok := found.(*proxy)
	if !ok {
		c.finish(nil, wire.NotFound)
		return
	}
	conn, err := p.Accept()
	if err != nil {
		c.finish(nil, err)
		return
	}
	defer conn.Close()
	defer context.AfterFunc(p.open, func() { _ = conn.Close() })()
	if c.Send(wire.Ready, nil) != nil {
		return
	}

	var up sync.WaitGroup
	up.Go(func() {
		_, _ = io.Copy(c.stream, conn)
		_ = c.stream.Close()
	})
	_, err = io.Copy(conn, c.stream)
	if half, ok := conn.(interface{ CloseWrite() error }); ok && err == nil && half.CloseWrite() == nil {
		_ = conn.SetReadDeadline(time.Now().Add(lingerWait))
	} else {
		_ = conn.Close()
	}
	up.Wait()
}
