package fakeengine

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
)

// A Listener accepts connections in memory. They have a buffer and a half-close, as TCP's do.
type Listener struct {
	conns chan net.Conn
	open  context.Context
	close context.CancelFunc
}

// Listen returns a listener that only its own Dial leads to.
func Listen() *Listener {
	l := &Listener{conns: make(chan net.Conn)}
	l.open, l.close = context.WithCancel(context.Background())
	return l
}

// Dial returns a connection, once it has been accepted.
func (l *Listener) Dial(ctx context.Context) (net.Conn, error) {
	near, far := connect()
	select {
	case l.conns <- far:
		return near, nil
	case <-l.open.Done():
		return nil, net.ErrClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Accept implements [net.Listener].
func (l *Listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.conns:
		return c, nil
	case <-l.open.Done():
		return nil, net.ErrClosed
	}
}

// Close implements [net.Listener].
func (l *Listener) Close() error {
	l.close()
	return nil
}

// Addr implements [net.Listener]. Its port is 0, which cannot be dialled.
func (*Listener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }

// DialProxy connects to the egress proxy that the command's http_proxy stands for.
func (p Process) DialProxy(ctx context.Context) (net.Conn, error) {
	if p.proxy == nil {
		return nil, errors.New("network is unreachable: the command declares no egress")
	}
	return p.proxy.Dial(ctx)
}

// HTTPClient returns a client that goes through the command's egress proxy. For https it asks for a
// tunnel, as any client does, but speaks plain HTTP inside it, so that no certificate is needed.
func (p Process) HTTPClient() *http.Client {
	return &http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		Proxy: func(r *http.Request) (*url.URL, error) {
			if r.URL.Scheme == "https" {
				return nil, nil
			}
			return &url.URL{Scheme: "http", Host: "proxy"}, nil
		},
		DialContext:    func(ctx context.Context, _, _ string) (net.Conn, error) { return p.DialProxy(ctx) },
		DialTLSContext: func(ctx context.Context, _, host string) (net.Conn, error) { return p.tunnel(ctx, host) },
	}}
}

func (p Process) tunnel(ctx context.Context, host string) (net.Conn, error) {
	c, err := p.DialProxy(ctx)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { c.Close() })()
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: host}, Host: host}
	var answer *http.Response
	if err = request.Write(c); err == nil {
		// The buffer can hold nothing of the tunnel, since an HTTP server does not speak first.
		answer, err = http.ReadResponse(bufio.NewReader(c), request) //nolint:bodyclose // its body is the tunnel
	}
	if err == nil && answer.StatusCode != http.StatusOK {
		err = fmt.Errorf("the proxy answered %s", answer.Status)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}
