package fakeshim

import (
	"io/fs"

	"github.com/capdock/capdock/internal/shim/files"
	"github.com/capdock/capdock/internal/shim/wire"
)

func (d *dir) Unwrap() files.Dir { return d }

func (d *dir) ReadLink(name string) (target string, err error) {
	err = d.with(name, func(n *node) error {
		if n.Kind != wire.Link {
			return wire.Failed
		}
		target = string(n.data)
		return nil
	})
	return target, err
}

func (d *dir) Symlink(target, name string) error {
	return d.with(".", func(*node) error { return d.add(name, newNode(wire.Link, fs.ModePerm, []byte(target))) })
}

func (d *dir) Chmod(name string, mode fs.FileMode) error {
	return d.with(name, func(n *node) error {
		if err := n.Regular(); err != nil && n.Kind != wire.Directory {
			return err
		}
		n.Mode = mode.Perm()
		return nil
	})
}

func (d *dir) MoveNew(name string, to files.Dir, newName string) error {
	return d.move(name, to.Unwrap().(*dir).node, newName, false)
}

func (d *dir) move(name string, to *node, newName string, replace bool) error {
	return d.with(name, func(n *node) error {
		switch replaced := to.children[newName]; {
		case to != d.node && n.holds(to):
			return wire.Failed
		case replaced == nil:
		case !replace:
			return wire.Exists
		case replaced == n:
			return nil
		case n.Kind != wire.Directory && replaced.Kind == wire.Directory:
			return wire.NotRegular
		case n.Kind == wire.Directory && replaced.Kind != wire.Directory:
			return wire.NotDirectory
		case len(replaced.children) > 0:
			return wire.Failed
		}
		to.children[newName] = n
		delete(d.node.children, name)
		return nil
	})
}

// holds reports whether other is n or lies below it.
func (n *node) holds(other *node) bool {
	for _, child := range n.children {
		if child.holds(other) {
			return true
		}
	}
	return n == other
}
