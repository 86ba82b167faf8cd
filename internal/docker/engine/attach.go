package engine

import (
	"context"
	"errors"
	"io"

	"github.com/moby/moby/client"
)

// Attach copies the output of a container's program until it exits. If it is not running, that is its next run.
// Attach calls armed as soon as no output can be missed.
func (e *Engine) Attach(ctx context.Context, c *Container, armed func(), stdout, stderr io.Writer) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if e.onPodman() && c.hasEnded() {
		if err := (podman{e}).awaitCleanup(ctx, c); err != nil {
			return Settled(err)
		}
	}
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
	if !c.isUp() {
		if now, err := e.Inspect(ctx, c.ID); err == nil && now.Started.Equal(c.Started) {
			return errors.New("the daemon ended the output before the container had started")
		}
	}
	_, err = e.confirmExit(ctx, c)
	return err
}

// awaitCleanup waits until Podman has cleared up after the last run. An attach prepares the next one, which a late
// cleanup would delete, and so end the output.
func (p podman) awaitCleanup(ctx context.Context, c *Container) error {
	ctx, cancel := context.WithTimeoutCause(ctx, lookUpTimeout, errLookUpTimeout)
	defer cancel()
	for {
		var found struct{ State struct{ Status string } }
		if err := p.e.get(ctx, podmanAPI+"/containers/"+c.ID+"/json", &found); err != nil || found.State.Status != "stopped" {
			return err
		}
		if err := sleep(ctx, pollInterval); err != nil {
			return err
		}
	}
}
