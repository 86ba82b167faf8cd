package service

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"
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
)

// Listen opens the address in settings. It refuses to let tokens cross a network in the clear.
func Listen(ctx context.Context, settings config.Serve) (net.Listener, error) {
	if settings.Socket != "" {
		socket, err := listenUnix(ctx, config.Socket{Path: settings.Socket, Mode: config.PrivateMode, Group: config.NoGroup})
		if err != nil {
			return nil, err
		}
		socket.SetUnlinkOnClose(true) // no reload puts another in its place
		return socket.UnixListener, nil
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

// Serve serves HTTP on a listener from [Listen], and shuts the service down when ctx ends. While it
// drains it goes on listening, so that clients can poll and cancel what they began. With no listener, only the
// sockets of [Service.OpenGateways] are served.
//
// The first mount also words the refusal of a request that is for none of them.
func (s *Service) Serve(ctx context.Context, listener net.Listener, first Mount, more ...Mount) (err error) {
	server, ended := s.newServer(nil), make(chan error, 1)
	if listener != nil {
		server.Handler = s.newRouter(listener, append([]Mount{first}, more...))
		go func() { ended <- s.accept(server, listener) }()
	}
	select {
	case <-ctx.Done():
	case err = <-ended:
	}
	s.drainFor(s.options.Drain)
	await(context.Background(), answerTimeout, s.docker.unanswered) // a server does not wait for a connection that was taken over
	defer s.closeEntries()
	return errors.Join(err, shutDown(server))
}

func (s *Service) newServer(handler http.Handler) *http.Server {
	return &http.Server{
		Handler: handler, MaxHeaderBytes: maxHeader,
		ReadHeaderTimeout: headerTimeout, ReadTimeout: bodyTimeout, IdleTimeout: idleTimeout,
		HTTP2:    &http.HTTP2Config{WriteByteTimeout: stallTimeout},           // a stream's deadline cannot end a connection that is stuck
		ErrorLog: slog.NewLogLogger(s.options.Log.Handler(), slog.LevelDebug), // any stranger can cause these
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return enforce.WithOrigin(ctx, enforce.Origin{Peer: peer.Of(conn)})
		},
	}
}

func (s *Service) accept(server *http.Server, listener net.Listener) error {
	if s.Settings().TLS == nil {
		return server.Serve(listener)
	}
	server.TLSConfig = &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		return &s.Settings().TLS.Certificates[0], nil // which a reload renews
	}}
	return server.ServeTLS(listener, "", "")
}

// shutDown gives a server's last answers time to leave, and closes it.
func shutDown(server *http.Server) error {
	last, cancel := context.WithTimeout(context.Background(), answerTimeout)
	defer cancel()
	if server.Shutdown(last) != nil {
		return server.Close()
	}
	return nil
}
