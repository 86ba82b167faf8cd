package server

import (
	"io"

	"github.com/capdock/capdock/internal/shim/files"
	"github.com/capdock/capdock/internal/shim/wire"
)

// put reads its stream by itself, so that content needs no credit and no copy.
func (s *server) put(c *call, request []byte) {
	tree := new(wire.Tree)
	err := wire.Decode(request, tree)
	if err == nil {
		err = files.Put(c.ctx, s.FS, tree, &upload{call: c})
	}
	c.finish(nil, err)
	_ = c.stream.Close()
	_, _ = io.Copy(io.Discard, c.stream) // after a refusal, content may still be on its way
}

func (s *server) fetch(c *call, request []byte) error {
	selection := new(wire.Selection)
	if err := wire.Decode(request, selection); err != nil {
		return err
	}
	var packed []byte
	return files.Fetch(c.ctx, s.FS, selection, func(frames []byte) error {
		packed = wire.AppendPacked(packed[:0], wire.Data, frames)
		return c.Write(packed)
	})
}

type upload struct {
	wire.Unpacker
	call *call
	rest []byte // of the last frame
	left int64  // of the current file
}

func (u *upload) Next(size int64) io.WriterTo {
	u.left = size
	return u
}

func (u *upload) WriteTo(w io.Writer) (total int64, err error) {
	for u.left > 0 {
		if len(u.rest) == 0 {
			if u.rest, err = u.expect(wire.Stdin); err == nil {
				u.rest, err = u.Unpack(u.rest)
			}
			if err != nil {
				return total, err
			}
		}
		n, err := w.Write(u.rest[:min(u.left, int64(len(u.rest)))])
		u.rest, u.left, total = u.rest[n:], u.left-int64(n), total+int64(n)
		if err != nil {
			return total, err
		}
	}
	return total, nil
}

func (u *upload) Confirm() error {
	if _, err := u.expect(wire.StdinEnd); err != nil || len(u.rest) > 0 || u.call.Send(wire.Ready, nil) != nil {
		return wire.Abandoned
	}
	_, err := u.expect(wire.Go)
	return err
}

// expect takes any other frame for a Cancel.
func (u *upload) expect(want wire.Tag) ([]byte, error) {
	tag, payload, err := u.call.Receive()
	if err != nil || tag != want {
		return nil, wire.Abandoned
	}
	return payload, nil
}
