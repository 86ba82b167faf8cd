package primitives

import (
	"cmp"
	"context"
	"io"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/docker/redact"
)

// Attach copies what the container's program prints from now until it exits, to [Stdout] and [Stderr]. If the container
// is not running, that is its next run. Its verb is logs, and it redacts as [Client.Logs] does.
//
// It needs no log, so it also works for a container that removes itself. To miss nothing, start the container
// from [OnWaiting].
func (c *Client) Attach(ctx context.Context, container string, opts ...Option) error {
	attach := call{verb: capability.Logs, container: container, given: withDetail(opts, "attach", "true"), accepts: attaching | output}
	return c.guard(ctx, attach, func(ctx context.Context, t *target) (Outcome, error) {
		secrets := t.containerSecrets()
		stdout := redact.NewWriter(whileLive{t.permit, cmp.Or(t.stdout, io.Discard)}, secrets)
		stderr := redact.NewWriter(whileLive{t.permit, cmp.Or(t.stderr, io.Discard)}, secrets)
		err := t.engine.Attach(ctx, t.container, t.armed, stdout, stderr)
		return Done, cmp.Or(err, stdout.Close(), stderr.Close())
	})
}
