package files

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"github.com/capdock/capdock/internal/shim/wire"
)

// A move is a rearrangement's plan: folders to make, and then renames.
type move struct {
	tree
	*wire.Rearrangement
	journal wire.Journal
	modes   map[string]fs.FileMode // of the folders that stand in for old ones
	renamed int
}

// move gives a new path to the members that were checked, wholly or not at all.
func (t tree) move(ctx context.Context, r *wire.Rearrangement) (wire.Rearranged, error) {
	top, err := t.recount(ctx, r.Path, r.Checked)
	if err != nil {
		return wire.Rearranged{}, err
	}
	if _, err := t.stat(r.To); err == nil {
		return wire.Rearranged{}, wire.Refuse(wire.Exists, r.To, "a move replaces nothing; give the whole new path, or delete what is there")
	} else if !errors.Is(err, wire.NotFound) {
		return wire.Rearranged{}, err
	}
	m := t.newMove(r)
	m.journal.Moves = []wire.Renaming{{From: r.Path, To: r.To}}
	if top.kind != wire.Directory {
		err = m.commitOne(ctx)
		return wire.Rearranged{Changed: true, Left: t.left(ctx, r.To)}, err
	}
	if err = m.commit(ctx); errors.Is(err, wire.Crossing) {
		return t.moveByEntry(ctx, r, &top)
	}
	return wire.Rearranged{Changed: true}, err
}

// moveByEntry is for a folder of the image, which overlayfs cannot rename, though it can rename its files.
func (t tree) moveByEntry(ctx context.Context, r *wire.Rearrangement, top *member) (wire.Rearranged, error) {
	m := t.newMove(r)
	j := &m.journal
	top.each(".", func(entry *member, rel string) {
		if from, to := path.Join(r.Path, rel), path.Join(r.To, rel); entry.kind == wire.Directory {
			j.Dirs, j.Emptied, m.modes[to] = append(j.Dirs, to), append(j.Emptied, from), entry.mode
		} else {
			j.Moves = append(j.Moves, wire.Renaming{From: from, To: to})
		}
	})
	slices.Reverse(j.Emptied)
	if err := m.commit(ctx); err != nil {
		return wire.Rearranged{}, err
	}
	result := wire.Rearranged{Changed: true}
	if _, err := t.stat(r.Path); err == nil {
		result.Failure = "all that was checked has moved, but the old folder cannot be removed; it may hold something new"
	}
	return result, nil
}

func (t tree) newMove(r *wire.Rearrangement) *move {
	j := wire.Journal{ID: rand.Text()[:idLength], Dirs: t.missingDirs([]string{r.To}, nil)}
	return &move{tree: t, Rearrangement: r, journal: j, modes: map[string]fs.FileMode{}}
}

// commitOne needs only a rename, so its journal is never written.
func (m *move) commitOne(ctx context.Context) error {
	if err := m.carry(ctx); err != nil {
		return m.goBack(err, m.undo)
	}
	return m.flush(&m.journal)
}

// commit writes a journal, so that a crash cannot leave a folder moved that was never counted again.
func (m *move) commit(ctx context.Context) error {
	if err := m.begin(&m.journal); err != nil {
		return wire.At(m.Root.Path, err)
	}
	err := m.carry(ctx)
	if err == nil {
		err = m.finish(&m.journal)
	}
	if err != nil {
		return m.goBack(err, m.rollBack)
	}
	return nil
}

// carry makes the renames, and then counts what has arrived. A rename takes along whatever a command has
// put in the folder since it was last counted.
func (m *move) carry(ctx context.Context) error {
	for _, p := range m.journal.Dirs {
		mode, kept := m.modes[p]
		if !kept {
			mode = folderMode(m.Root.Mode)
		}
		if err := m.at(p, func(dir Dir, name string) error { return dir.Mkdir(name, mode) }); err != nil {
			return err
		}
	}
	for _, step := range m.journal.Moves {
		if ctx.Err() != nil {
			return wire.Abandoned
		}
		if err := m.rename(step.From, step.To); err != nil {
			return err
		}
		m.renamed++
	}
	_, err := m.recount(ctx, m.To, m.Checked)
	if err != nil && !errors.Is(err, wire.Abandoned) {
		return wire.At(m.Path, errChanged())
	}
	return err
}

// goBack undoes a move that failed with cause. It knows which renames were made, so unlike the recovery
// from a crash, it demands that each of them be reversed.
func (m *move) goBack(cause error, clearUp func(*wire.Journal) error) error {
	var err error
	for _, step := range slices.Backward(m.journal.Moves[:m.renamed]) {
		if err = m.rename(step.To, step.From); err != nil {
			break
		}
	}
	if m.journal.Moves = nil; err == nil {
		err = clearUp(&m.journal)
	}
	if err != nil {
		return fmt.Errorf("%w: the move failed (%s), and so did undoing it (%s)", wire.ErrDoubt, cause.Error(), err.Error())
	}
	return wire.At(m.Path, cause)
}

// rename replaces nothing.
func (t tree) rename(from, to string) error {
	return t.at(from, func(source Dir, name string) error {
		return t.at(to, func(destination Dir, newName string) error {
			err := source.MoveNew(name, destination, newName)
			if err != nil && !errors.Is(err, wire.Exists) {
				return wire.At(from, err)
			}
			return err
		})
	})
}

func (t tree) stat(p string) (info Info, err error) {
	err = t.at(p, func(dir Dir, name string) (err error) {
		info, err = dir.Stat(name)
		return err
	})
	return info, err
}
