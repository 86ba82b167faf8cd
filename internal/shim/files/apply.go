package files

import (
	"bytes"
	"context"
	"errors"
	"io/fs"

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
	p := &plan{tree: t, rules: batch.Root, byPath: map[string]*draft{}}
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
	for _, change := range batch.Changes {
		d := p.byPath[change.Path]
		left = append(left, wire.Left{Version: d.After, Size: int64(len(d.data))})
	}
	return left, drafts, nil
}

// A plan works a batch out in memory, so that a refusal comes before anything is touched.
type plan struct {
	tree
	rules        wire.Root
	drafts       []*draft
	byPath       map[string]*draft
	loaded, made int64 // bytes
	effort       effort
}

// A draft is one file, as it is and as it will be.
type draft struct {
	wire.Step
	before   Info
	original []byte // nil until it is needed

	exists bool
	data   []byte
	mode   fs.FileMode
	dirty  bool // a change has set data, which then takes the place of original
	parted bool // the batch deletes it, so a later write to its name inherits no owner, mode or attributes
	blind  bool // the caller may not learn whether it held this content already
}

func (p *plan) draft(path string) (*draft, error) {
	if d := p.byPath[path]; d != nil {
		return d, nil
	}
	d := &draft{Step: wire.Step{Path: path}}
	err := p.at(path, func(dir Dir, name string) (err error) {
		if d.before, err = dir.Stat(name); err != nil {
			return err
		}
		d.Existed, d.exists, d.mode = true, true, d.before.Mode
		return d.before.Regular()
	})
	if err != nil && !errors.Is(err, wire.NotFound) {
		return nil, err
	}
	p.byPath[path], p.drafts = d, append(p.drafts, d)
	return d, nil
}

func (p *plan) original(d *draft) ([]byte, error) {
	if d.original != nil || !d.Existed {
		return d.original, nil
	}
	err := p.at(d.Path, func(dir Dir, name string) (err error) {
		d.original, err = load(dir, name, wire.MaxFileSize-p.loaded)
		return err
	})
	p.loaded += int64(len(d.original))
	return d.original, err
}

// same reports whether the file is as the batch would leave it.
func (p *plan) same(d *draft) bool {
	if !d.exists || !d.Existed {
		return d.exists == d.Existed
	}
	if d.mode != d.before.Mode || d.parted || d.blind || int64(len(d.data)) != d.before.Size {
		return false
	}
	original, err := p.original(d)
	return err == nil && bytes.Equal(original, d.data)
}

func (p *plan) checkVersion(d *draft, want wire.Version) error {
	switch {
	case want == "" || want == wire.Absent && !d.Existed:
		return nil
	case want == wire.Absent:
		return wire.Refuse(wire.Stale, "", "it exists")
	case !d.Existed:
		return wire.Refuse(wire.Stale, "", "it does not exist")
	}
	original, err := p.original(d)
	if err == nil && wire.VersionOf(original) != want {
		return wire.Stale
	}
	return err
}

func (p *plan) add(change *wire.Change) error {
	d, err := p.draft(change.Path)
	if err != nil {
		return err
	}
	if err := p.checkVersion(d, change.IfVersion); err != nil {
		return err
	}
	data, err := p.result(d, change)
	if err != nil {
		return err
	}
	if p.made += int64(len(data) - len(d.data)); p.made > wire.MaxFileSize {
		return errTooLarge()
	}
	if !d.exists || change.Op == wire.Write && p.rules.Impose {
		d.mode = p.rules.Mode
	}
	if change.Executable {
		d.mode = executable(d.mode)
	}
	d.parted, d.blind = d.parted || change.Op == wire.Delete, d.blind || change.Blind
	d.data, d.dirty, d.exists = data, true, change.Op != wire.Delete
	return nil
}

// result returns the file's content after one more change.
func (p *plan) result(d *draft, change *wire.Change) (data []byte, err error) {
	switch {
	case change.Op == wire.Write:
		return change.Data, nil
	case change.Op == wire.Delete && len(change.Hunks) == 0:
		return nil, nil
	case change.Creates && d.exists:
		return nil, wire.Exists
	case !change.Creates && !d.exists:
		return nil, wire.NotFound
	}
	if data = d.data; !d.dirty {
		if data, err = p.original(d); err != nil {
			return nil, err
		}
	}
	if err := p.effort.spend(len(data)); err != nil {
		return nil, err
	}
	if change.Op == wire.Edit {
		return edit(data, change)
	}
	if data, err = p.effort.patch(data, change.Hunks); change.Op == wire.Delete && len(bytes.TrimPrefix(data, byteOrderMark)) > 0 {
		return nil, wire.Refuse(wire.NoMatch, "", "the file has lines that the diff does not remove")
	}
	return data, err
}
