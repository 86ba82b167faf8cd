package files

import (
	"context"
	"errors"

	"github.com/capdock/capdock/internal/shim/wire"
)

// Apply makes all of a batch's changes or none. It returns the version and size that each change's file has
// afterwards. An error wraps [wire.ErrDoubt] if the batch could not be undone.
func Apply(ctx context.Context, fsys FS, batch *wire.Batch) (left []wire.Left, changed bool, err error) {
	t, err := openTree(ctx, fsys, batch.Root, true)
	if errors.Is(err, wire.NotFound) {
		return applyToMissingRoot(ctx, fsys, batch)
	} else if err != nil {
		return nil, false, err
	}
	return t.apply(ctx, batch)
}

// applyToMissingRoot makes the root's folder, and removes it again unless the batch puts a file in it.
func applyToMissingRoot(ctx context.Context, fsys FS, batch *wire.Batch) (left []wire.Left, changed bool, err error) {
	left, drafts, err := tree{root: missingRoot{}}.plan(ctx, batch)
	if len(drafts) == 0 {
		return left, false, err
	}
	unmake, err := makeRoot(fsys, batch.Root)
	if err != nil {
		return nil, false, err
	}
	t, err := openTree(ctx, fsys, batch.Root, true)
	if err == nil {
		left, changed, err = t.apply(ctx, batch)
	}
	if err != nil {
		unmake()
	}
	return left, changed, err
}

// apply plans the batch and commits it. It closes the tree.
func (t tree) apply(ctx context.Context, batch *wire.Batch) (left []wire.Left, changed bool, err error) {
	defer t.close()
	left, drafts, err := t.plan(ctx, batch)
	if len(drafts) == 0 {
		return left, false, err
	}
	if err := t.commit(batch.Root, drafts); err != nil {
		return nil, false, err
	}
	return left, true, nil
}

// plan returns what each change's file will be, and the files that must change for that.
func (t tree) plan(ctx context.Context, batch *wire.Batch) (left []wire.Left, drafts []*draft, err error) {
	p := &plan{tree: t, rules: batch.Root, byPath: map[string]*draft{}, sources: map[string]source{}}
	for i := range batch.Changes {
		if ctx.Err() != nil {
			return nil, nil, wire.Abandoned
		}
		if err := p.add(&batch.Changes[i]); err != nil {
			return nil, nil, wire.At(batch.Changes[i].Path, err)
		}
	}
	for _, d := range p.drafts {
		if d.After = wire.Absent; d.exists {
			d.After = wire.VersionOf(d.data)
		}
		if !p.same(d) {
			drafts = append(drafts, d)
		}
	}
	if err := p.checkReplacedFolders(ctx, drafts); err != nil {
		return nil, nil, err
	}
	for _, change := range batch.Changes {
		d := p.byPath[change.Path]
		left = append(left, wire.Left{Version: d.After, Size: int64(len(d.data))})
	}
	return left, drafts, nil
}
