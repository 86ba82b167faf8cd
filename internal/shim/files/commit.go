package files

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/capdock/capdock/internal/shim/wire"
)

// commit carries out a plan.
func (t tree) commit(root wire.Root, drafts []*draft) error {
	// A folder makes way for a file last, after what was in it has gone.
	wasFolder := func(d *draft) bool { return d.before.Kind == wire.Directory }
	folders := slices.DeleteFunc(slices.Clone(drafts), func(d *draft) bool { return !wasFolder(d) })
	drafts = append(slices.DeleteFunc(drafts, wasFolder), folders...)
	j := &wire.Journal{Emptied: prunable(drafts)}
	var added []string
	vacated := map[string]bool{}
	for _, d := range drafts {
		j.Steps, vacated[d.Path] = append(j.Steps, d.Step), !d.exists
		if !d.Existed {
			added = append(added, d.Path)
		}
	}
	j.Dirs = t.missingDirs(added, vacated)
	if len(drafts) == 1 {
		return t.commitOne(root, j, drafts)
	}
	return t.commitSeveral(root, j, drafts)
}

// commitOne needs only a rename, so its journal is never written.
func (t tree) commitOne(root wire.Root, j *wire.Journal, drafts []*draft) error {
	j.ID = fixedID(root)
	if err := t.place(j, drafts, root.Mode); err != nil {
		_ = t.undo(j) // the file is unchanged, so a failure here leaves only a temporary file
		return wire.At(root.Path, err)
	}
	defer t.prune(j)
	return t.flush(j)
}

// fixedID names what a change with no journal stages. If a crash leaves that, the next change must find it.
// It differs by root, since two roots can reach one folder through different mounts, with no lock in common.
func fixedID(root wire.Root) string { return string(wire.VersionOf([]byte(root.Path)))[:idLength] }

// flush ends a change that has no way back. A directory that its user may write and not read cannot be
// flushed at all.
func (t tree) flush(j *wire.Journal) error {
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

// place stages every file, and then swaps each one in. A file that is in the way of a new folder goes first.
func (t tree) place(j *wire.Journal, drafts []*draft, mode fs.FileMode) error {
	inTheWay := setOf(j.Dirs)
	swapAll := func(first bool) error {
		for i, d := range drafts {
			if (inTheWay[d.Path] && !d.exists) != first {
				continue
			}
			err := t.at(d.Path, func(dir Dir, name string) error { return swap(dir, name, stagedNames(j, i), d, len(drafts) > 1) })
			if err != nil {
				return err
			}
		}
		return nil
	}
	if err := swapAll(true); err != nil {
		return err
	}
	if err := t.stage(j, drafts, mode); err != nil {
		return err
	}
	return swapAll(false)
}

func setOf(paths []string) map[string]bool {
	set := make(map[string]bool, len(paths))
	for _, p := range paths {
		set[p] = true
	}
	return set
}

// executable lets whoever may read a file run it, or enter it if it is a folder.
func executable(mode fs.FileMode) fs.FileMode {
	const readBits = 0o444
	return mode | mode&readBits>>2
}

func plain(mode fs.FileMode) fs.FileMode {
	const executeBits = 0o111
	return mode &^ executeBits
}

func folderMode(fileMode fs.FileMode) fs.FileMode {
	const owner = 0o700
	return owner | executable(fileMode)
}

// stage does all that needs space, before any file changes.
func (t tree) stage(j *wire.Journal, drafts []*draft, mode fs.FileMode) error {
	if err := t.makeDirs(j.Dirs, mode); err != nil {
		return err
	}
	for i, d := range drafts {
		if !d.exists {
			continue
		}
		err := t.at(d.Path, func(dir Dir, current string) error {
			name := stagedNames(j, i).next
			_ = dir.Remove(name) // a crash may have left one; if it cannot be removed, Create fails
			switch {
			case d.link:
				return dir.Symlink(string(d.data), name)
			case d.Existed && !d.parted:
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
		return setAside(dir, name, staged.old)
	case !d.exists:
		return dir.Remove(name)
	case d.before.Kind == wire.Directory:
		if err := setFolderAside(dir, name, staged.old); err != nil {
			return err
		}
	// With a hard link to the old file, its name is never missing. On a file system without hard
	// links, the name is missing between the two renames.
	case keepOld && d.Existed && dir.Link(name, staged.old) != nil:
		if err := setAside(dir, name, staged.old); err != nil {
			return err
		}
	}
	return dir.Rename(staged.next, name)
}

// setAside renames a file or a link. If a command has put a folder in its place, nothing in that was
// checked, so the batch fails, and undoing it brings the folder back.
func setAside(dir Dir, name, aside string) error {
	if err := dir.Rename(name, aside); err != nil {
		return err
	}
	info, err := dir.Stat(aside)
	if err == nil && info.Kind == wire.Directory {
		return errChanged()
	}
	return err
}
