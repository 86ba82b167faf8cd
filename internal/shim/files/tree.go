package files

import (
	"context"
	"errors"
	"io"
	"path"
	"strings"
	"time"

	"github.com/capdock/capdock/internal/shim/wire"
)

// lockWait is far longer than a batch takes, so only a stuck or hostile holder reaches it.
const lockWait = 10 * time.Second

// A tree is an open root.
type tree struct{ root Dir }

// openTree opens a root, and first undoes any batch that a crash left half done. With exclusive, it
// holds the root's lock until it is closed.
//
// The root's own path may hold no link either, or whoever can write to its parent could move it.
func openTree(ctx context.Context, fsys FS, root wire.Root, exclusive bool) (tree, error) {
	if err := root.Check(); err != nil {
		return tree{}, err
	}
	top, err := fsys.Top()
	if err != nil {
		return tree{}, wire.At("/", err)
	}
	defer top.Close()
	dir, err := descend(top, path.Join(".", root.Path))
	if err != nil {
		return tree{}, wire.Refuse(wire.ReasonOf(err), root.Path, "a root must be the real path of an existing directory")
	}
	t := tree{dir}
	if !exclusive && !t.interrupted() {
		return t, nil
	}
	if err = t.lock(ctx); err == nil {
		err = t.recover()
	}
	if err == nil && exclusive {
		return t, nil
	}
	defer t.close()
	if err != nil {
		return tree{}, wire.At(root.Path, err)
	}
	// A reader lets go of the lock, since a long search must not hold up writers.
	if dir, err = t.root.OpenDir("."); err != nil {
		return tree{}, wire.At(root.Path, err)
	}
	return tree{dir}, nil
}

func (t tree) close() { t.root.Close() }

// lock polls, because a blocking flock would cost a thread and could not be cancelled.
func (t tree) lock(ctx context.Context) error {
	const firstPause, longestPause = 100 * time.Microsecond, 5 * time.Millisecond
	giveUp := time.Now().Add(lockWait)
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		if err := t.root.TryLock(); !errors.Is(err, wire.Busy) || time.Now().After(giveUp) {
			return err
		}
		if ctx.Err() != nil {
			return wire.Abandoned
		}
		time.Sleep(pause)
	}
}

// descend opens the directory at a clean relative path.
func descend(from Dir, rel string) (Dir, error) {
	dir := from
	for name := range strings.SplitSeq(rel, "/") {
		next, err := dir.OpenDir(name)
		if dir != from {
			dir.Close()
		}
		if err != nil {
			return nil, err
		}
		dir = next
	}
	return dir, nil
}

// at calls f with the directory that holds p, and p's name in it. It is the only way from a path to
// a file, and so it checks the path, whoever gave it.
func (t tree) at(p string, f func(dir Dir, name string) error) error {
	if err := wire.CheckPath(p); err != nil {
		return err
	}
	dir := t.root
	if parent := path.Dir(p); parent != "." {
		var err error
		if dir, err = descend(t.root, parent); err != nil {
			return wire.At(p, err)
		}
		defer dir.Close()
	}
	if err := f(dir, path.Base(p)); err != nil {
		return wire.At(p, err)
	}
	return nil
}

// checkRegular comes before an open, because merely opening a device or a FIFO can have an effect.
func checkRegular(dir Dir, name string) error {
	info, err := dir.Stat(name)
	if err != nil {
		return err
	}
	return info.Regular()
}

func open(dir Dir, name string) (File, Info, error) {
	if err := checkRegular(dir, name); err != nil {
		return nil, Info{}, err
	}
	return dir.Open(name)
}

// load reads a whole file of at most limit bytes.
func load(dir Dir, name string, limit int64) ([]byte, error) {
	file, info, err := open(dir, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info.Size > limit {
		return nil, errTooLarge()
	}
	data := make([]byte, info.Size+1)
	n, err := io.ReadFull(file, data)
	switch {
	case err == nil:
		return nil, wire.Refuse(wire.Stale, "", "it grew while it was being read")
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return data[:n], nil
	}
	return nil, err
}

func errTooLarge() error {
	return wire.Refuse(wire.TooLarge, "", "the files of one batch may hold %d MiB together", wire.MaxFileSize>>20)
}

// cancellable stops a long read when its caller has gone.
type cancellable struct {
	ctx context.Context
	io.Reader
}

func (c cancellable) Read(p []byte) (int, error) {
	if c.ctx.Err() != nil {
		return 0, wire.Abandoned
	}
	return c.Reader.Read(p)
}
