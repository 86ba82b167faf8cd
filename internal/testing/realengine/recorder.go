package realengine

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"sync"
)

var versionPrefix = regexp.MustCompile(`^/v[0-9.]+/`)

// A Request is one that passed through a [Recorder].
type Request struct {
	Method string
	Path   string // without the version prefix
	Query  url.Values
	Body   []byte
}

// String returns the method and path, as in "POST /containers/abc/stop".
func (r Request) String() string { return r.Method + " " + r.Path }

// A Recorder lists the plain HTTP requests sent through its Dial method. A request is on the list
// before the engine has all of it. What follows a request on a hijacked connection is not kept.
type Recorder struct {
	dial DialFunc

	mu       sync.Mutex
	requests []Request
}

// Record returns a recorder that connects with dial.
func Record(dial DialFunc) *Recorder { return &Recorder{dial: dial} }

// Dial is a [DialFunc].
func (r *Recorder) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := r.dial(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	return &recordedConn{Conn: conn, recorder: r}, nil
}

// Requests returns the requests so far, pings included.
func (r *Recorder) Requests() []Request {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.requests)
}

// Changes returns the requests so far that are neither GET nor HEAD.
func (r *Recorder) Changes() []Request {
	return slices.DeleteFunc(r.Requests(), func(r Request) bool {
		return r.Method == http.MethodGet || r.Method == http.MethodHead
	})
}

// Reset forgets the requests so far.
func (r *Recorder) Reset() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requests = nil
}

type recordedConn struct {
	net.Conn
	recorder *Recorder
	pending  []byte // the start of a request
	hijacked bool
}

func (c *recordedConn) Write(b []byte) (int, error) {
	c.recorder.mu.Lock()
	if !c.hijacked {
		c.pending = append(c.pending, b...)
		c.parse()
	}
	c.recorder.mu.Unlock()
	return c.Conn.Write(b)
}

// parse records the pending request if it is whole. HTTP clients send one at a time.
func (c *recordedConn) parse() {
	req, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(c.pending)))
	if err != nil || int64(len(c.pending)) < req.ContentLength ||
		req.ContentLength < 0 && !bytes.HasSuffix(c.pending, []byte("0\r\n\r\n")) {
		return
	}
	body, err := io.ReadAll(req.Body)
	if err != nil {
		return
	}
	path := versionPrefix.ReplaceAllString(req.URL.Path, "/")
	c.recorder.requests = append(c.recorder.requests, Request{req.Method, path, req.URL.Query(), body})
	c.pending, c.hijacked = nil, req.Header.Get("Upgrade") != ""
}

// CloseWrite passes on the end of an exec's stdin.
func (c *recordedConn) CloseWrite() error {
	if conn, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return errors.ErrUnsupported
}
