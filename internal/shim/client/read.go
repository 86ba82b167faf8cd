package shim

import (
	"cmp"
	"context"

	"github.com/capdock/capdock/internal/shim/wire"
)

// defaultReadLength caps a read that names no length.
const defaultReadLength = 1 << 20

// A Content is a range of a file. Its Entry, with its Version, describes the whole file.
type Content struct {
	wire.Entry
	Data      []byte
	Truncated bool // the file goes on after Data

	Offset   int64 // of Data in the file
	LinesEnd int64 // where the lines of a [Part] end
}

// A Part says what to read of a file: at most Length bytes from Offset, and if FirstLine is set only
// those in the lines from there to LastLine. A Length of zero means defaultReadLength, and a LastLine
// of zero the file's last.
type Part struct {
	Offset, Length      int64
	FirstLine, LastLine int64
}

func (s *Session) query(ctx context.Context, tag wire.Tag, q *wire.Query) (*call, error) {
	if err := cmp.Or(q.Root.Check(), wire.CheckPath(q.Path)); err != nil {
		return nil, err
	}
	return s.start(ctx, s.calls, placeWait, tag, q)
}

// Stat describes a file of any kind. A link is described, not followed.
func (s *Session) Stat(ctx context.Context, root wire.Root, name string) (wire.Entry, error) {
	return s.stat(ctx, &wire.Query{Root: root, Path: name, Hash: true})
}

func (s *Session) stat(ctx context.Context, q *wire.Query) (wire.Entry, error) {
	c, err := s.query(ctx, wire.Stat, q)
	if err != nil {
		return wire.Entry{}, err
	}
	defer c.close()
	var entry wire.Entry
	if err := c.expect(wire.Done, &entry); err != nil {
		return wire.Entry{}, err
	}
	entry.Path = q.Path
	return entry, nil
}

// CheckPath confirms that name is an existing regular file, or with orFolder a folder, that is reached
// through no link.
func (s *Session) CheckPath(ctx context.Context, root wire.Root, name string, orFolder bool) (wire.Kind, error) {
	entry, err := s.stat(ctx, &wire.Query{Root: root, Path: name})
	switch {
	case err != nil:
		return 0, err
	case entry.Kind == wire.Link:
		return 0, wire.At(name, wire.IsLink)
	case entry.Kind == wire.File, entry.Kind == wire.Directory && orFolder:
		return entry.Kind, nil
	}
	return 0, wire.At(name, wire.NotRegular)
}

// Read is ReadPart for a range of bytes.
func (s *Session) Read(ctx context.Context, root wire.Root, name string, offset, length int64) (Content, error) {
	return s.ReadPart(ctx, root, name, Part{Offset: offset, Length: length})
}

// ReadPart returns a part of a regular file. A file above [wire.MaxFileSize] can be read in parts, but has no version.
func (s *Session) ReadPart(ctx context.Context, root wire.Root, name string, part Part) (Content, error) {
	length := cmp.Or(part.Length, defaultReadLength)
	if part.Offset < 0 || length < 0 {
		return Content{}, wire.Refuse(wire.Invalid, name, "an offset or a length cannot be negative")
	}
	if length > wire.MaxFileSize {
		return Content{}, wire.Refuse(wire.TooLarge, name, "one read may ask for %d MiB; read it in ranges", wire.MaxFileSize>>20)
	}
	q := &wire.Query{Root: root, Path: name, Offset: part.Offset, Length: length, FirstLine: part.FirstLine, LastLine: part.LastLine}
	c, err := s.query(ctx, wire.Read, q)
	if err != nil {
		return Content{}, err
	}
	defer c.close()

	content := Content{Offset: part.Offset}
	if part.FirstLine > 0 {
		var span wire.Span
		if err := c.expect(wire.Located, &span); err != nil {
			return Content{}, err
		}
		content.Offset, content.LinesEnd = max(part.Offset, span.Start), span.End
	}
	for {
		tag, payload, err := c.next()
		switch {
		case err != nil:
			return Content{}, err
		case tag == wire.Data && len(payload) > 0 && int64(len(content.Data)+len(payload)) <= length:
			content.Data = append(content.Data, payload...)
		case tag == wire.Done:
			if err := c.decode(payload, &content.Entry); err != nil {
				return Content{}, err
			}
			content.Path = name
			content.Truncated = content.Size-content.Offset > int64(len(content.Data))
			return content, nil
		default:
			return Content{}, c.violation("frame %d of %d bytes in a read", tag, len(payload))
		}
	}
}
