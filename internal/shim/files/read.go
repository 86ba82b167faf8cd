package files

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"strings"

	"github.com/capdock/capdock/internal/shim/wire"
)

// Stat describes q.Path, with its version if q.Hash is set and it can be read.
func Stat(ctx context.Context, fsys FS, q *wire.Query) (entry *wire.Entry, err error) {
	err = visit(ctx, fsys, q, func(dir Dir, name string) error {
		var err error
		if entry, err = describe(dir, name, q.Path); err != nil || !q.Hash || entry.Kind != wire.File {
			return err
		}
		hashed, err := read(ctx, dir, name, &wire.Query{Path: q.Path}, io.Discard, nil)
		if err == nil {
			entry = hashed
		} else if !errors.Is(err, wire.Permission) {
			return err
		}
		return nil
	})
	return entry, err
}

// describe returns the entry for a name, whose path is p.
func describe(dir Dir, name, p string) (*wire.Entry, error) {
	info, err := dir.Stat(name)
	if err != nil {
		return nil, err
	}
	entry := info.entry(p)
	if info.Kind == wire.Link {
		entry.Target, err = dir.ReadLink(name)
	}
	return entry, err
}

// Read writes a range of q.Path to w, and describes the file. If q names lines, it first tells sink where they are.
func Read(ctx context.Context, fsys FS, q *wire.Query, w io.Writer, sink Sink) (entry *wire.Entry, err error) {
	err = visit(ctx, fsys, q, func(dir Dir, name string) (err error) {
		entry, err = read(ctx, dir, name, q, w, sink)
		return err
	})
	return entry, err
}

func visit(ctx context.Context, fsys FS, q *wire.Query, f func(dir Dir, name string) error) error {
	t, err := openTree(ctx, fsys, q.Root, false)
	if err != nil {
		return err
	}
	defer t.close()
	return t.at(q.Path, f)
}

// read hashes the very bytes that it sends, so that the version is theirs even if a command is
// rewriting the file.
func read(ctx context.Context, dir Dir, name string, q *wire.Query, w io.Writer, sink Sink) (*wire.Entry, error) {
	file, info, err := open(dir, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	entry := info.entry(q.Path)
	source, offset, length := cancellable{ctx, file}, q.Offset, q.Length
	if q.FirstLine > 0 {
		span, err := locate(ctx, file, info.Size, q)
		if err != nil {
			return nil, err
		}
		sink(wire.Located, &span)
		offset = max(offset, span.Start)
		length = max(0, min(length, span.End-offset))
	}
	if info.Size > wire.MaxFileSize {
		if _, err := file.Seek(min(offset, info.Size), io.SeekStart); err != nil {
			return nil, err
		}
		_, err = io.Copy(w, io.LimitReader(source, length))
		return entry, err
	}

	hash := sha256.New()
	whole := io.TeeReader(io.LimitReader(source, wire.MaxFileSize), hash)
	buf := make([]byte, min(max(info.Size, 512), wire.MaxChunk))
	entry.Size = 0
	for _, part := range []struct {
		to   io.Writer
		size int64
	}{{io.Discard, offset}, {w, length}, {io.Discard, wire.MaxFileSize}} {
		n, err := io.CopyBuffer(struct{ io.Writer }{part.to}, io.LimitReader(whole, part.size), buf)
		if err != nil {
			return nil, err
		}
		entry.Size += n
		if n < part.size {
			break
		}
	}
	entry.Version = wire.Version(hex.EncodeToString(hash.Sum(nil)))
	return entry, nil
}

// CheckPin refuses a pinned file that does not have its pinned content.
func CheckPin(ctx context.Context, fsys FS, pin wire.Pin) error {
	hash := sha256.New()
	file, err := fsys.OpenFollowing(pin.Path)
	if err == nil {
		defer file.Close()
		_, err = io.Copy(hash, cancellable{ctx, file})
	}
	if errors.Is(err, wire.Abandoned) {
		return err
	}
	if err != nil {
		return wire.Refuse(wire.PinMismatch, pin.Path, "%v", err)
	}
	if !strings.EqualFold(hex.EncodeToString(hash.Sum(nil)), pin.SHA256) {
		return wire.Refuse(wire.PinMismatch, pin.Path, "review the file, then update the pin")
	}
	return nil
}
