package primitives

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/bound"
	shim "github.com/capdock/capdock/internal/shim/client"
	"github.com/capdock/capdock/internal/shim/wire"
)

// Errors of the file calls, to test for with [errors.Is]. After each, no file has changed.
var (
	ErrNoFile    error = wire.NotFound
	ErrIsLink    error = wire.IsLink    // the path is or passes through a link, which is never followed
	ErrStale     error = wire.Stale     // the file does not have the version that was asked for
	ErrNoMatch   error = wire.NoMatch   // the text or hunk to replace is not in the file
	ErrAmbiguous error = wire.Ambiguous // it is there more than once
)

// A Version names a file's content. It is the SHA-256 in hex.
type Version string

// Absent is the version of a file that does not exist.
const Absent = Version(wire.Absent)

// A FileInfo describes a file. A link is described, not followed.
type FileInfo struct {
	Path     string      `json:"path"` // relative to the root
	Size     int64       `json:"size"`
	Mode     fs.FileMode `json:"mode"` // with fs.ModeDir, fs.ModeSymlink or fs.ModeIrregular
	Modified time.Time   `json:"modified"`

	// Version comes from StatFile and ReadFile, for a regular file of at most 32 MiB.
	Version Version `json:"version,omitzero"`

	// Target is a link's target as it is written. It is empty if the token's caveats refuse that path.
	Target string `json:"target,omitzero"`
}

// A File is part of a file's content. Its FileInfo describes the whole file.
type File struct {
	FileInfo
	Data      []byte `json:"data"`
	Truncated bool   `json:"truncated,omitzero"` // the file goes on after Data; with [Lines], those lines do

	// With [Lines], Data begins at the byte Offset of the file, and the lines end before the byte LinesEnd.
	Offset   int64 `json:"offset,omitzero"`
	LinesEnd int64 `json:"lines_end,omitzero"`

	// Redacted says that a secret of the container is masked in Data, byte for byte. Change such a
	// file with an edit or a patch.
	Redacted bool `json:"redacted,omitzero"`
}

// ReadFile returns the first MiB of a regular file under a root, or a [Range] or some [Lines] of it. All file
// calls need the shim, run as the root's user, and follow no link.
func (c *Client) ReadFile(ctx context.Context, container, root, name string, opts ...Option) (file File, err error) {
	read := fileCall{call: call{verb: capability.FileRead, container: container, entry: root, given: opts, accepts: ranged}, path: &name}
	err = c.guardFiles(ctx, read, func(ctx context.Context, t *target, s *shim.Session, root wire.Root) (Outcome, error) {
		file, err = t.readMasked(ctx, s, root, name, shim.Part{Offset: t.offset, Length: t.length, FirstLine: t.firstLine, LastLine: t.lastLine})
		return Done, err
	})
	return file, err
}

// StatFile describes a file under a root, or returns [ErrNoFile].
func (c *Client) StatFile(ctx context.Context, container, root, name string, opts ...Option) (info FileInfo, err error) {
	stat := fileCall{call: call{verb: capability.FileRead, container: container, entry: root, given: opts}, path: &name}
	err = c.guardFiles(ctx, stat, func(ctx context.Context, t *target, s *shim.Session, root wire.Root) (Outcome, error) {
		entry, err := s.Stat(ctx, root, name)
		info = t.describeFile(root, entry)
		return Done, err
	})
	return info, err
}

func fileInfo(e wire.Entry) FileInfo {
	switch e.Kind {
	case wire.Directory:
		e.Mode |= fs.ModeDir
	case wire.Link:
		e.Mode |= fs.ModeSymlink
	case wire.Special:
		e.Mode |= fs.ModeIrregular
	}
	return FileInfo{Path: e.Path, Size: e.Size, Mode: e.Mode, Modified: e.ModTime, Version: Version(e.Version)}
}

// A fileCall is a call under a root.
type fileCall struct {
	call
	path *string // the one file that it reads, if so; it is cleaned in place
	tree bool    // it moves a whole tree, and so may take longer
}

type fileAction func(ctx context.Context, t *target, s *shim.Session, root wire.Root) (Outcome, error)

// guardFiles is guard for a file call. It binds the root before the checks, and opens the root's shim
// after them.
func (c *Client) guardFiles(ctx context.Context, f fileCall, act fileAction) error {
	var root *bound.Root
	bindPaths := f.bind
	f.accepts |= rooted
	f.bind = func(d *draft) (err error) {
		if root, err = d.fleet.catalog.Root(f.entry, d.rootArgs); err != nil {
			return err
		}
		d.declare(root.Call)
		if f.path == nil {
			return bindPaths(d)
		}
		*f.path, err = cleanPath(*f.path)
		d.request.Paths = []string{*f.path}
		return err
	}
	return c.guard(ctx, f.call, func(ctx context.Context, t *target) (Outcome, error) {
		limit := limitFileCall
		if f.tree {
			limit = limitTreeCall
		}
		ctx, cancel := limit(ctx)
		defer cancel()
		return withShim(ctx, t, root.User, func(s *shim.Session) (Outcome, error) { return act(ctx, t, s, shimRoot(root)) })
	})
}

// fileCallTimeout is far above a search of a large repository. Without it, a shim that keeps up its
// heartbeat could hold a call for ever.
const fileCallTimeout = 5 * time.Minute

var errFileCallTimeout = fmt.Errorf("a file call may take %v; ask for less at once: %w", fileCallTimeout, context.DeadlineExceeded)

func limitFileCall(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, fileCallTimeout, errFileCallTimeout)
}

// cleanPath gives a path its one spelling, which is what caveats see and what is acted on.
func cleanPath(name string) (string, error) {
	name = path.Clean(name)
	if err := wire.CheckPath(name); err != nil {
		return "", err
	}
	if !fs.ValidPath(name) {
		return "", errors.New("a path must be UTF-8")
	}
	return name, nil
}

func shimRoot(root *bound.Root) wire.Root {
	return wire.Root{Path: root.Path, Mode: root.Mode, Impose: root.ModeDeclared}
}
