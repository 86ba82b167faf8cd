package files

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/capdock/capdock/internal/shim/wire"
)

const (
	journalName = wire.ReservedPrefix + "journal" // a batch to undo
	doneName    = wire.ReservedPrefix + "done"    // a committed batch to clear up after
	// journalMode is one that a root is unlikely to give its files, so that another user cannot
	// have a file written by the shim and then rename it into a journal.
	journalMode = 0o400
	idLength    = 12
)

type staged struct{ next, old string }

func stagedNames(j *wire.Journal, step int) staged {
	base := fmt.Sprintf("%s%s.%d", wire.ReservedPrefix, j.ID, step)
	return staged{next: base + ".new", old: base + ".old"}
}

func (t tree) begin(j *wire.Journal) error {
	data := wire.Encode(nil, j)
	if len(data) > wire.MaxFileSize {
		return wire.Refuse(wire.TooLarge, "", "the batch has too many long paths; split it")
	}
	err := t.root.Create(journalName, data, journalMode)
	if err != nil {
		return wire.Refuse(wire.ReasonOf(err), "", "a batch of several files must create %s in its root", journalName)
	}
	if err = t.root.Sync(); err != nil {
		_ = t.root.Remove(journalName) // if it cannot be removed, recovery finds nothing to undo
	}
	return err
}

// syncDirs flushes each directory whose entries a batch has changed.
func (t tree) syncDirs(j *wire.Journal) error {
	synced := map[string]bool{}
	paths := slices.Clone(j.Dirs)
	for _, step := range j.Steps {
		paths = append(paths, step.Path)
	}
	for _, p := range paths {
		if parent := path.Dir(p); !synced[parent] {
			synced[parent] = true
			if err := t.at(p, func(dir Dir, _ string) error { return dir.Sync() }); err != nil {
				return err
			}
		}
	}
	return nil
}

// finish commits a batch whose files are all in place.
func (t tree) finish(j *wire.Journal) error {
	if err := t.syncDirs(j); err != nil {
		return err
	}
	if err := t.root.Rename(journalName, doneName); err != nil {
		return err
	}
	if t.root.Sync() == nil { // otherwise a power cut could still need the old files
		t.clear(j)
	}
	return nil
}

// clear removes a committed batch's old files. One that cannot be removed only takes up space.
func (t tree) clear(j *wire.Journal) {
	for i, step := range j.Steps {
		_ = t.at(step.Path, func(dir Dir, _ string) error { return dir.Remove(stagedNames(j, i).old) })
	}
	_ = t.root.Remove(doneName)
}

// ours reports whether a journal of the shim's own user is there. Code in the container can forge
// one, but only as that user, and recovery stays below the root and follows no link: so a forgery
// can do nothing that its author could not do directly.
func (t tree) ours(name string) bool {
	info, err := t.root.Stat(name)
	return err == nil && info.Kind == wire.File && info.Mine
}

func (t tree) interrupted() bool { return t.ours(journalName) || t.ours(doneName) }

// recover undoes a batch that a crash interrupted, or clears up after one. The caller holds the root's lock.
func (t tree) recover() error {
	if t.ours(doneName) {
		j, err := t.readJournal(doneName)
		if err != nil {
			return err
		}
		t.clear(j)
	}
	if !t.ours(journalName) {
		return nil
	}
	j, err := t.readJournal(journalName)
	if err == nil {
		err = t.rollBack(j)
	}
	if err != nil {
		return wire.Refuse(wire.Failed, "", "an interrupted batch cannot be undone (%v); mend that, or remove %s", err, journalName)
	}
	return nil
}

// readJournal returns an empty journal for one that is forged or torn. A batch touches nothing
// until its journal is whole.
func (t tree) readJournal(name string) (*wire.Journal, error) {
	info, err := t.root.Stat(name)
	if err != nil || info.Mode != journalMode || info.Size > wire.MaxFileSize {
		return new(wire.Journal), err
	}
	data, err := load(t.root, name, wire.MaxFileSize)
	if err != nil {
		return nil, err
	}
	if j := new(wire.Journal); wire.Decode(data, j) == nil && plausible(j) {
		return j, nil
	}
	return new(wire.Journal), nil
}

func plausible(j *wire.Journal) bool {
	bad := func(p string) bool { return p == "." || wire.CheckPath(p) != nil }
	return len(j.ID) == idLength && !strings.ContainsAny(j.ID, "/\x00") && len(j.Steps) <= wire.MaxChanges &&
		!slices.ContainsFunc(j.Dirs, bad) && !slices.ContainsFunc(j.Steps, func(s wire.Step) bool { return bad(s.Path) })
}

// rollBack undoes a batch, and only then removes its journal.
func (t tree) rollBack(j *wire.Journal) error {
	if err := t.undo(j); err != nil {
		return err
	}
	return t.root.Remove(journalName)
}

// undo puts back what a batch changed, however far it got. It can be run again.
func (t tree) undo(j *wire.Journal) error {
	var first error
	for i, step := range j.Steps {
		err := t.at(step.Path, func(dir Dir, name string) error { return undoStep(dir, name, stagedNames(j, i), step) })
		if first == nil && err != nil && !isAny(err, wire.NotFound, wire.NotDirectory, wire.IsLink) {
			first = err
		}
	}
	for _, p := range slices.Backward(j.Dirs) {
		_ = t.at(p, Dir.RemoveDir) // this fails, as it should, if something else has put a file in it
	}
	return first
}

// undoStep leaves alone a file that a command has changed since the crash.
func undoStep(dir Dir, name string, staged staged, step wire.Step) error {
	_ = dir.Remove(staged.next) // if it cannot be removed, it only takes up space
	if step.Existed {
		if _, err := dir.Stat(staged.old); err != nil {
			return err // NotFound: the batch never reached this file
		}
	}
	var now wire.Version
	switch data, err := load(dir, name, wire.MaxFileSize); {
	case err == nil:
		now = wire.VersionOf(data)
	case errors.Is(err, wire.NotFound):
		now = wire.Absent
	case !isAny(err, wire.IsLink, wire.NotRegular, wire.TooLarge, wire.Stale):
		return err
	}

	var err error
	switch {
	case step.Existed && (now == step.After || now == wire.Absent):
		err = dir.Rename(staged.old, name)
	case !step.Existed && now == step.After:
		err = dir.Remove(name)
	}
	if err != nil {
		return err
	}
	_ = dir.Remove(staged.old) // still there if it was not restored, or if the rename met a link to the same file
	return dir.Sync()
}

func isAny(err error, reasons ...error) bool {
	return slices.ContainsFunc(reasons, func(reason error) bool { return errors.Is(err, reason) })
}
