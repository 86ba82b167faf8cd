package files

import (
	"context"
	"errors"
	"io"
	"path"
	"strings"

	"github.com/capdock/capdock/internal/shim/wire"
	"github.com/capdock/capdock/internal/trail"
)

// ListTree sends a [wire.Node] for all that is below q.Path. It opens no file.
func ListTree(ctx context.Context, fsys FS, q *wire.Query, sink Sink) error {
	return visit(ctx, fsys, q, func(dir Dir, name string) error { return listTree(ctx, dir, name, q.Path, 0, sink) })
}

func listTree(ctx context.Context, parent Dir, name, folder string, depth int, sink Sink) error {
	dir, err := parent.OpenDir(name)
	if err != nil {
		return err
	}
	defer dir.Close()
	children, err := dir.Children()
	if err == nil && len(children) > 0 && depth > wire.MaxTreeDepth {
		err = wire.TooLarge
	}
	if err != nil {
		return err
	}
	for _, child := range children {
		if ctx.Err() != nil {
			return wire.Abandoned
		}
		if strings.HasPrefix(child.Name, wire.ReservedPrefix) {
			continue
		}
		node := wire.Node{Path: path.Join(folder, child.Name), Kind: child.Kind}
		err := wire.CheckPath(node.Path)
		switch {
		case err != nil:
			node.Path = folder
		case child.Kind == wire.Link:
			node.Target, err = dir.ReadLink(child.Name)
		case child.Kind == wire.Directory:
			err = listTree(ctx, dir, child.Name, node.Path, depth+1, sink)
		}
		switch {
		case errors.Is(err, wire.Abandoned):
			return err
		case err != nil:
			sink(wire.Skipped, (*wire.Text)(&node.Path))
		default:
			sink(wire.Found, &node)
		}
	}
	return nil
}

// Fetch gives the selected files to send, as whole frames, many to a write.
func Fetch(ctx context.Context, fsys FS, selection *wire.Selection, send func(frames []byte) error) error {
	t, err := openTree(ctx, fsys, selection.Root, false)
	if err != nil {
		return err
	}
	defer t.close()
	f := fetch{ctx: ctx, send: send}
	folders := t.visitor(path.Base)
	defer folders.Close()
	for _, p := range selection.Paths {
		var file File
		var info Info
		err := folders.at(p, func(dir Dir, name string) (err error) {
			file, info, err = open(dir, name)
			return err
		})
		if err != nil {
			f.frames = wire.AppendFrame(f.frames, wire.Skipped, (*wire.Text)(&p))
		} else if err := f.add(p, file, info); err != nil {
			return wire.At(p, err)
		}
		if err := f.flushIfFull(); err != nil {
			return err
		}
	}
	return send(f.frames)
}

type fetch struct {
	ctx    context.Context
	send   func([]byte) error
	frames []byte
}

// add sends as much of a file as it had when it was opened, and closes it.
func (f *fetch) add(p string, file File, info Info) (err error) {
	defer file.Close()
	f.frames = wire.AppendFrame(f.frames, wire.Found, &wire.Header{
		Node: wire.Node{Path: p, Kind: wire.File, Size: info.Size, Mode: info.Mode, SetID: info.SetID}, ModTime: info.ModTime,
	})
	for left := info.Size; left > 0 && err == nil; left -= wire.MaxChunk {
		if f.frames, err = wire.AppendRead(f.frames, wire.Data, file, int(min(left, wire.MaxChunk))); err == nil {
			err = f.flushIfFull()
		}
	}
	if isAny(err, io.EOF, io.ErrUnexpectedEOF) {
		return wire.Refuse(wire.Stale, "", "it shrank while it was being read")
	}
	return err
}

func (f *fetch) flushIfFull() (err error) {
	if f.ctx.Err() != nil {
		return wire.Abandoned
	}
	if len(f.frames) >= wire.MaxChunk {
		err, f.frames = f.send(f.frames), f.frames[:0]
	}
	return err
}

// A visitor is [tree.at] for many paths in a row.
type visitor struct{ *trail.Trail[Dir] }

// visitor finds each folder under the name that nameOf gives its path.
func (t tree) visitor(nameOf func(path string) string) visitor {
	return visitor{trail.New(t.root, func(parent Dir, p string) (Dir, error) { return parent.OpenDir(nameOf(p)) }, Dir.Close)}
}

func (v visitor) at(p string, f func(dir Dir, name string) error) error {
	if err := wire.CheckPath(p); err != nil {
		return err
	}
	dir, err := v.To(path.Dir(p))
	if err == nil {
		err = f(dir, path.Base(p))
	}
	if err != nil {
		return wire.At(p, err)
	}
	return nil
}
