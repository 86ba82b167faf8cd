package primitives

import (
	"context"
	"errors"
	"path"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/inner"
	shim "github.com/capdock/capdock/internal/shim/client"
	"github.com/capdock/capdock/internal/shim/wire"
)

// bindLink puts the target of a link that a patch makes in the request. Commands can read and write
// through the link, so the token must allow both there.
func (d *draft) bindLink(step *wire.Change) error {
	if !step.Link || step.Op != wire.Patch || len(step.Hunks) == 0 {
		return nil
	}
	reached, inside := linkReaches(step.Path, step.Target)
	if !inside || len(step.Target) >= wire.MaxPath {
		return wire.Refuse(wire.Invalid, step.Path, `a link must be relative, stay under the root, and have ".." only at its start`)
	}
	reached, err := cleanPath(reached)
	d.request.Paths, d.request.Reads = append(d.request.Paths, reached), append(d.request.Reads, reached)
	return err
}

// findCarriedLinks looks at the source of each rename and copy that has no hunk, since git does not
// say there whether it is a link.
func (t *target) findCarriedLinks(ctx context.Context, s *shim.Session, root wire.Root, steps []wire.Change) error {
	held := map[string][]*wire.Change{}
	for i := range steps {
		step := &steps[i]
		if step.Held {
			held[step.Path] = append(held[step.Path], step)
		}
		if step.From == "" || len(step.Hunks) > 0 || step.Binary != wire.NotBinary || step.Executable || step.Plain {
			continue
		}
		target, err := s.ReadLink(ctx, root, step.From)
		if _, refused := errors.AsType[*wire.Refusal](err); err != nil && !refused {
			return err
		}
		if target == "" { // if it is missing, the batch will say so
			continue
		}
		if err := t.checkCarriedLink(root, step.From, step.Path, target); err != nil {
			return err
		}
		step.Link, step.Target = true, target
		for _, source := range held[step.From] {
			source.Link = true
		}
	}
	return nil
}

// sparePrunedFolders keeps a patch from removing an emptied folder that the token may not delete.
func (t *target) sparePrunedFolders(steps []wire.Change) {
	allowed := map[string]bool{}
	for i := range steps {
		step := &steps[i]
		for n, folder := 0, path.Dir(step.Path); n < step.Prune; n, folder = n+1, path.Dir(folder) {
			if allowed[folder] = allowed[folder] || inner.Of(t.permit).AllowsFound(capability.FileDelete, folder); !allowed[folder] {
				step.Prune = n
			}
		}
	}
}
