package engine

import (
	"context"
	"errors"
	"fmt"
	"net/http"
)

// Ping asks the daemon whether it is there. Each of its errors matches [ErrUnreachable].
func (e *Engine) Ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, lookUpTimeout, errLookUpTimeout)
	defer cancel()
	x, err := e.send(ctx, func(ctx context.Context) error { return e.roundTrip(ctx, http.MethodGet, "/_ping", nil, discard) })
	switch {
	case errors.Is(err, ErrUnreachable):
		return err
	case err != nil:
		return fmt.Errorf("%w: %w", ErrUnreachable, Settled(err))
	case identify(x.header).api == "":
		return errNoEngine
	}
	return nil
}
