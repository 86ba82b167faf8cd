package tree

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"

	"github.com/capdock/capdock/internal/shim/wire"
	"github.com/capdock/capdock/internal/trail"
)

// ReadFolder lists a folder of this machine. Its files are read later, and only if they are still the ones
// that were listed, so swapping something for a link leads nowhere.
func ReadFolder(ctx context.Context, name string) (*Source, error) {
	top, err := os.OpenRoot(name)
	if err != nil {
		return nil, err
	}
	f := &folderSource{name: name, folders: newTrail(top), files: map[string]fs.FileInfo{}}
	f.open, f.close = f.openFile, func() { f.folders.Close(); top.Close(); f.files = nil }
	if err = f.list(ctx, "."); err == nil {
		err = f.settle()
	}
	if err != nil {
		f.Close()
		return nil, fmt.Errorf("reading %s: %w", name, err)
	}
	return &f.Source, nil
}

type folderSource struct {
	Source
	name    string
	folders *trail.Trail[*os.Root]
	files   map[string]fs.FileInfo
}

// newTrail goes through no link. An [os.Root] alone would follow one that stays inside it.
func newTrail(top *os.Root) *trail.Trail[*os.Root] {
	return trail.New(top, func(parent *os.Root, p string) (*os.Root, error) { return enter(parent, path.Base(p)) }, func(r *os.Root) { r.Close() })
}

func enter(parent *os.Root, name string) (*os.Root, error) {
	named, err := parent.Lstat(name)
	if err != nil {
		return nil, err
	}
	if named.Mode().Type() == fs.ModeSymlink {
		return nil, wire.At(name, wire.IsLink)
	}
	folder, err := parent.OpenRoot(name)
	if err != nil {
		return nil, err
	}
	if opened, err := folder.Stat("."); err != nil || !os.SameFile(named, opened) {
		folder.Close()
		return nil, errChanged(name)
	}
	return folder, nil
}

func children(folder *os.Root, limit int) ([]fs.FileInfo, error) {
	self, err := folder.Open(".")
	if err != nil {
		return nil, err
	}
	defer self.Close()
	infos, err := self.Readdir(limit)
	if err == io.EOF { //nolint:errorlint // Readdir does not wrap it
		err = nil
	}
	return infos, err
}

func (f *folderSource) list(ctx context.Context, dir string) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	folder, err := f.folders.To(dir)
	if err != nil {
		return err
	}
	infos, err := children(folder, wire.MaxTreeNodes+1)
	if err != nil {
		return err
	}
	var below []string
	for _, info := range infos {
		node := wire.Node{Path: path.Join(dir, info.Name()), Kind: wire.Special}
		switch mode := info.Mode(); mode.Type() {
		case 0:
			node.Kind, node.Size, node.Mode, node.SetID = wire.File, info.Size(), mode.Perm(), mode&(fs.ModeSetuid|fs.ModeSetgid) != 0
			f.files[node.Path] = info
		case fs.ModeDir:
			node.Kind, below = wire.Directory, append(below, node.Path)
		case fs.ModeSymlink:
			node.Kind = wire.Link
			if node.Target, err = folder.Readlink(info.Name()); err != nil {
				return err
			}
		}
		if err := f.Add(node); err != nil {
			return err
		}
	}
	for i := 0; i < len(below) && err == nil; i++ {
		err = f.list(ctx, below[i])
	}
	return err
}

func (f *folderSource) openFile(node *wire.Node) (io.ReadCloser, error) {
	var file *os.File
	folder, err := f.folders.To(path.Dir(node.Path))
	if err == nil {
		// O_NONBLOCK keeps a FIFO from holding up the open, and spares four system calls.
		file, err = folder.OpenFile(path.Base(node.Path), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	}
	if err != nil {
		return nil, fmt.Errorf("reading %q in %s: %w", node.Path, f.name, err)
	}
	if info, err := file.Stat(); err != nil || !os.SameFile(info, f.files[node.Path]) || info.Size() != node.Size {
		file.Close()
		return nil, errChanged(node.Path)
	}
	return file, nil
}
