package fakeshim

import (
	"bytes"
	"io/fs"

	"github.com/capdock/capdock/internal/shim/files"
	"github.com/capdock/capdock/internal/shim/wire"
)

// A dir is an open directory. It fails as Linux does.
type dir struct {
	fs     *FS
	node   *node
	locked bool
	shared bool
}

// with calls f, under the file system's lock, for a name that exists.
func (d *dir) with(name string, f func(n *node) error) error {
	d.fs.mu.Lock()
	defer d.fs.mu.Unlock()
	if name == "." {
		return f(d.node)
	}
	if n := d.node.children[name]; n != nil {
		return f(n)
	}
	return wire.NotFound
}

// add needs the file system's lock.
func (d *dir) add(name string, n *node) error {
	if d.node.children[name] != nil {
		return wire.Exists
	}
	d.node.children[name] = n
	return nil
}

func (d *dir) OpenDir(name string) (opened files.Dir, err error) {
	err = d.with(name, func(n *node) error {
		switch n.Kind {
		case wire.Directory:
			opened = &dir{fs: d.fs, node: n}
			return nil
		case wire.Link:
			return wire.IsLink
		default:
			return wire.NotDirectory
		}
	})
	return opened, err
}

type file struct{ *bytes.Reader }

func (file) Close() error { return nil }

func (d *dir) Open(name string) (opened files.File, info files.Info, err error) {
	err = d.with(name, func(n *node) error {
		opened, info = file{bytes.NewReader(n.data)}, n.Info
		return n.Regular()
	})
	return opened, info, err
}

func (d *dir) Stat(name string) (info files.Info, err error) {
	err = d.with(name, func(n *node) error {
		info = n.Info
		return nil
	})
	return info, err
}

func (d *dir) Children() (children []files.Child, err error) {
	err = d.with(".", func(n *node) error {
		for name, child := range n.children {
			children = append(children, files.Child{Name: name, Kind: child.Kind})
		}
		return nil
	})
	return children, err
}

func (d *dir) Create(name string, data []byte, mode fs.FileMode) error {
	return d.with(".", func(*node) error { return d.add(name, newNode(wire.File, mode, data)) })
}

// CreateSuccessor has nothing to pass on, since these files have no owners or attributes.
func (d *dir) CreateSuccessor(name string, data []byte, mode fs.FileMode, _ string) error {
	return d.Create(name, data, mode)
}

func (d *dir) Mkdir(name string, mode fs.FileMode) error {
	return d.with(".", func(*node) error { return d.add(name, newNode(wire.Directory, mode, nil)) })
}

func (d *dir) Link(name, newName string) error {
	return d.with(name, func(n *node) error { return d.add(newName, n) })
}

func (d *dir) Rename(name, newName string) error { return d.move(name, d.node, newName, true) }

func (d *dir) Remove(name string) error {
	return d.with(name, func(n *node) error {
		if n.Kind == wire.Directory {
			return wire.NotRegular
		}
		delete(d.node.children, name)
		return nil
	})
}

func (d *dir) RemoveDir(name string) error {
	return d.with(name, func(n *node) error {
		if n.Kind != wire.Directory || len(n.children) > 0 {
			return wire.Failed
		}
		delete(d.node.children, name)
		return nil
	})
}

func (d *dir) Sync() error { return nil }

func (d *dir) TryLock() error {
	return d.with(".", func(n *node) error {
		if n.locked || n.shares > 0 {
			return wire.Busy
		}
		n.locked, d.locked = true, true
		return nil
	})
}

func (d *dir) TryShare() error {
	return d.with(".", func(n *node) error {
		if n.locked {
			return wire.Busy
		}
		n.shares, d.shared = n.shares+1, true
		return nil
	})
}

func (d *dir) Close() {
	d.fs.mu.Lock()
	defer d.fs.mu.Unlock()
	if d.locked {
		d.node.locked, d.locked = false, false
	}
	if d.shared {
		d.node.shares, d.shared = d.node.shares-1, false
	}
}
