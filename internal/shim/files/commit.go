package files

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path"

	"github.com/capdock/capdock/internal/shim/wire"
)

// commit carries out a plan.
//
// One file needs only a rename. Several need a journal: it is written first, each old file is kept
// under a second name as the new one takes its place, and renaming the journal commits them all.
// Until then the journal says how to go back, and afterwards what to clear away.
func (t tree) commit(root wire.Root, drafts []*draft) error {
	// Without a journal to name it, a staged file that a crash leaves must be found by the next
	// write, so its name is fixed. Roots that overlap have separate locks, and so separate names.
	j := &wire.Journal{ID: string(wire.VersionOf([]byte(root.Path)))[:idLength], Dirs: t.missingDirs(drafts)}
	for _, d := range drafts {
		j.Steps = append(j.Steps, d.Step)
	}
	journaled := len(drafts) > 1
	if journaled {
		j.ID = rand.Text()[:idLength]
		if err := t.begin(j); err != nil {
			return wire.At(root.Path, err)
		}
	}

	err := t.stage(j, drafts, root.Mode)
	for i := 0; i < len(drafts) && err == nil; i++ {
		err = t.at(drafts[i].Path, func(dir Dir, name string) error {
			return swap(dir, name, stagedNames(j, i), drafts[i], journaled)
		})
	}
	if err == nil && !journaled {
		// The old file is gone, so there is no way back. A directory that its user may write and not
		// read cannot be flushed at all.
		if err := t.syncDirs(j); err != nil && !errors.Is(err, wire.Permission) {
			return fmt.Errorf("%w: the change is made, but a power cut may undo it (%s)", wire.ErrDoubt, err.Error())
		}
		return nil
	}
	if err == nil {
		err = t.finish(j)
	}
	if err == nil {
		return nil
	}
	undoErr := t.undo(j)
	if undoErr == nil && journaled {
		undoErr = t.root.Remove(journalName)
	}
	if undoErr != nil && journaled {
		return fmt.Errorf("%w: the batch failed (%s), and so did undoing it (%s)", wire.ErrDoubt, err.Error(), undoErr.Error())
	}
	return wire.At(root.Path, err)
}

// missingDirs lists the directories to make, parents first.
func (t tree) missingDirs(drafts []*draft) (missing []string) {
	seen := map[string]bool{".": true}
	var need func(dir string)
	need = func(dir string) {
		if seen[dir] {
			return
		}
		seen[dir] = true
		err := t.at(dir, func(parent Dir, name string) error {
			_, err := parent.Stat(name)
			return err
		})
		if errors.Is(err, wire.NotFound) {
			need(path.Dir(dir))
			missing = append(missing, dir)
		}
	}
	for _, d := range drafts {
		if !d.Existed {
			need(path.Dir(d.Path))
		}
	}
	return missing
}

// stage does all that needs space, before any file changes.
func (t tree) stage(j *wire.Journal, drafts []*draft, mode fs.FileMode) error {
	const owner, readBits = 0o700, 0o444
	dirMode := owner | mode | mode&readBits>>2 // whoever may read the files may enter
	for _, p := range j.Dirs {
		err := t.at(p, func(dir Dir, name string) error { return dir.Mkdir(name, dirMode) })
		if err != nil && !errors.Is(err, wire.Exists) {
			return err
		}
	}
	for i, d := range drafts {
		if !d.exists {
			continue
		}
		err := t.at(d.Path, func(dir Dir, _ string) error {
			name := stagedNames(j, i).next
			_ = dir.Remove(name) // if one is left and stays, Create says so
			return dir.Create(name, d.data, d.mode)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func swap(dir Dir, name string, staged staged, d *draft, keepOld bool) error {
	switch {
	case !d.exists && keepOld:
		return dir.Rename(name, staged.old)
	case !d.exists:
		return dir.Remove(name)
	}
	// A second link keeps the name in place throughout. Where links are not to be had, it is
	// missing between the two renames.
	if keepOld && d.Existed && dir.Link(name, staged.old) != nil {
		if err := dir.Rename(name, staged.old); err != nil {
			return err
		}
	}
	return dir.Rename(staged.next, name)
}
