package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"

	"github.com/capdock/capdock/internal/shim/wire"
)

// withPorter lends use a container that is never started. Only through a container can the daemon
// read an image's files, or write to a volume.
func (e *Engine) withPorter(ctx context.Context, prefix, image string, mounts []mount.Mount, use func(id string) error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	// Its creation is seen through, since the daemon would finish it even after a removal that had found nothing.
	name, uncancelled := prefix+"-"+strings.ToLower(rand.Text()), context.WithoutCancel(ctx)
	porter, err := e.create(uncancelled, name,
		&container.Config{Image: image, Entrypoint: []string{wire.MountedShim}},
		&container.HostConfig{NetworkMode: "none", Mounts: mounts})
	if err == nil {
		err = use(porter.ID)
	}
	e.porters.Store(cmp.Or(porter.ID, name), nil)
	e.dismissPorters(uncancelled)
	return err
}

// dismissPorters removes the porters that have done their work. One that a restarting daemon does
// not let go is kept for the next try.
func (e *Engine) dismissPorters(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	for porter := range e.porters.Range {
		if _, err := e.Remove(ctx, &Container{ID: porter.(string)}, true, true); err == nil {
			e.porters.Delete(porter)
		}
	}
}

// dismissStrays removes the porters with that prefix which a crash has left, and reports whether
// there were any. One would keep its volumes in use for ever.
func (e *Engine) dismissStrays(ctx context.Context, prefix string) (found bool) {
	all, _ := e.List(ctx, nil) // without it, the caller reports that the volume is in use
	for i, c := range all {
		if ending, ok := strings.CutPrefix(c.Name, prefix+"-"); ok && !strings.Contains(ending, "-") && c.State == "created" {
			_, err := e.Remove(ctx, &all[i], false, true)
			found = found || err == nil
		}
	}
	return found
}
