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
func (t tree) commit(root wire.Root, drafts []*draft) error {
	j := &wire.Journal{Dirs: t.missingDirs(drafts)}
	for _, d := range drafts {
		j.Steps = append(j.Steps, d.Step)
	}
	if len(drafts) == 1 {
		return t.commitOne(root, j, drafts)
	}
	return t.commitSeveral(root, j, drafts)
}

// commitOne needs only a rename, so its journal is never written.
func (t tree) commitOne(root wire.Root, j *wire.Journal, drafts []*draft) error {
	// A staged file that a crash leaves must be found by the next write, so its name is fixed. The name
	// differs by root, since two roots can reach one folder through different mounts, with no lock in common.
	j.ID = string(wire.VersionOf([]byte(root.Path)))[:idLength]
	if err := t.place(j, drafts, root.Mode); err != nil {
		_ = t.undo(j) // the file is unchanged, so a failure here leaves only a temporary file
		return wire.At(root.Path, err)
	}
	// The old file is gone, so there is no way back. A directory that its user may write and not
	// read cannot be flushed at all.
	if err := t.syncDirs(j); err != nil && !errors.Is(err, wire.Permission) {
		return fmt.Errorf("%w: the change is made, but a power cut may undo it (%s)", wire.ErrDoubt, err.Error())
	}
	return nil
}

// commitSeveral writes the journal first, keeps each old file under a second name as the new one
// takes its place, and commits them all by renaming the journal. Until then the journal says how to
// go back, and afterwards what to clear away.
func (t tree) commitSeveral(root wire.Root, j *wire.Journal, drafts []*draft) error {
	j.ID = rand.Text()[:idLength]
	if err := t.begin(j); err != nil {
		return wire.At(root.Path, err)
	}
	err := t.place(j, drafts, root.Mode)
	if err == nil {
		err = t.finish(j)
	}
	if err == nil {
		return nil
	}
	if undoErr := t.rollBack(j); undoErr != nil {
		return fmt.Errorf("%w: the batch failed (%s), and so did undoing it (%s)", wire.ErrDoubt, err.Error(), undoErr.Error())
	}
	return wire.At(root.Path, err)
}

// place stages every file, and then swaps each one in.
func (t tree) place(j *wire.Journal, drafts []*draft, mode fs.FileMode) error {
	if err := t.stage(j, drafts, mode); err != nil {
		return err
	}
	keepOld := len(drafts) > 1
	for i, d := range drafts {
		err := t.at(d.Path, func(dir Dir, name string) error { return swap(dir, name, stagedNames(j, i), d, keepOld) })
		if err != nil {
			return err
		}
	}
	return nil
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

// executable lets whoever may read a file run it, or enter it if it is a folder.
func executable(mode fs.FileMode) fs.FileMode {
	const readBits = 0o444
	return mode | mode&readBits>>2
}

func folderMode(fileMode fs.FileMode) fs.FileMode {
	const owner = 0o700
	return owner | executable(fileMode)
}

// stage does all that needs space, before any file changes.
func (t tree) stage(j *wire.Journal, drafts []*draft, mode fs.FileMode) error {
	for _, p := range j.Dirs {
		err := t.at(p, func(dir Dir, name string) error { return dir.Mkdir(name, folderMode(mode)) })
		if err != nil && !errors.Is(err, wire.Exists) {
			return err
		}
	}
	for i, d := range drafts {
		if !d.exists {
			continue
		}
		err := t.at(d.Path, func(dir Dir, current string) error {
			name := stagedNames(j, i).next
			_ = dir.Remove(name) // a crash may have left one; if it cannot be removed, Create fails
			if d.Existed && !d.parted {
				return dir.CreateSuccessor(name, d.data, d.mode, current)
			}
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
	// With a hard link to the old file, its name is never missing. On a file system without hard
	// links, the name is missing between the two renames.
	if keepOld && d.Existed && dir.Link(name, staged.old) != nil {
		if err := dir.Rename(name, staged.old); err != nil {
			return err
		}
	}
	return dir.Rename(staged.next, name)
}
