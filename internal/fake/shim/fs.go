// Package fakeshim is a container's files in memory, for the shim's real file logic to work on. It
// runs on any system.
package fakeshim

import (
	"bytes"
	"io"
	"io/fs"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/capdock/capdock/internal/shim/files"
	"github.com/capdock/capdock/internal/shim/wire"
)

// An FS is a container's files. Paths are absolute and slash-separated. Tests and handlers may use
// it while shims serve it. It keeps modes but has no users, so it denies nothing by permission.
type FS struct {
	mu  sync.Mutex
	top *node
}

type node struct {
	files.Info
	data     []byte // never changed in place; a link's target
	children map[string]*node
	locked   bool
	shares   int
}

func newNode(kind wire.Kind, mode fs.FileMode, data []byte) *node {
	n := &node{
		Info: files.Info{Kind: kind, Size: int64(len(data)), Mode: mode.Perm(), ModTime: time.Now(), Mine: true},
		data: bytes.Clone(data),
	}
	if kind == wire.Directory {
		n.children = map[string]*node{}
	}
	return n
}

const dirMode = 0o755

// NewFS returns a file system that holds only "/".
func NewFS() *FS { return &FS{top: newNode(wire.Directory, dirMode, nil)} }

// WriteFile puts a regular file at name, in place of whatever is there, and makes its parents.
func (f *FS) WriteFile(name string, data []byte, mode fs.FileMode) error {
	return f.put(name, newNode(wire.File, mode, data))
}

// Symlink puts a link to target at name, as WriteFile does a file.
func (f *FS) Symlink(target, name string) error {
	return f.put(name, newNode(wire.Link, fs.ModePerm, []byte(target)))
}

// Mkfifo puts a special file at name, as WriteFile does a regular one.
func (f *FS) Mkfifo(name string) error { return f.put(name, newNode(wire.Special, 0o644, nil)) }

// RemoveAll removes whatever is at name.
func (f *FS) RemoveAll(name string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	parent, err := f.find(path.Dir(name), false)
	if err == nil {
		delete(parent.children, path.Base(name))
	}
	return pathError(name, err)
}

// MkdirAll makes a directory and its parents.
func (f *FS) MkdirAll(name string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	_, err := f.mkdirAll(name)
	return pathError(name, err)
}

// ReadFile returns a regular file's content. It follows links, as a program would.
func (f *FS) ReadFile(name string) ([]byte, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	n, err := f.find(name, false)
	if err == nil {
		err = n.Regular()
	}
	if err != nil {
		return nil, pathError(name, err)
	}
	return bytes.Clone(n.data), nil
}

// A Node is one file of a snapshot.
type Node struct {
	Kind wire.Kind
	Mode fs.FileMode
	Data string // a file's content, or a link's target
}

// Snapshot returns everything in the file system but "/", by absolute path.
func (f *FS) Snapshot() map[string]Node {
	f.mu.Lock()
	defer f.mu.Unlock()
	all := map[string]Node{}
	var add func(dir string, n *node)
	add = func(dir string, n *node) {
		for name, child := range n.children {
			all[dir+"/"+name] = Node{child.Kind, child.Mode, string(child.data)}
			add(dir+"/"+name, child)
		}
	}
	add("", f.top)
	return all
}

// Top is for the shim.
func (f *FS) Top() (files.Dir, error) { return &dir{fs: f, node: f.top}, nil }

// OpenFollowing is for the shim.
func (f *FS) OpenFollowing(name string) (io.ReadCloser, error) {
	data, err := f.ReadFile(name)
	return io.NopCloser(bytes.NewReader(data)), err
}

func (f *FS) put(name string, n *node) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	name = path.Join("/", name)
	if name == "/" {
		return pathError(name, wire.NotRegular)
	}
	parent, err := f.mkdirAll(path.Dir(name))
	if err == nil {
		parent.children[path.Base(name)] = n
	}
	return pathError(name, err)
}

func (f *FS) mkdirAll(name string) (*node, error) {
	n, err := f.find(name, true)
	if err == nil && n.Kind != wire.Directory {
		err = wire.NotDirectory
	}
	return n, err
}

// find follows links. With create, it makes missing names as directories.
func (f *FS) find(name string, create bool) (*node, error) {
	const maxLinks = 40 // as in Linux
	trail, rest := []*node{f.top}, strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		here, name := trail[len(trail)-1], rest[0]
		rest = rest[1:]
		next := here.children[name]
		switch {
		case here.Kind != wire.Directory:
			return nil, wire.NotDirectory
		case name == "" || name == ".":
		case name == "..":
			trail = trail[:max(1, len(trail)-1)]
		case next == nil && !create:
			return nil, fs.ErrNotExist
		case next == nil:
			here.children[name] = newNode(wire.Directory, dirMode, nil)
			trail = append(trail, here.children[name])
		case next.Kind != wire.Link:
			trail = append(trail, next)
		default:
			if links++; links > maxLinks {
				return nil, wire.IsLink
			}
			if path.IsAbs(string(next.data)) {
				trail = trail[:1]
			}
			rest = append(strings.Split(string(next.data), "/"), rest...)
		}
	}
	return trail[len(trail)-1], nil
}

func pathError(name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: "access", Path: name, Err: err}
}
