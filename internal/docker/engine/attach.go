package engine

import (
	"context"
	"io"

	"github.com/moby/moby/client"
)

// Attach copies the output of a container's program until it exits. If it is not running, that is its next run.
// Attach calls armed as soon as no output can be missed.
func (e *Engine) Attach(ctx context.Context, c *Container, armed func(), stdout, stderr io.Writer) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	attached, err := ask(ctx, e, (*client.Client).ContainerAttach, c.ID, client.ContainerAttachOptions{Stream: true, Stdout: true, Stderr: true})
	if err != nil {
		return Settled(err)
	}
	defer attached.Close()
	defer context.AfterFunc(ctx, func() { attached.Close() })()
	armed()

	out := newRelay(ctx)
	out.running = func(ctx context.Context) bool {
		now, err := e.Inspect(ctx, c.ID)
		return err == nil && now.isUp()
	}
	var source io.Reader = attached.Reader
	if !c.TTY {
		source = &frames{source: source, stderr: out.to(stderr)}
	}
	err = out.run(cancel, func() error {
		_, err := io.Copy(out.to(stdout), source)
		return err
	})
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return err
	}
	return e.confirmExit(ctx, c)
}
