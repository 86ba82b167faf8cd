package engine

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/docker/cli/cli/connhelper"
	"github.com/moby/moby/client"
)

const dialTimeout = 30 * time.Second

// An Endpoint says how to reach a daemon.
type Endpoint struct {
	Host string
	TLS  *tls.Config
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
}

type dialer struct {
	network, addr string
	open          func(ctx context.Context, network, addr string) (net.Conn, error)
	tls           *tls.Config

	// noHalfClose is set once a connection turns out unable to end a command's input.
	noHalfClose atomic.Bool
}

// Dialer returns a function that opens a bare connection to the daemon. It is for capdock learn, which passes requests on unchecked.
func (e Endpoint) Dialer() (func(context.Context) (net.Conn, error), error) {
	d, err := newDialer(e)
	if err != nil {
		return nil, err
	}
	return d.connect, nil
}

func newDialer(endpoint Endpoint) (*dialer, error) {
	scheme, rest, _ := strings.Cut(endpoint.Host, "://")
	d := &dialer{network: scheme, addr: rest, open: endpoint.Dial}
	if d.open == nil {
		d.open = new(net.Dialer).DialContext
	}
	switch {
	case endpoint.TLS != nil && scheme != "tcp":
		return nil, errors.New("TLS needs a tcp:// host")
	case endpoint.Host == "" && endpoint.Dial != nil:
		d.network, d.addr = "tcp", "docker:2375"
		return d, nil
	case scheme == "unix" && rest != "":
		return d, nil
	case scheme == "tcp":
		return d, d.useTCP(endpoint)
	case scheme == "ssh" && endpoint.Dial != nil:
		return nil, errors.New("an ssh:// host runs the ssh program, and cannot have a dialer as well")
	case scheme == "ssh":
		return d, d.useSSH(endpoint.Host)
	}
	return nil, errors.New("the host must be unix:///path, tcp://host:port or ssh://[user@]host[:port], or be left out in favour of a dialer")
}

func (d *dialer) useTCP(endpoint Endpoint) error {
	d.addr = strings.TrimSuffix(d.addr, "/")
	host, port, err := net.SplitHostPort(d.addr)
	if err != nil || host == "" || port == "" || strings.ContainsAny(d.addr, "/@") {
		return errors.New("a TCP host is written tcp://host:port")
	}
	if endpoint.TLS != nil {
		if d.tls = endpoint.TLS.Clone(); d.tls.ServerName == "" {
			d.tls.ServerName = host
		}
		d.tls.NextProtos = nil // an attached exec cannot ride on HTTP/2
		return nil
	}
	if addr, _ := netip.ParseAddr(host); endpoint.Dial == nil && host != "localhost" && !addr.IsLoopback() {
		return fmt.Errorf("%s would get secrets in the clear; configure TLS, or use ssh://", d.addr)
	}
	return nil
}

func (d *dialer) useSSH(host string) error {
	// The parser's errors quote the URL, password and all.
	if u, err := url.Parse(host); err != nil || strings.Contains(u.User.String(), ":") {
		return errors.New("an SSH host is written ssh://[user@]host[:port], with no password")
	}
	// Batch mode fails where ssh would ask, on a terminal that a service does not have.
	helper, err := connhelper.GetConnectionHelperWithSSHOpts(host, []string{"-o", "BatchMode=yes"})
	if err != nil {
		return err
	}
	d.open = helper.Dialer
	return nil
}

func (d *dialer) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	conn, err := d.connect(ctx)
	if err != nil {
		exchangeOf(ctx).dialError.Store(&err)
		return nil, err
	}
	if _, ok := conn.(client.CloseWriter); !ok {
		d.noHalfClose.Store(true)
	}
	// An attached exec dials for itself, unseen by the HTTP trace.
	exchangeOf(ctx).connected.Store(true)
	return conn, nil
}

func (d *dialer) connect(ctx context.Context) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := d.open(ctx, d.network, d.addr)
	if err != nil || d.tls == nil {
		return conn, err
	}
	secure := tls.Client(conn, d.tls)
	if err := secure.HandshakeContext(ctx); err != nil {
		conn.Close()
		return nil, fmt.Errorf("TLS with %s: %w", d.addr, err)
	}
	return secure, nil
}

// sockets returns the path at which the daemon listens on this machine, if it does.
func (d *dialer) sockets() []string {
	if d.network != "unix" {
		return nil
	}
	return []string{d.addr}
}
