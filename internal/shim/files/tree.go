package files

import (
	"context"
	"errors"
	"io"
	"path"
	"strings"

	"github.com/capdock/capdock/internal/shim/wire"
)

// A tree is an open root.
type tree struct {
	root  Dir
	above []Dir // the folders on the way to it, from "/"
}

func (t tree) close() {
	t.root.Close()
	for _, dir := range t.above {
		dir.Close()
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
