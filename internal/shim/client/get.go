package shim

import (
	"context"
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/capdock/capdock/internal/shim/wire"
)

// ListTree gives found each file, folder and link below dir that keep allows, in any order and without
// sizes or modes. It gives skipped those that cannot be read or named. An error of either ends it.
func (s *Session) ListTree(ctx context.Context, root wire.Root, dir string, keep func(path string) bool,
	found func(wire.Node) error, skipped func(path string) error,
) error {
	c, err := s.query(ctx, wire.ListTree, &wire.Query{Root: root, Path: dir})
	if err != nil {
		return err
	}
	defer c.close()
	for {
		tag, payload, err := c.next()
		var node wire.Node
		switch {
		case err != nil || tag == wire.Done:
			return err
		case tag == wire.Found:
			err = c.decode(payload, &node)
		case tag == wire.Skipped:
			err = c.decode(payload, (*wire.Text)(&node.Path))
		default:
			err = c.violation("frame %d in a listing", tag)
		}
		switch {
		case err != nil:
		case wire.CheckPath(node.Path) != nil || !within(dir, node.Path):
			err = c.violation("a path outside the tree")
		case !keep(strings.ToValidUTF8(node.Path, "\uFFFD")):
		case tag == wire.Skipped || !utf8.ValidString(node.Path):
			err = skipped(spelled(node.Path))
		default:
			err = found(wire.Node{Path: node.Path, Kind: node.Kind, Target: node.Target})
		}
		if err != nil {
			return err
		}
	}
}

// A Download reads files as the shim sends them, in the order that they were asked for.
type Download struct {
	call   *call
	frames *wire.Framer // those inside the call's own
	paths  []string     // still to come
	rest   []byte       // of the last frame
	left   int64        // of the current file, beyond rest
}

// Fetch asks for the content of files. The caller closes the result.
func (s *Session) Fetch(ctx context.Context, root wire.Root, paths []string) (*Download, error) {
	c, err := s.start(ctx, s.calls, placeWait, wire.Fetch, &wire.Selection{Root: root, Paths: paths})
	if err != nil {
		return nil, err
	}
	return &Download{call: c, frames: wire.NewFramer(&unpacked{call: c}, wire.MaxChunk), paths: paths}, nil
}

// unpacked reads what a call's packed frames hold.
type unpacked struct {
	io.Writer // nothing is written
	wire.Unpacker
	call *call
	rest []byte
}

func (u *unpacked) Read(p []byte) (int, error) {
	if len(u.rest) == 0 {
		tag, payload, err := u.call.next()
		if err != nil {
			return 0, err
		}
		if u.rest, err = u.Unpack(payload); tag != wire.Data || err != nil {
			return 0, u.call.violation("frame %d in place of packed files", tag)
		}
	}
	n := copy(p, u.rest)
	u.rest = u.rest[n:]
	return n, nil
}

func (d *Download) next() (wire.Tag, []byte, error) {
	tag, payload, err := d.frames.Receive()
	if errors.Is(err, wire.ErrProtocol) && !errors.Is(err, ErrNotDone) {
		err = d.call.fail(err)
	}
	return tag, payload, err
}

// Next describes the next file, once the last has been read to its end. It returns nil for one that cannot be read.
func (d *Download) Next() (*wire.Header, error) {
	asked := d.paths[0]
	d.paths = d.paths[1:]
	tag, payload, err := d.next()
	if err != nil || tag == wire.Skipped {
		return nil, err
	}
	header := new(wire.Header)
	if tag != wire.Found || wire.Decode(payload, header) != nil || header.Path != asked || header.Kind != wire.File {
		return nil, d.call.violation("something other than the file that was asked for")
	}
	d.left = header.Size
	return header, nil
}

// Read reads the current file, which has exactly the size in its header.
func (d *Download) Read(p []byte) (int, error) {
	if len(d.rest) == 0 {
		if d.left == 0 {
			return 0, io.EOF
		}
		tag, payload, err := d.next()
		if err != nil {
			return 0, err
		}
		if tag != wire.Data || len(payload) == 0 || int64(len(payload)) > d.left {
			return 0, d.call.violation("frame %d of %d bytes in a file", tag, len(payload))
		}
		d.rest, d.left = payload, d.left-int64(len(payload))
	}
	n := copy(p, d.rest)
	d.rest = d.rest[n:]
	return n, nil
}

// Close stops the shim, if it has more to send.
func (d *Download) Close() { d.call.close() }
