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

// withHelper calls use with a helper: a temporary container that is never started. Only through a container
// can the daemon read an image's files, or write to a volume.
func (e *Engine) withHelper(ctx context.Context, prefix, image string, mounts []mount.Mount, use func(id string) error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	// Its creation is never cancelled, since the daemon would finish it even after a removal that had found nothing.
	name, uncancelled := prefix+"-"+strings.ToLower(rand.Text()), context.WithoutCancel(ctx)
	helper, err := e.dialect().create(uncancelled, createRequest{
		name:   name,
		config: &container.Config{Image: image, Entrypoint: []string{wire.MountedShim}},
		host:   &container.HostConfig{NetworkMode: "none", Mounts: mounts},
	})
	if err == nil {
		err = use(helper.ID)
	}
	e.helpers.Store(cmp.Or(helper.ID, name), nil)
	e.removeHelpers(uncancelled)
	return err
}

// removeHelpers removes the helpers that have done their work. One that cannot be removed, as
// during a restart of the daemon, is kept for the next try.
func (e *Engine) removeHelpers(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	for helper := range e.helpers.Range {
		if _, err := e.Remove(ctx, &Container{ID: helper.(string)}, true, true); err == nil {
			e.helpers.Delete(helper)
		}
	}
}

// removeStrayHelpers removes the helpers with that prefix which a crash has left, and reports whether
// there were any. One would keep its volumes in use for ever.
func (e *Engine) removeStrayHelpers(ctx context.Context, prefix string) (found bool) {
	all, _ := e.List(ctx, nil) // without it, the caller reports that the volume is in use
	for i, c := range all {
		if ending, ok := strings.CutPrefix(c.Name, prefix+"-"); ok && !strings.Contains(ending, "-") && c.State == "created" {
			_, err := e.Remove(ctx, &all[i], false, true)
			found = found || err == nil
		}
	}
	return found
}
