package service

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/app/config"
	"github.com/capdock/capdock/internal/peer"
)

const (
	// A client that sends nothing must not hold a connection. No timeout bounds the wait for an answer,
	// since a command may take hours.
	headerTimeout = 10 * time.Second
	bodyTimeout   = time.Minute
	memoryTimeout = bodyTimeout / 2 // a large request waits for memory, and still has time to be read
	idleTimeout   = 2 * time.Minute

	maxHeader = capability.MaxTokenLen + 8<<10

	socketMode = 0o600

	// headroom is added to the heap, and never touched. The MCP SDK leaves some 300 KB of garbage for each
	// request, and with a heap as small as ours the collector would run after every eighth.
	headroom = 32 << 20
)

// Listen opens the address in settings. It refuses to let tokens cross a network in the clear.
func Listen(ctx context.Context, settings config.Serve) (net.Listener, error) {
	if settings.Socket != "" {
		return listenUnix(ctx, settings.Socket)
	}
	host, port, err := net.SplitHostPort(settings.Listen)
	if err != nil {
		return nil, fmt.Errorf("%w; give a host and a port, as in 127.0.0.1:7474", err)
	}
	if settings.TLS == nil && !isLoopback(host) {
		return nil, fmt.Errorf("%q is not a loopback address, and tokens would cross the network in the clear; set serve.tls, or listen on 127.0.0.1", settings.Listen)
	}
	if strings.EqualFold(host, "localhost") {
		host = "127.0.0.1" // a resolver could say otherwise
	}
	return new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(host, port))
}

// isLoopback resolves no name: whoever owns one can point it anywhere.
func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && address.IsLoopback()
}

func listenUnix(ctx context.Context, path string) (net.Listener, error) {
	if strings.HasPrefix(path, "@") {
		return nil, errors.New("an abstract socket has no mode, and is open to every user; give a path")
	}
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
		if err == nil {
			return nil, errors.Join(fmt.Errorf("a server is listening on %s already", path), conn.Close())
		}
		if errors.Is(err, syscall.ECONNREFUSED) {
			_ = os.Remove(path) // a crash left it; if it stays, listening says so
		}
	}
	listener, err := (&net.ListenConfig{Control: restrictSocket}).Listen(ctx, "unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, socketMode); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// Serve serves HTTP on a listener from [Listen], and shuts the service down when ctx ends. While it
// drains it goes on listening, so that clients can poll and cancel what they began.
//
// The first mount also words the refusal of a request that is for none of them.
func (s *Service) Serve(ctx context.Context, listener net.Listener, first Mount, more ...Mount) (err error) {
	defer runtime.KeepAlive(make([]byte, headroom))
	server := &http.Server{
		Handler: s.newRouter(listener, append([]Mount{first}, more...)), MaxHeaderBytes: maxHeader,
		ReadHeaderTimeout: headerTimeout, ReadTimeout: bodyTimeout, IdleTimeout: idleTimeout,
		HTTP2:    &http.HTTP2Config{WriteByteTimeout: stallTimeout},           // a stream's deadline cannot end a connection that is stuck
		ErrorLog: slog.NewLogLogger(s.options.Log.Handler(), slog.LevelDebug), // any stranger can cause these
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return enforce.WithOrigin(ctx, enforce.Origin{Peer: peer.Of(conn)})
		},
	}
	ended := make(chan error, 1)
	go func() {
		if s.Settings().TLS == nil {
			ended <- server.Serve(listener)
			return
		}
		server.TLSConfig = &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			return &s.Settings().TLS.Certificates[0], nil // which a reload renews
		}}
		ended <- server.ServeTLS(listener, "", "")
	}()
	select {
	case <-ctx.Done():
	case err = <-ended:
	}
	s.drainFor(s.options.Drain)
	last, cancel := context.WithTimeout(context.Background(), answerTimeout)
	defer cancel()
	if server.Shutdown(last) != nil {
		err = errors.Join(err, server.Close())
	}
	return err
}
