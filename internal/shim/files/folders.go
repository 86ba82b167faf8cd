package files

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/capdock/capdock/internal/shim/wire"
)

// A batch names only files. It makes the folders that they need, and a patch removes those that it
// empties. So a folder can take the place of a file, and a file that of a folder.

// missingDirs lists the directories to make above some paths, parents first. vacated holds the paths
// whose files are about to go.
func (t tree) missingDirs(paths []string, vacated map[string]bool) (missing []string) {
	isMissing := map[string]bool{".": false}
	var need func(dir string) bool
	need = func(dir string) bool {
		if absent, seen := isMissing[dir]; seen {
			return absent
		}
		absent := need(path.Dir(dir)) || vacated[dir]
		if !absent {
			_, err := t.stat(dir)
			absent = errors.Is(err, wire.NotFound)
		}
		if isMissing[dir] = absent; absent {
			missing = append(missing, dir)
		}
		return absent
	}
	for _, p := range paths {
		need(path.Dir(p))
	}
	return missing
}

func (t tree) makeDirs(paths []string, fileMode fs.FileMode) error {
	for _, p := range paths {
		err := t.at(p, func(dir Dir, name string) error { return dir.Mkdir(name, folderMode(fileMode)) })
		if err != nil && !errors.Is(err, wire.Exists) {
			return err
		}
	}
	return nil
}

// prunable returns the folders that are to go if the deletions leave them empty, each before its parent.
func prunable(drafts []*draft) []string {
	folders := map[string]bool{}
	for _, d := range drafts {
		for folder, n := path.Dir(d.Path), d.prune; !d.exists && n > 0 && folder != "."; folder, n = path.Dir(folder), n-1 {
			folders[folder] = true
		}
	}
	return slices.SortedFunc(maps.Keys(folders), func(a, b string) int { return strings.Compare(b, a) })
}

// belowDeleted reports whether the plan has deleted a file where p needs a folder.
func (p *plan) belowDeleted(name string) bool {
	for folder := path.Dir(name); folder != "."; folder = path.Dir(folder) {
		if d := p.byPath[folder]; d != nil && d.Existed && !d.exists {
			return true
		}
	}
	return false
}

// checkReplacedFolders lets a file take the place of a folder only if the batch empties and removes it.
func (p *plan) checkReplacedFolders(ctx context.Context, drafts []*draft) error {
	var emptied []string
	for _, d := range drafts {
		if d.before.Kind != wire.Directory {
			continue
		}
		if emptied == nil {
			emptied = prunable(drafts)
			slices.Reverse(emptied)
		}
		err := p.eachBelow(ctx, d.Path, func(m *member, name string) bool {
			_, pruned := slices.BinarySearch(emptied, name)
			below := p.byPath[name]
			return m.kind == wire.Directory && pruned || m.kind != wire.Directory && below != nil && !below.exists
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (t tree) eachBelow(ctx context.Context, folder string, goes func(m *member, name string) bool) error {
	return t.at(folder, func(dir Dir, name string) error {
		top, err := (&census{ctx: ctx, top: folder}).count(dir, name, ".", 0)
		if err != nil {
			return err
		}
		top.each(folder, func(m *member, name string) {
			if !goes(m, name) {
				err = wire.Refuse(wire.NotRegular, "", "it is a folder, and the patch does not remove all that is in it")
			}
		})
		return err
	})
}

// setFolderAside takes a folder whose files have all been set aside out of the way of a new file. The batch
// fails if a command has put something in it meanwhile.
func setFolderAside(dir Dir, name, aside string) error {
	if err := dir.Rename(name, aside); err != nil {
		return err
	}
	return sweep(dir, aside, 0, func(Dir, string, wire.Kind) {})
}

// clearFolder removes a folder that was set aside.
func clearFolder(dir Dir, aside string) error {
	return sweep(dir, aside, 0, func(parent Dir, name string, kind wire.Kind) {
		if kind == wire.Directory {
			_ = parent.RemoveDir(name) // what cannot be removed only takes up space
		} else {
			_ = parent.Remove(name)
		}
	})
}

// sweep visits a tree from the bottom up. It stops at any file that is not the shim's own.
func sweep(parent Dir, name string, depth int, visit func(parent Dir, name string, kind wire.Kind)) error {
	if depth > maxDepth {
		return wire.TooLarge
	}
	dir, err := parent.OpenDir(name)
	if err != nil {
		return err
	}
	defer dir.Close()
	children, err := dir.Children()
	for _, child := range children {
		switch {
		case err != nil:
		case child.Kind == wire.Directory:
			err = sweep(dir, child.Name, depth+1, visit)
		case strings.HasPrefix(child.Name, wire.ReservedPrefix):
			visit(dir, child.Name, child.Kind)
		default:
			err = errChanged()
		}
	}
	if err == nil {
		visit(parent, name, wire.Directory)
	}
	return err
}
