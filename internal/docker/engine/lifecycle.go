package engine

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/moby/moby/client"
)

// removalPatience is how long a container that is being removed by force may still look alive.
const removalPatience = time.Second

// Start starts a container, and reports whether it was not running before.
func (e *Engine) Start(ctx context.Context, c *Container) (changed bool, err error) {
	x, err := e.call(ctx, 0, func(ctx context.Context) error {
		_, err := e.docker().ContainerStart(ctx, c.ID, client.ContainerStartOptions{})
		return err
	})
	return x.status != http.StatusNotModified, e.aboutItself(ctx, c, err)
}

// aboutItself keeps a container that is there from counting as absent. A start also says "no such container" of one
// whose network or other namespace it joins.
func (e *Engine) aboutItself(ctx context.Context, c *Container, err error) error {
	refusal, ok := errors.AsType[*Refusal](err)
	if !ok || !errors.Is(err, ErrNoContainer) {
		return err
	}
	if _, found := e.Inspect(ctx, c.ID); errors.Is(found, ErrNoContainer) {
		return err
	}
	return &Refusal{Status: http.StatusInternalServerError, Message: refusal.Message}
}

// Stop stops a container, and reports whether it was running. A nil grace means its own.
func (e *Engine) Stop(ctx context.Context, c *Container, grace *time.Duration) (changed bool, err error) {
	seconds, wait := c.grace(grace)
	x, err := e.whileThawed(ctx, c, wait, func(ctx context.Context) error {
		_, err := e.docker().ContainerStop(ctx, c.ID, client.ContainerStopOptions{Timeout: seconds})
		return err
	})
	if err == nil && x.status != http.StatusNotModified && c.State == "created" {
		// Podman says that it has stopped one that never ran.
		if now, err := e.Inspect(ctx, c.ID); err == nil && now.Started.IsZero() {
			return false, nil
		}
	}
	return x.status != http.StatusNotModified, partway(err)
}

// Restart stops a container if it is running, and starts it.
func (e *Engine) Restart(ctx context.Context, c *Container, grace *time.Duration) error {
	seconds, wait := c.grace(e.dialect().restartGrace(c, grace))
	_, err := e.whileThawed(ctx, c, wait, func(ctx context.Context) error {
		_, err := e.docker().ContainerRestart(ctx, c.ID, client.ContainerRestartOptions{Timeout: seconds})
		return err
	})
	return partway(e.aboutItself(ctx, c, err))
}

// grace returns the daemon's timeout, rounded up, and how long the daemon may wait.
func (c *Container) grace(grace *time.Duration) (seconds *int, wait time.Duration) {
	if grace == nil {
		return nil, c.stopTimeout
	}
	return new(int((*grace + time.Second - 1) / time.Second)), *grace
}

// Remove removes a container, and reports whether it was this call that did so. It returns nil only
// once the container is gone.
func (e *Engine) Remove(ctx context.Context, c *Container, force, anonymousVolumes bool) (changed bool, err error) {
	// On Podman, the home of a profile's container that removes itself is an anonymous volume with no label.
	anonymousVolumes = anonymousVolumes || c.origin != nil && c.RemovesItself()
	e.saveLogs(ctx, c) // even if it runs, since it may exit before the request arrives
	if changed, err = e.remove(ctx, c, force, anonymousVolumes); err != nil {
		e.dropSavedLogs(c)
		return changed, err
	}
	return changed, e.removeHome(ctx, c)
}

func (e *Engine) remove(ctx context.Context, c *Container, force, anonymousVolumes bool) (changed bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	for {
		_, err = ask(ctx, e, (*client.Client).ContainerRemove, c.ID, client.ContainerRemoveOptions{Force: force, RemoveVolumes: anonymousVolumes})
		if errors.Is(err, ErrNoContainer) {
			return false, nil
		}
		if !hasStatus(err, http.StatusConflict) || !strings.Contains(err.Error(), "already in progress") {
			return true, partway(err)
		}
		if gone, err := e.awaitRemoval(ctx, c.ID); gone || err != nil {
			return false, err
		}
	}
}

// awaitRemoval waits for another caller's removal, until the container is gone or that removal seems
// to have been refused, as one without force is.
func (e *Engine) awaitRemoval(ctx context.Context, id string) (gone bool, err error) {
	began := time.Now()
	_, err = e.Await(ctx, id, func(c *Container) (bool, error) {
		return c.State != "removing" && time.Since(began) > removalPatience, nil
	})
	switch {
	case errors.Is(err, ErrNoContainer):
		return true, nil
	case err != nil:
		return false, fmt.Errorf("another caller is removing it: %w", err)
	}
	return false, nil
}

// Await inspects a container until ready says so or fails, and returns what it last saw.
func (e *Engine) Await(ctx context.Context, id string, ready func(*Container) (bool, error)) (last *Container, err error) {
	const longestPause = 250 * time.Millisecond
	for pause := pollInterval; ; pause = min(2*pause, longestPause) {
		c, err := e.Inspect(ctx, id)
		if errors.Is(err, ErrNoContainer) {
			return nil, err
		}
		if err == nil {
			last = c
			if done, err := ready(c); done || err != nil {
				return c, err
			}
			err = sleep(ctx, pause)
		}
		if err != nil {
			return last, uncertain(err)
		}
	}
}

// partway marks the daemon's own failure as uncertain, for calls that send a signal before they fail.
func partway(err error) error {
	if hasStatus(err, http.StatusInternalServerError) {
		return uncertain(err)
	}
	return err
}
