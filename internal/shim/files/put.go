package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"

	"github.com/capdock/capdock/internal/shim/wire"
)

// An Upload is the library's side of a put.
type Upload interface {
	// Next returns the content of the next file.
	Next(size int64) io.WriterTo
	// Confirm asks whether the library still wants what has been staged.
	Confirm() error
}

// Put stages a tree, and puts it in place once that is confirmed. An error wraps [wire.ErrDoubt] if some
// of it may be in place.
//
// Whatever is new in a folder that exists is staged there under a reserved name, and a new folder with all
// that is in it. So each takes one rename, crosses no mount, and inherits what it would in its place.
// The root's lock is held to plan and to rename, and not while content arrives.
func Put(ctx context.Context, fsys FS, request *wire.Tree, upload Upload) error {
	p := &put{Tree: request, placingAt: map[string]int{}}
	t, err := openTree(ctx, fsys, p.Root, true)
	if err == nil {
		return p.run(ctx, fsys, t, upload)
	} else if !errors.Is(err, wire.NotFound) {
		return err
	}
	unmake, err := makeRoot(fsys, p.Root)
	if err != nil {
		return err
	}
	if t, err = openTree(ctx, fsys, p.Root, true); err == nil {
		err = p.run(ctx, fsys, t, upload)
	}
	if err != nil {
		unmake()
	}
	return err
}

type put struct {
	*wire.Tree
	*staging
	placings  []placing
	placingAt map[string]int  // by path
	exists    map[string]bool // the tree's folders that are there already
}

// A placing is a node that is staged beside its place.
type placing struct {
	*wire.Node
	replaces bool
	oldMode  fs.FileMode
	begun    bool // there is something to undo
}

// run is given the root locked, and closes it.
func (p *put) run(ctx context.Context, fsys FS, locked tree, upload Upload) error {
	locked.sweepStagings()
	err := p.plan(locked)
	if err == nil {
		p.staging, err = locked.beginStaging(p.placings)
	}
	if locked.close(); err != nil {
		return wire.At(p.Root.Path, err)
	}
	defer p.marker.Close()
	t, err := openRoot(fsys, p.Root, nil)
	if err != nil {
		return err
	}
	defer t.close()
	defer p.clear(t)

	if err := p.stage(t, upload); err != nil {
		return err
	}
	if err := p.flush(t); err != nil {
		return err
	}
	if err := upload.Confirm(); err != nil {
		return err
	}
	if err := p.commit(ctx, fsys); err != nil {
		return err
	}
	if err := p.flush(t); err != nil {
		return fmt.Errorf("%w: the tree is in place, but a power cut may undo it (%s)", wire.ErrDoubt, err.Error())
	}
	return nil
}

// plan finds the placings, and refuses a node whose place holds something of another kind.
func (p *put) plan(t tree) error {
	p.exists = map[string]bool{".": true}
	folders := t.visitor(path.Base)
	defer folders.Close()
	for i := range p.Nodes {
		node := &p.Nodes[i]
		if node.Kind == wire.Link && t.meetsLink(node.Leads) {
			return wire.Refuse(wire.IsLink, node.Path, "its target is a link that the tree does not hold, and that may lead anywhere")
		}
		if !p.exists[path.Dir(node.Path)] {
			continue
		}
		var old Info
		err := folders.at(node.Path, func(dir Dir, name string) (err error) {
			if old, err = dir.Stat(name); err != nil {
				return err
			}
			return checkKind(node.Kind, old)
		})
		switch {
		case err != nil && !errors.Is(err, wire.NotFound):
			return err
		case old.Kind == wire.Directory:
			p.exists[node.Path] = true
		default:
			p.placingAt[node.Path] = len(p.placings)
			p.placings = append(p.placings, placing{Node: node, replaces: err == nil, oldMode: old.Mode})
		}
	}
	return nil
}

func checkKind(want wire.Kind, old Info) error {
	switch {
	case old.Kind == want:
		return nil
	case old.Kind == wire.Link:
		return wire.IsLink
	case want == wire.File:
		return wire.NotRegular
	case want == wire.Directory:
		return wire.NotDirectory
	}
	return wire.Refuse(wire.Exists, "", "a link replaces only a link; remove it first")
}

func (t tree) meetsLink(p string) bool {
	return errors.Is(t.at(p, checkRegular), wire.IsLink)
}

// stagedName is the name that a node has until it is in place.
func (p *put) stagedName(nodePath string) string {
	if i, placed := p.placingAt[nodePath]; placed {
		return p.names(i).next
	}
	return path.Base(nodePath)
}

func (p *put) stage(t tree, upload Upload) error {
	folders := t.visitor(p.stagedName)
	defer folders.Close()
	for i := range p.Nodes {
		node := &p.Nodes[i]
		if p.exists[node.Path] {
			continue
		}
		err := folders.at(node.Path, func(dir Dir, name string) error {
			switch staged := p.stagedName(node.Path); node.Kind {
			case wire.Directory:
				return dir.Mkdir(staged, folderMode(p.Root.Mode))
			case wire.Link:
				return dir.Symlink(node.Target, staged)
			case wire.File:
				if i, placed := p.placingAt[node.Path]; placed && p.placings[i].replaces {
					return dir.Stage(staged, upload.Next(node.Size), p.mode(p.placings[i]), name)
				}
				return dir.Stage(staged, upload.Next(node.Size), p.mode(placing{Node: node}), "")
			default:
				return wire.Invalid
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// mode is the one that a write would give the file, but that the tree says whether it may be run.
func (p *put) mode(m placing) fs.FileMode {
	const runBits = 0o111
	mode := p.Root.Mode
	if m.replaces && !p.Root.Impose {
		if mode = m.oldMode; m.Executable() == (mode&runBits != 0) {
			return mode
		}
		mode &^= runBits
	}
	if m.Executable() {
		return executable(mode)
	}
	return mode
}

// flush flushes each file system that is written to, once.
func (p *put) flush(t tree) error {
	folders := t.visitor(path.Base)
	defer folders.Close()
	seen, flushed := map[string]bool{}, map[uint64]bool{}
	for _, m := range p.placings {
		if seen[path.Dir(m.Path)] {
			continue
		}
		seen[path.Dir(m.Path)] = true
		err := folders.at(m.Path, func(dir Dir, _ string) error {
			info, err := dir.Stat(".")
			if err == nil && !flushed[info.Device] {
				err = dir.SyncAll()
				flushed[info.Device] = err == nil
			}
			return err
		})
		if err != nil && !errors.Is(err, wire.Permission) { // a folder that cannot be read cannot be flushed
			return err
		}
	}
	return nil
}

// commit makes all of the placings, or undoes those that it made.
func (p *put) commit(ctx context.Context, fsys FS) error {
	t, err := openTree(ctx, fsys, p.Root, true)
	if err != nil {
		return err
	}
	defer t.close()
	folders := t.visitor(path.Base)
	defer folders.Close()
	for i := 0; i < len(p.placings) && err == nil; i++ {
		m := &p.placings[i]
		err = folders.at(m.Path, func(dir Dir, name string) error { return m.make(dir, name, p.names(i)) })
	}
	if err == nil {
		return nil
	}
	var stuck error
	for i, m := range slices.Backward(p.placings) {
		if m.begun {
			stuck = cmp.Or(stuck, folders.at(m.Path, func(dir Dir, name string) error { return m.undo(dir, name, p.names(i)) }))
		}
	}
	if stuck != nil {
		return fmt.Errorf("%w: the put failed (%s), and so did undoing it (%s)", wire.ErrDoubt, err.Error(), stuck.Error())
	}
	return err
}

func (m *placing) make(dir Dir, name string, names stagingNames) error {
	if !m.replaces {
		err := dir.MoveNew(names.next, dir, name)
		m.begun = err == nil
		return err
	}
	old, err := dir.Stat(name)
	if err == nil {
		err = checkKind(m.Kind, old)
	}
	if err != nil {
		return err
	}
	// With a hard link to the old file, its name is never missing.
	if dir.Link(name, names.old) != nil {
		if err := dir.Rename(name, names.old); err != nil {
			return err
		}
	}
	m.begun = true
	return dir.Rename(names.next, name)
}

func (m *placing) undo(dir Dir, name string, names stagingNames) error {
	if m.replaces {
		return dir.Rename(names.old, name)
	}
	return dir.Rename(name, names.next)
}
