package engine

import (
	"context"
	"errors"
	"time"
)

// thawPatience is how long a stop that has begun with an unpause outlasts its caller. That is ample for both
// requests to arrive.
const thawPatience = 5 * time.Second

// whileThawed sends a stop or a restart. Docker unpauses a container for those, and Podman refuses it.
func (e *Engine) whileThawed(ctx context.Context, c *Container, wait time.Duration, request func(context.Context) error) (*exchange, error) {
	if !e.onPodman() || c.State != "paused" || ctx.Err() != nil {
		return e.call(ctx, wait, request)
	}
	// A caller who gave up between the two would have unpaused the container, without the verb for that.
	lasting, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(nil)
	defer context.AfterFunc(ctx, func() {
		_ = sleep(lasting, thawPatience) // it ends early once the work is done
		cancel(context.Cause(ctx))
	})()
	thawErr := e.Unpause(lasting, c)
	if errors.Is(thawErr, ErrUnreachable) {
		return new(exchange), thawErr
	}
	x, err := e.call(lasting, wait, request) // which says what is wrong, if the unpause failed
	if err != nil && !errors.Is(err, ErrNoContainer) {
		err = uncertain(err)
	}
	return x, err
}
