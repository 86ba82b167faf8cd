package service

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/app/calls"
)

// ReadBody reads the whole body, within serve.max_request_size and the caller's share of memory.
func (r *Request) ReadBody() ([]byte, *Refusal) {
	defer r.writer.doneReading()
	limit := r.service.Settings().MaxRequestSize
	if r.ContentLength > limit {
		return nil, TooLarge(limit)
	}
	body, err := io.ReadAll(http.MaxBytesReader(r.writer.ResponseWriter, r.body, limit))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, TooLarge(limit)
	} else if errors.Is(err, errBusy) || errors.Is(err, enforce.ErrDenied) {
		return nil, r.service.refusalOf(err)
	} else if err != nil {
		return nil, &Refusal{http.StatusBadRequest, ReasonMalformed, calls.Problem{Code: string(calls.Invalid), Message: "reading the request: " + err.Error()}}
	}
	return body, nil
}

// reserveMemory waits until the caller may hold this request in memory. One that does not say its size
// counts as the largest.
func (r *Request) reserveMemory() (release func(), err error) {
	size, largest := r.ContentLength, r.service.Settings().MaxRequestSize
	if size < 0 {
		size = largest
	}
	ctx, cancel := context.WithTimeoutCause(r.Wanted, memoryTimeout, errBusy)
	defer cancel()
	if release, err = r.service.limits.reserveMemory(ctx, r.Caller.firstLink(), size, largest); err != nil {
		return nil, context.Cause(ctx)
	}
	return release, nil
}

// A meteredBody reserves memory before it reads more than smallRequest bytes.
type meteredBody struct {
	io.ReadCloser
	read     int
	reserve  func() (release func(), err error)
	reserved func() // releases it
}

func (b *meteredBody) Read(p []byte) (n int, err error) {
	if b.read > smallRequest && b.reserved == nil {
		if b.reserved, err = b.reserve(); err != nil {
			return 0, err
		}
	}
	n, err = b.ReadCloser.Read(p)
	b.read += n
	return n, err
}

func (b *meteredBody) release() {
	if b.reserved != nil {
		b.reserved()
	}
}
