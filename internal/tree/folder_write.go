package tree

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/capdock/capdock/internal/shim/wire"
	"github.com/capdock/capdock/internal/trail"
)

// CheckEmpty refuses anything but an empty folder, or a name that is free.
func CheckEmpty(name string) error {
	top, err := openEmpty(name)
	if err == nil {
		return top.Close()
	} else if errors.Is(err, fs.ErrNotExist) && name != "" {
		return nil
	}
	return err
}

// openEmpty trusts the folders above name, which are the caller's choice.
func openEmpty(name string) (*os.Root, error) {
	if name == "" {
		return nil, errors.New("the folder's name is empty")
	}
	name = filepath.Clean(name)
	named, err := os.Lstat(name)
	if err != nil {
		return nil, err
	}
	if !named.IsDir() {
		return nil, fmt.Errorf("%s is a file or a link; give an empty or new folder", name)
	}
	top, err := os.OpenRoot(name)
	if err != nil {
		return nil, err
	}
	opened, err := top.Stat(".")
	found, listErr := children(top, 1)
	switch err = cmp.Or(err, listErr); {
	case err != nil:
	case !os.SameFile(named, opened):
		err = errChanged(name)
	case len(found) > 0:
		err = fmt.Errorf("%s is not empty; give an empty or new folder", name)
	default:
		return top, nil
	}
	top.Close()
	return nil, err
}

// NewFolder returns a sink that fills an empty or new folder of this machine. It makes every name afresh, so
// it replaces nothing and writes through no link. A tree that is not whole is left with whole files, and no links.
func NewFolder(name string) (Sink, error) {
	if err := os.MkdirAll(name, folderMode); err != nil {
		return nil, err
	}
	top, err := openEmpty(name)
	if err != nil {
		return nil, err
	}
	return &folderSink{name: name, top: top, folders: newTrail(top), buf: make([]byte, wire.MaxChunk)}, nil
}

type folderSink struct {
	name    string
	top     *os.Root
	folders *trail.Trail[*os.Root]
	links   []string
	buf     []byte
}

func (f *folderSink) Add(h *wire.Header, content io.Reader) error {
	if filepath.Separator != '/' && strings.ContainsAny(h.Path+h.Target, `\:`) {
		return fmt.Errorf("%q would name something else on this system", h.Path)
	}
	folder, err := f.folders.To(path.Dir(h.Path))
	switch name := path.Base(h.Path); {
	case err != nil:
	case h.Kind == wire.Directory:
		err = folder.Mkdir(name, folderMode)
	case h.Kind == wire.Link:
		if err = folder.Symlink(h.Target, name); err == nil {
			f.links = append(f.links, h.Path)
		}
	default:
		err = f.create(folder, name, fileMode(&h.Node), content)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err // its path is the container's text, and is not quoted
	} else if linkErr, ok := errors.AsType[*os.LinkError](err); ok {
		err = linkErr.Err
	}
	if err != nil {
		return fmt.Errorf("writing %q in %s: %w", h.Path, f.name, err)
	}
	return nil
}

func (f *folderSink) create(folder *os.Root, name string, mode fs.FileMode, content io.Reader) error {
	// O_NONBLOCK means nothing to a new file, and spares four system calls.
	file, err := folder.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL|syscall.O_NONBLOCK, mode)
	if err != nil {
		return err
	}
	_, err = io.CopyBuffer(struct{ io.Writer }{file}, content, f.buf)
	if err = cmp.Or(err, file.Close()); err != nil {
		_ = folder.Remove(name) // the caller is told that the tree is incomplete in any case
	}
	return err
}

func (f *folderSink) Close(whole bool) (err error) {
	// Links stay inside only as long as all of them are there, and are what they were taken for.
	for i := 0; i < len(f.links) && !whole; i++ {
		folder, failed := f.folders.To(path.Dir(f.links[i]))
		if failed == nil {
			failed = folder.Remove(path.Base(f.links[i]))
		}
		err = cmp.Or(err, failed)
	}
	f.folders.Close()
	return cmp.Or(err, f.top.Close())
}
