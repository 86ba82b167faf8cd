package files

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/capdock/capdock/internal/shim/wire"
)

const (
	// lockWait is far longer than a batch takes, so only a stuck or hostile holder reaches it.
	lockWait = 10 * time.Second

	// parentMode is for the folders that are made above a root. Other users' roots may share them.
	parentMode = 0o755
)

// openTree opens a root, and first undoes any batch that a crash left half done. With exclusive, it
// holds the root's lock until it is closed.
func openTree(ctx context.Context, fsys FS, root wire.Root, exclusive bool) (tree, error) {
	t, err := openRoot(fsys, root, nil)
	if err != nil || !exclusive && !t.interrupted() {
		return t, err
	}
	if err = t.lock(ctx); err == nil {
		err = t.recover()
	}
	if err == nil && exclusive {
		return t, nil
	}
	t.close()
	if err != nil {
		return tree{}, wire.At(root.Path, err)
	}
	return openRoot(fsys, root, nil) // a reader lets go of the lock, since a long search must not hold up writers
}

// openRoot goes down to a root. Its path may hold no link either, or whoever can write to its parent
// could move it. For each folder that is missing it calls absent, if that is set, and tries again.
func openRoot(fsys FS, root wire.Root, absent func(parent Dir, name string, isRoot bool) error) (t tree, err error) {
	if err := root.Check(); err != nil {
		return tree{}, err
	}
	if t.root, err = fsys.Top(); err != nil {
		return tree{}, wire.At("/", err)
	}
	names := strings.FieldsFunc(root.Path, func(r rune) bool { return r == '/' })
	for i, name := range names {
		next, err := t.root.OpenDir(name)
		if errors.Is(err, wire.NotFound) && absent != nil {
			if err := absent(t.root, name, i == len(names)-1); err != nil {
				t.close()
				return tree{}, wire.Refuse(wire.ReasonOf(err), root.Path, "the root's folder is missing, and cannot be made")
			}
			next, err = t.root.OpenDir(name)
		}
		if err != nil {
			t.close()
			return tree{}, wire.Refuse(wire.ReasonOf(err), root.Path, "a root must be the real path of a directory")
		}
		t.above, t.root = append(t.above, t.root), next
	}
	return t, nil
}

// makeRoot makes a root's folder and those above it. unmake removes the ones that it made, if they are empty.
func makeRoot(fsys FS, root wire.Root) (unmake func(), err error) {
	made := 0
	t, err := openRoot(fsys, root, func(parent Dir, name string, isRoot bool) error {
		mode := fs.FileMode(parentMode)
		if isRoot {
			mode = folderMode(root.Mode)
		}
		switch err := parent.Mkdir(name, mode); {
		case errors.Is(err, wire.Exists):
			return nil
		case err != nil:
			return err
		}
		made++
		if err := parent.Sync(); !errors.Is(err, wire.Permission) {
			return err
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	t.close()
	return func() {
		if t, err := openRoot(fsys, root, nil); err == nil {
			defer t.close()
			folder := root.Path
			for _, parent := range slices.Backward(t.above[len(t.above)-made:]) {
				_ = parent.RemoveDir(path.Base(folder)) // this fails, as it should, if something else has put a file in it
				folder = path.Dir(folder)
			}
		}
	}, nil
}

// A missingRoot acts as an empty folder, so that a batch can be planned before its root is made.
type missingRoot struct{ Dir }

func (missingRoot) OpenDir(string) (Dir, error) { return nil, wire.NotFound }
func (missingRoot) Stat(string) (Info, error)   { return Info{}, wire.NotFound }

// lock takes the root's lock, and a shared lock on each folder above it, so that batches on roots
// that overlap exclude each other too. It polls, because a blocking flock would cost a thread and
// could not be cancelled.
func (t tree) lock(ctx context.Context) error {
	const firstPause, longestPause = 100 * time.Microsecond, 5 * time.Millisecond
	giveUp := time.Now().Add(lockWait)
	await := func(try func() error) error {
		for pause := firstPause; ; pause = min(2*pause, longestPause) {
			if err := try(); !errors.Is(err, wire.Busy) || time.Now().After(giveUp) {
				return err
			}
			if ctx.Err() != nil {
				return wire.Abandoned
			}
			time.Sleep(pause)
		}
	}
	for _, dir := range t.above {
		// A folder that this user cannot read, or whose file system has no locks, is no reason to refuse.
		if err := await(dir.TryShare); isAny(err, wire.Busy, wire.Abandoned) {
			return err
		}
	}
	return await(t.root.TryLock)
}
