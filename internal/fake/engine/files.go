package fakeengine

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	fakeshim "github.com/capdock/capdock/internal/fake/shim"
	"github.com/capdock/capdock/internal/shim/files"
	"github.com/capdock/capdock/internal/shim/wire"
)

const seededMode = 0o644

// Files returns a container's files. Changing them records no request.
func (e *Engine) Files(nameOrID string) (tree *fakeshim.FS, err error) {
	err = e.with(nameOrID, func(c *instance) error {
		tree = c.files
		return nil
	})
	return tree, err
}

func seed(tree *fakeshim.FS, contents map[string]string) (err error) {
	for _, name := range slices.Sorted(maps.Keys(contents)) {
		switch {
		case !path.IsAbs(name):
			err = fmt.Errorf("the file %q needs an absolute path", name)
		case strings.HasSuffix(name, "/"):
			err = tree.MkdirAll(name)
		default:
			err = tree.WriteFile(name, []byte(contents[name]), seededMode)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func contents(tree *fakeshim.FS) map[string]string {
	regular := map[string]string{}
	for name, node := range tree.Snapshot() {
		if node.Kind == wire.File {
			regular[name] = node.Data
		}
	}
	return regular
}

func (e *Engine) makeFolders(c *instance) {
	folders := slices.Concat(e.config.Folders, c.image.Folders, []string{c.config.WorkingDir})
	for _, m := range c.mounts {
		folders = append(folders, m.Destination)
	}
	for _, folder := range slices.AppendSeq(folders, maps.Keys(c.host.Tmpfs)) {
		_ = c.files.MkdirAll(folder) // a seeded file that is in the way stays
	}
}

func (c *instance) emptyTmpfs() {
	for folder := range c.host.Tmpfs {
		if c.files.RemoveAll(folder) == nil {
			_ = c.files.MkdirAll(folder) // its parent has just been found
		}
	}
}

// watchedFS is a container's files as its shim sees them, with each change put on record.
type watchedFS struct {
	*fakeshim.FS
	shim *playedShim
}

func (w watchedFS) Top() (files.Dir, error) {
	top, err := w.FS.Top()
	return watchedDir{top, w.shim, "/"}, err
}

// A watchedDir needs to see only renames, modes and removals, since the shim stages all else under reserved names.
type watchedDir struct {
	files.Dir
	shim *playedShim
	path string
}

func (d watchedDir) OpenDir(name string) (files.Dir, error) {
	opened, err := d.Dir.OpenDir(name)
	if err != nil {
		return nil, err
	}
	return watchedDir{opened, d.shim, path.Join(d.path, name)}, nil
}

func (d watchedDir) Rename(name, newName string) error {
	rename := func() error { return d.Dir.Rename(name, newName) }
	if strings.HasPrefix(newName, wire.ReservedPrefix) {
		return d.change(OpDeleteFile, name, rename)
	}
	return d.change(OpWriteFile, newName, rename)
}

func (d watchedDir) MoveNew(name string, to files.Dir, newName string) error {
	return d.change(OpDeleteFile, name, func() error {
		act := func() error { return d.Dir.MoveNew(name, to, newName) }
		below := []string{""}
		if strings.HasPrefix(name, wire.ReservedPrefix) {
			below = leaves(d.Dir, name) // what was staged in a folder has not been seen yet
		}
		for _, leaf := range below[1:] {
			if err := to.(watchedDir).change(OpWriteFile, newName+leaf, func() error { return nil }); err != nil {
				return err
			}
		}
		return to.(watchedDir).change(OpWriteFile, newName+below[0], act)
	})
}

// leaves returns what to add to a name to get each file, link and empty folder at or below it.
func leaves(parent files.Dir, name string) (endings []string) {
	if dir, err := parent.OpenDir(name); err == nil {
		defer dir.Close()
		children, _ := dir.Children() // in memory it cannot fail
		for _, child := range children {
			for _, ending := range leaves(dir, child.Name) {
				endings = append(endings, "/"+child.Name+ending)
			}
		}
	}
	if len(endings) == 0 {
		return []string{""}
	}
	slices.Sort(endings)
	return endings
}

func (d watchedDir) Chmod(name string, mode fs.FileMode) error {
	return d.change(OpWriteFile, name, func() error { return d.Dir.Chmod(name, mode) })
}

func (d watchedDir) Remove(name string) error {
	return d.change(OpDeleteFile, name, func() error { return d.Dir.Remove(name) })
}

// RemoveDir leaves a folder that is not empty off the record, since that is how the shim finds out.
func (d watchedDir) RemoveDir(name string) error {
	remove := func() error { return d.Dir.RemoveDir(name) }
	folder, err := d.Dir.OpenDir(name)
	if err != nil {
		return err
	}
	defer folder.Close()
	if children, _ := folder.Children(); len(children) > 0 {
		return remove()
	}
	return d.change(OpDeleteFile, name, remove)
}

func (d watchedDir) change(op Op, name string, act func() error) error {
	if strings.Contains(path.Join(d.path, name), "/"+wire.ReservedPrefix) {
		return act()
	}
	return d.shim.do(Request{Op: op, Path: path.Join(d.path, name)}, wire.Failed, act)
}
