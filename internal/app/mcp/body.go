package mcpserver

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/capdock/capdock/enforce"
)

// A largeBody waits for room before it reads past what a small request has.
type largeBody struct {
	io.ReadCloser
	read int
	wait func() (release func(), err error)
	held func()
}

func (b *largeBody) Read(p []byte) (n int, err error) {
	if b.read > smallRequest && b.held == nil {
		if b.held, err = b.wait(); err != nil {
			return 0, err
		}
	}
	n, err = b.ReadCloser.Read(p)
	b.read += n
	return n, err
}

func (b *largeBody) release() {
	if b.held != nil {
		b.held()
	}
}

// awaitRoom takes a request that does not say its size for one of the largest.
func (g *gateway) awaitRoom(v *visit, size int64) (release func(), err error) {
	largest := g.settings().MaxRequestSize
	if size < 0 {
		size = largest
	}
	ctx, cancel := context.WithTimeoutCause(v.wanted, roomTimeout, errBusy)
	defer cancel()
	if release, err = g.limits.room(ctx, v.caller.root(), size, largest); err != nil {
		return nil, context.Cause(ctx)
	}
	return release, nil
}

// readBody leaves the body in r, for the SDK.
func (g *gateway) readBody(w http.ResponseWriter, r *http.Request, from *largeBody) (e envelope, _ *refusal) {
	limit := g.settings().MaxRequestSize
	if r.ContentLength > limit {
		return e, tooLarge(limit)
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, from, limit))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return e, tooLarge(limit)
	} else if errors.Is(err, errBusy) || errors.Is(err, enforce.ErrDenied) {
		return e, g.refuseCaller(err)
	} else if err != nil {
		return e, malformed(invalidRequest("reading the request: " + err.Error()))
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	return readEnvelope(body)
}
