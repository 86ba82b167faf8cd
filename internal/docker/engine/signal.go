package engine

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
)

// Kill sends a signal, by its name, to a container's first process.
func (e *Engine) Kill(ctx context.Context, c *Container, signal string) error {
	return partway(e.post(ctx, "/containers/"+c.ID+"/kill?signal="+url.QueryEscape(signal)))
}

// Pause freezes a container's processes.
func (e *Engine) Pause(ctx context.Context, c *Container) error {
	return partway(e.post(ctx, "/containers/"+c.ID+"/pause"))
}

// Unpause lets them go on.
func (e *Engine) Unpause(ctx context.Context, c *Container) error {
	return partway(e.post(ctx, "/containers/"+c.ID+"/unpause"))
}

// post asks for a change that has no body and no reply.
func (e *Engine) post(ctx context.Context, path string) error {
	_, err := e.call(ctx, 0, func(ctx context.Context) error { return e.roundTrip(ctx, http.MethodPost, path, nil, discard) })
	return err
}

func discard(body io.Reader) error {
	_, _ = io.Copy(io.Discard, io.LimitReader(body, maxRefusal)) // only so that the connection can be used again
	return nil
}

// RefusedForState reports whether err may be the daemon's way to say that the container is in the wrong
// state. Docker says so with a 409 or a 500, and Podman with either.
func RefusedForState(err error) (refusal *Refusal, ok bool) {
	refusal, ok = errors.AsType[*Refusal](err)
	return refusal, ok && (refusal.Status == http.StatusConflict || refusal.Status == http.StatusInternalServerError)
}
