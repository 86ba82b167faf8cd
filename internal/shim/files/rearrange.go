package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"

	"github.com/capdock/capdock/internal/shim/wire"
)

// Rearrange carries out one action under the root's lock. After an error nothing has changed, unless
// it wraps [wire.ErrDoubt]. An action that was done in part says so in its result.
func Rearrange(ctx context.Context, fsys FS, r *wire.Rearrangement) (result wire.Rearranged, err error) {
	if err := r.Check(); err != nil {
		return result, err
	}
	t, err := openTree(ctx, fsys, r.Root, true)
	if errors.Is(err, wire.NotFound) && r.Action == wire.MakeFolder {
		return makeFolderAndRoot(ctx, fsys, r)
	} else if err != nil {
		return result, err
	}
	defer t.close()
	switch r.Action {
	case wire.Move:
		return t.move(ctx, r)
	case wire.RemoveAll:
		return t.removeAll(ctx, r)
	case wire.MakeFolder:
		return t.makeFolder(r)
	}
	return t.chmod(ctx, r)
}

func makeFolderAndRoot(ctx context.Context, fsys FS, r *wire.Rearrangement) (wire.Rearranged, error) {
	unmake, err := makeRoot(fsys, r.Root)
	if err != nil {
		return wire.Rearranged{}, err
	}
	t, err := openTree(ctx, fsys, r.Root, true)
	if err == nil {
		_, err = t.makeFolder(r)
		t.close()
	}
	if err != nil {
		unmake()
	}
	return wire.Rearranged{Changed: err == nil}, err
}

func (t tree) makeFolder(r *wire.Rearrangement) (wire.Rearranged, error) {
	err := t.at(r.Path, func(dir Dir, name string) error {
		folder, err := dir.OpenDir(name)
		if err == nil {
			folder.Close()
		}
		return err
	})
	if !errors.Is(err, wire.NotFound) {
		return wire.Rearranged{}, err
	}
	j := &wire.Journal{ID: fixedID(r.Root), Dirs: t.missingDirs([]string{r.Path}, nil)}
	if err = t.makeDirs(j.Dirs, r.Root.Mode); err == nil {
		err = t.at(r.Path, func(dir Dir, name string) error { return placeFolder(dir, name, j.ID, folderMode(r.Root.Mode)) })
	}
	if err != nil {
		_ = t.undo(j) // a failure here leaves only empty folders
		return wire.Rearranged{}, err
	}
	j.Dirs = append(j.Dirs, r.Path)
	return wire.Rearranged{Changed: true}, t.flush(j)
}

// placeFolder stages a folder as a file is staged, so that it never shows with the umask's mode.
func placeFolder(dir Dir, name, id string, mode fs.FileMode) error {
	staged := wire.ReservedPrefix + id + ".folder"
	_ = dir.RemoveDir(staged) // a crash may have left one; if it cannot be removed, Mkdir fails
	err := dir.Mkdir(staged, mode)
	if err == nil {
		err = dir.MoveNew(staged, dir, name)
	}
	if err != nil {
		_ = dir.RemoveDir(staged)
	}
	return err
}

func (t tree) chmod(ctx context.Context, r *wire.Rearrangement) (result wire.Rearranged, err error) {
	err = t.at(r.Path, func(dir Dir, name string) error {
		info, err := dir.Stat(name)
		if err == nil {
			err = info.Regular()
		}
		mode := executable(info.Mode)
		if r.Action == wire.MakePlain {
			mode = plain(info.Mode)
		}
		if result.Changed = mode != info.Mode; err != nil || !result.Changed {
			return err
		}
		return dir.Chmod(name, mode)
	})
	if err != nil || !result.Changed {
		return wire.Rearranged{}, err
	}
	result.Left = t.left(ctx, r.Path)
	return result, t.flush(&wire.Journal{Steps: []wire.Step{{Path: r.Path}}})
}

// left describes a regular file for the audit log. It is empty for anything else.
func (t tree) left(ctx context.Context, p string) (left wire.Left) {
	_ = t.at(p, func(dir Dir, name string) error {
		entry, err := read(ctx, dir, name, &wire.Query{Path: p}, io.Discard, nil)
		if err == nil {
			left = wire.Left{Version: entry.Version, Size: entry.Size}
		}
		return err
	})
	return left
}

// removeAll removes the members that were checked, one by one, and so nothing that has appeared since.
// It cannot be undone, so after a failure it says how far it got.
func (t tree) removeAll(ctx context.Context, r *wire.Rearrangement) (wire.Rearranged, error) {
	top, err := t.recount(ctx, r.Path, r.Checked)
	if err != nil {
		return wire.Rearranged{}, err
	}
	removal := removal{ctx: ctx}
	err = t.at(r.Path, func(dir Dir, _ string) error { return removal.remove(dir, &top, r.Path) })
	result := wire.Rearranged{Changed: true, Removed: removal.removed}
	switch {
	case err == nil:
		return result, t.flush(&wire.Journal{Steps: []wire.Step{{Path: r.Path}}})
	case removal.removed == 0:
		return wire.Rearranged{}, err
	}
	result.Failure = fmt.Sprintf("only %d of its entries were removed: %v", removal.removed, err)
	return result, nil
}

type removal struct {
	ctx     context.Context
	removed int
}

func (r *removal) remove(parent Dir, m *member, p string) (err error) {
	switch {
	case r.ctx.Err() != nil:
		return wire.Abandoned
	case m.kind != wire.Directory:
		err = parent.Remove(m.name)
	default:
		if err = r.empty(parent, m, p); err == nil {
			err = parent.RemoveDir(m.name)
		}
	}
	if err != nil && !errors.Is(err, wire.NotFound) {
		return wire.At(p, err)
	}
	r.removed++
	return nil
}

func (r *removal) empty(parent Dir, m *member, p string) error {
	dir, err := parent.OpenDir(m.name)
	if errors.Is(err, wire.NotFound) {
		return errChanged() // a command may only have renamed it, with all that was to go
	} else if err != nil {
		return err
	}
	defer dir.Close()
	for _, child := range slices.Backward(m.children) {
		if err := r.remove(dir, &child, path.Join(p, child.name)); err != nil {
			return err
		}
	}
	for _, name := range m.leftovers {
		_ = dir.Remove(name) // if it stays, so does the folder, and that is reported
	}
	return nil
}
