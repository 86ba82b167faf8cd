package primitives

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/docker/engine"
	"github.com/capdock/capdock/internal/docker/redact"
)

// maxLogOutput is what Logs keeps of each stream: some thousands of lines.
const maxLogOutput = 1 << 20

// Inspect describes the container, or returns [ErrNotFound].
func (c *Client) Inspect(ctx context.Context, container string, opts ...Option) (found Container, err error) {
	inspect := call{verb: capability.Inspect, container: container, given: opts}
	err = c.guard(ctx, inspect, func(_ context.Context, t *target) (Outcome, error) {
		found = t.result.Container
		return Done, nil
	})
	return found, err
}

// A Finding is one way in which a container can reach its host.
type Finding struct {
	Hazard      capability.Hazard `json:"hazard"`
	What        string            `json:"what"`        // what the container can reach
	Why         string            `json:"why"`         // why that matters
	Alternative string            `json:"alternative"` // the narrower way
}

// Hazards reports the ways in which the container can reach its host. Its verb is inspect.
func (c *Client) Hazards(ctx context.Context, container string, opts ...Option) (findings []Finding, err error) {
	inspect := call{verb: capability.Inspect, container: container, given: opts}
	err = c.guard(ctx, inspect, func(ctx context.Context, t *target) (Outcome, error) {
		found, err := t.engine.Hazards(ctx, t.container)
		for _, f := range found {
			findings = append(findings, Finding(f))
		}
		return Done, err
	})
	return findings, err
}

// List returns the containers that the token may list, stopped ones included, the newest first.
func (c *Client) List(ctx context.Context, opts ...Option) (visible []Container, err error) {
	list := call{verb: capability.List, given: opts, accepts: selecting}
	err = c.guard(ctx, list, func(ctx context.Context, t *target) (Outcome, error) {
		all, err := t.engine.List(ctx, t.labels)
		if err != nil {
			return Failed, err
		}
		found, images := make([]Container, 0, len(all)), t.images.Remembering()
		for i := range all {
			if ctx.Err() != nil {
				return Failed, context.Cause(ctx)
			}
			facts, err := images.Facts(ctx, t.engine, &all[i])
			if err != nil {
				return Failed, err
			}
			if t.permit.Allows(facts) {
				found = append(found, describe(&all[i]))
			}
		}
		visible = found
		return Done, nil
	})
	return visible, err
}

// Logs returns the container's logs, keeping the head and tail of 1 MiB for each stream. See [Tail],
// [Since], [Follow] and [Stdout]. The secrets that its profile gave it are redacted.
func (c *Client) Logs(ctx context.Context, container string, opts ...Option) (out Output, err error) {
	logs := call{verb: capability.Logs, container: container, given: opts, accepts: logging | historic | output}
	err = c.guard(ctx, logs, func(ctx context.Context, t *target) (Outcome, error) {
		kept := newCapture(maxLogOutput)
		secrets := t.containerSecrets()
		stdout := redact.NewWriter(whileLive{t.permit, tee(&kept.stdout, t.stdout)}, secrets)
		stderr := redact.NewWriter(whileLive{t.permit, tee(&kept.stderr, t.stderr)}, secrets)
		err := t.engine.Logs(ctx, t.container, engine.LogQuery{Tail: t.tail, Since: t.since, Follow: t.follow}, stdout, stderr)
		err = cmp.Or(err, stdout.Close(), stderr.Close())
		out = kept.output()
		return Done, err
	})
	return out, err
}

// live returns the reason why a stream must end, or nil. For a permit that is cancelled, that is the
// cause, which may be an expiry or a revocation.
func live(permit *enforce.Permit) error {
	if err := permit.Live(); err != nil {
		return cmp.Or(context.Cause(permit.Context()), err)
	}
	return nil
}

// whileLive writes only while the token is known to be good.
type whileLive struct {
	permit *enforce.Permit
	to     io.Writer
}

func (w whileLive) Write(p []byte) (int, error) {
	if err := live(w.permit); err != nil {
		return 0, err
	}
	return w.to.Write(p)
}

// Stats is what a container is using.
type Stats struct {
	CPUPercent    float64 `json:"cpu_percent"` // 100 is one whole CPU
	MemoryPercent float64 `json:"memory_percent"`
	MemoryBytes   uint64  `json:"memory_bytes"` // less the file cache that the kernel can drop
	MemoryLimit   uint64  `json:"memory_limit"`
	Pids          uint64  `json:"pids"`
	ReceivedBytes uint64  `json:"received_bytes"`
	SentBytes     uint64  `json:"sent_bytes"`
}

// Stats measures the container, or returns [ErrNotRunning]. It takes a second or two, since CPU use
// needs two samples.
func (c *Client) Stats(ctx context.Context, container string, opts ...Option) (stats Stats, err error) {
	measure := call{verb: capability.Stats, container: container, given: opts}
	err = c.guard(ctx, measure, func(ctx context.Context, t *target) (Outcome, error) {
		// Docker would answer with zeros.
		if err := t.running(); err != nil && State(t.container.State) != Paused {
			return Failed, err
		}
		usage, err := t.engine.Stats(ctx, t.container)
		if stats = Stats(usage); err == nil && stats == (Stats{}) {
			return Failed, fmt.Errorf("%w: it stopped while it was measured", ErrNotRunning)
		}
		return Done, err
	})
	return stats, err
}

func (t *target) running() error {
	if State(t.container.State) != Running {
		return notRunning(State(t.container.State))
	}
	return nil
}
