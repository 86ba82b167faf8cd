package primitives

import (
	"context"

	"github.com/capdock/capdock/capability"
)

// Ping returns nil if the node's daemon answers now, and otherwise [ErrUnreachable] or a denial. Its verb is
// list, since it names no container.
func (c *Client) Ping(ctx context.Context, opts ...Option) error {
	ping := call{verb: capability.List, given: withDetail(opts, "ping", "true")}
	return c.guard(ctx, ping, func(ctx context.Context, t *target) (Outcome, error) {
		return Done, t.engine.Ping(ctx)
	})
}
