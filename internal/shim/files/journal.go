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

	stagedSuffix = ".new"
)

type staged struct{ next, old string }

func stagedNames(j *wire.Journal, step int) staged {
	base := fmt.Sprintf("%s%s.%d", wire.ReservedPrefix, j.ID, step)
	return staged{next: base + stagedSuffix, old: base + ".old"}
}

func (t tree) begin(j *wire.Journal) error {
	data := wire.Encode(nil, j)
	if len(data) > wire.MaxFileSize {
		return wire.Refuse(wire.TooLarge, "", "the batch has too many long paths; split it")
	}
	err := t.root.Create(journalName, data, journalMode)
	if err != nil {
		return wire.Refuse(wire.ReasonOf(err), "", "a change of several files must create %s in its root", journalName)
	}
	if err = t.root.Sync(); err != nil {
		_ = t.root.Remove(journalName) // if it cannot be removed, recovery finds nothing to undo
	}
	return err
}

// syncDirs flushes each directory whose entries a batch has changed.
func (t tree) syncDirs(j *wire.Journal) error {
	synced := map[string]bool{}
	sync := func(p string) error {
		if synced[path.Dir(p)] {
			return nil
		}
		synced[path.Dir(p)] = true
		return t.at(p, func(dir Dir, _ string) error { return dir.Sync() })
	}
	paths := slices.Clone(j.Dirs)
	for _, move := range j.Moves {
		paths = append(paths, move.From, move.To)
	}
	for _, p := range paths {
		if err := sync(p); err != nil {
			return err
		}
	}
	for _, step := range j.Steps {
		// A deleted file's folder may have made way for a file or a link.
		if err := sync(step.Path); err != nil && (step.After != wire.Absent || !isAny(err, wire.NotDirectory, wire.IsLink)) {
			return err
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
		_ = t.at(step.Path, func(dir Dir, _ string) error {
			old := stagedNames(j, i).old
			if err := dir.Remove(old); !errors.Is(err, wire.NotRegular) {
				return err
			}
			return clearFolder(dir, old)
		})
	}
	t.prune(j)
	_ = t.root.Remove(doneName)
}

// prune removes the folders that a change has emptied. It fails, as it should, on one that holds anything.
func (t tree) prune(j *wire.Journal) {
	for _, p := range j.Emptied {
		_ = t.at(p, Dir.RemoveDir)
	}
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
		!slices.ContainsFunc(j.Dirs, bad) && !slices.ContainsFunc(j.Steps, func(s wire.Step) bool { return bad(s.Path) }) &&
		!slices.ContainsFunc(j.Emptied, bad) && !slices.ContainsFunc(j.Moves, func(r wire.Renaming) bool { return bad(r.From) || bad(r.To) })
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
	note := func(err error) {
		if first == nil && err != nil && !isAny(err, wire.NotFound, wire.NotDirectory, wire.IsLink) {
			first = err
		}
	}
	for _, move := range slices.Backward(j.Moves) {
		if err := t.rename(move.To, move.From); !errors.Is(err, wire.Exists) { // it never moved, or a command has been there since
			note(err)
		}
	}
	// A file that made way for a folder can come back only when that has gone.
	madeWay := setOf(j.Dirs)
	undoSteps := func(last bool) {
		for i, step := range slices.Backward(j.Steps) {
			if (madeWay[step.Path] && step.Existed) == last {
				note(t.at(step.Path, func(dir Dir, name string) error { return undoStep(dir, name, stagedNames(j, i), step) }))
			}
		}
	}
	undoSteps(false)
	for _, p := range slices.Backward(j.Dirs) {
		_ = t.at(p, Dir.RemoveDir) // this fails, as it should, if something else has put a file in it
	}
	undoSteps(true)
	return first
}

// undoStep leaves alone a file that a command has changed since the crash.
func undoStep(dir Dir, name string, staged staged, step wire.Step) error {
	_ = dir.Remove(staged.next) // if it cannot be removed, it only takes up space
	old, err := dir.Stat(staged.old)
	if step.Existed && err != nil {
		return err // NotFound: the batch never reached this file
	}
	now, err := versionAt(dir, name)
	if err == nil && now == step.After && now != wire.Absent && (!step.Existed || old.Kind == wire.Directory) {
		now, err = wire.Absent, dir.Remove(name)
	}
	if err == nil && step.Existed && (now == step.After || now == wire.Absent) {
		err = dir.Rename(staged.old, name)
	}
	if err != nil {
		return err
	}
	_ = dir.Remove(staged.old) // still there if it was not restored, or if the rename met a link to the same file
	return dir.Sync()
}

// versionAt returns the version of a file or a link, and none for anything that a batch cannot have put there.
func versionAt(dir Dir, name string) (wire.Version, error) {
	var data []byte
	info, err := dir.Stat(name)
	if err == nil {
		data, err = content(dir, name, info.Kind, wire.MaxFileSize)
	}
	switch {
	case err == nil:
		return wire.VersionOf(data), nil
	case errors.Is(err, wire.NotFound):
		return wire.Absent, nil
	case isAny(err, wire.IsLink, wire.NotRegular, wire.TooLarge, wire.Stale):
		return "", nil
	}
	return "", err
}

func isAny(err error, reasons ...error) bool {
	return slices.ContainsFunc(reasons, func(reason error) bool { return errors.Is(err, reason) })
}
