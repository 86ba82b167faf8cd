// Package realengine gives tests, examples and benchmarks a real Docker engine with no registry.
//
// It speaks plain HTTP, so that what it reports does not depend on the client under test.
// Package realtest wraps it for tests, and starts private daemons.
package realengine

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"time"
)

const (
	defaultHost = "unix:///var/run/docker.sock"

	// pingTimeout keeps a hung daemon from hanging whoever only asks whether there is one.
	pingTimeout = 10 * time.Second
)

// A DialFunc opens a connection to an engine.
type DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

// An Engine is a Docker daemon on a unix socket. It holds no connection between calls.
type Engine struct {
	Socket string
}

// Find returns the local engine: the one at DOCKER_HOST if that is a unix socket, or else the
// one at the default socket. The error says why it does not answer.
func Find(ctx context.Context) (*Engine, error) {
	host := os.Getenv("DOCKER_HOST")
	if !strings.HasPrefix(host, "unix://") {
		host = defaultHost
	}
	e := &Engine{Socket: strings.TrimPrefix(host, "unix://")}
	if err := e.Ping(ctx); err != nil {
		return nil, fmt.Errorf("no Docker engine answers at %s: %w", host, err)
	}
	return e, nil
}

// Host returns the engine's address as a unix:// URL.
func (e *Engine) Host() string { return "unix://" + e.Socket }

// Dial is a [DialFunc] that connects to the engine, whatever address it is given.
func (e *Engine) Dial(ctx context.Context, _, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "unix", e.Socket)
}

// Ping returns nil if the engine answers.
func (e *Engine) Ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	return e.Call(ctx, http.MethodGet, "/_ping", "", nil)
}

// A statusError is a reply with a status of 400 or more.
type statusError struct {
	Status int
	Body   string
}

func (e *statusError) Error() string { return fmt.Sprintf("status %d: %s", e.Status, e.Body) }

// IsNotFound reports whether err is a 404 from the engine.
func IsNotFound(err error) bool { return hasStatus(err, http.StatusNotFound) }

func hasStatus(err error, status int) bool {
	reply, ok := errors.AsType[*statusError](err)
	return ok && reply.Status == status
}

// Call sends a request with a JSON body, which may be empty, and decodes the reply into out, which
// may be nil. The path may hold a query, and needs no version.
func (e *Engine) Call(ctx context.Context, method, path, body string, out any) error {
	reply, err := e.Open(ctx, method, path, strings.NewReader(body))
	if err != nil {
		return err
	}
	defer reply.Close()
	if out == nil {
		_, err = io.Copy(io.Discard, reply)
		return err
	}
	return json.NewDecoder(reply).Decode(out)
}

// Open sends a request and returns the body of the reply. A status of 400 or more is an error.
func (e *Engine) Open(ctx context.Context, method, path string, body io.Reader) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, method, "http://docker"+path, body)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := (&http.Transport{DialContext: e.Dial, DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode >= http.StatusBadRequest {
		defer resp.Body.Close()
		text, _ := io.ReadAll(resp.Body) // the status alone will do
		return nil, fmt.Errorf("%s %s: %w", method, path, &statusError{resp.StatusCode, string(bytes.TrimSpace(text))})
	}
	return resp.Body, nil
}
