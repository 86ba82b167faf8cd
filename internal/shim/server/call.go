package server

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/hashicorp/yamux"

	"github.com/capdock/capdock/internal/shim/files"
	"github.com/capdock/capdock/internal/shim/wire"
)

// queueSize is how many bytes of results are gathered into one write.
const queueSize = 16 << 10

// A call is one stream. Its context ends when the library cancels it, leaves it, or is gone.
type call struct {
	*wire.Framer
	stream *yamux.Stream
	ctx    context.Context
	cancel context.CancelFunc

	proceed  chan struct{}
	declined chan struct{}
	stdin    chan []byte // nil marks the end
	queued   []byte
}

func newCall(stream *yamux.Stream) *call {
	c := &call{
		Framer:   wire.NewFramer(stream, wire.MaxRequest),
		stream:   stream,
		proceed:  make(chan struct{}, 1),
		declined: make(chan struct{}, 1),
		stdin:    make(chan []byte, wire.StdinCredit+1),
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c
}

// listen reads what follows the request. It never waits for anything but the stream.
func (c *call) listen() {
	defer c.cancel()
	for {
		tag, payload, err := c.Receive()
		switch {
		case err != nil:
			return
		case tag == wire.Go && offer(c.proceed, struct{}{}):
		case tag == wire.Decline && offer(c.declined, struct{}{}):
		case tag == wire.Stdin && offer(c.stdin, bytes.Clone(payload)):
		case tag == wire.StdinEnd && offer(c.stdin, nil):
		default: // Cancel, or something that has no place here
			c.cancel()
		}
	}
}

func offer[T any](ch chan<- T, v T) bool {
	select {
	case ch <- v:
		return true
	default:
		return false
	}
}

// awaitGo asks whether the library still wants the call.
func (c *call) awaitGo() error {
	if err := c.Send(wire.Ready, nil); err != nil {
		return err
	}
	select {
	case <-c.proceed:
	case <-c.ctx.Done():
	}
	if c.ctx.Err() != nil {
		return wire.Abandoned
	}
	return nil
}

// consent asks the library about each file, if the query says to.
func (c *call) consent(q *wire.Query) files.Consent {
	return func(path string) bool {
		if !q.Ask {
			return true
		}
		c.queue(wire.Ask, (*wire.Text)(&path))
		c.flush()
		select {
		case <-c.proceed:
			return true
		case <-c.declined:
		case <-c.ctx.Done():
		}
		return false
	}
}

// queue sends a frame, soon. A failure to send ends the call's context.
func (c *call) queue(tag wire.Tag, m wire.Message) {
	if c.queued = wire.AppendFrame(c.queued, tag, m); len(c.queued) >= queueSize {
		c.flush()
	}
}

func (c *call) flush() {
	if len(c.queued) > 0 && c.Write(c.queued) != nil {
		c.cancel()
	}
	c.queued = c.queued[:0]
}

func (c *call) finish(result wire.Message, err error) {
	switch {
	case err == nil:
		c.queue(wire.Done, result)
	case errors.Is(err, wire.ErrDoubt):
		why := wire.Text(strings.TrimPrefix(err.Error(), wire.ErrDoubt.Error()+": "))
		c.queue(wire.Doubt, &why)
	default:
		c.queue(wire.Refused, wire.At("", err))
	}
	c.flush()
}

// fileData queues a file's content, so that a small file and its description go in one write.
type fileData struct{ *call }

func (f fileData) Write(p []byte) (int, error) {
	for chunk := range slices.Chunk(p, wire.MaxChunk) {
		f.queue(wire.Data, wire.Raw(chunk))
	}
	return len(p), nil
}

// output is a command's stdout or stderr.
type output struct {
	call *call
	tag  wire.Tag
}

func (o output) Write(p []byte) (int, error) {
	for chunk := range slices.Chunk(p, wire.MaxChunk) {
		if err := o.call.Send(o.tag, wire.Raw(chunk)); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// ReadFrom reads straight into frames, which saves bulk output a copy.
func (o output) ReadFrom(r io.Reader) (total int64, err error) {
	var chunk wire.Chunk
	for {
		frame, err := chunk.Fill(r)
		if frame != nil {
			if err := o.call.SendInPlace(o.tag, frame); err != nil {
				return total, err
			}
			total += int64(len(frame) - wire.HeaderSize)
		}
		if errors.Is(err, io.EOF) {
			return total, nil
		}
		if err != nil {
			return total, err
		}
	}
}

// input is a command's stdin.
type input struct {
	ctx   context.Context
	call  *call
	rest  []byte
	ended bool
}

func (in *input) Read(p []byte) (int, error) {
	for len(in.rest) == 0 {
		if in.ended {
			return 0, io.EOF
		}
		select {
		case <-in.ctx.Done():
			return 0, in.ctx.Err()
		case in.rest = <-in.call.stdin:
		}
		if in.ended = in.rest == nil; !in.ended {
			if err := in.call.Send(wire.StdinTaken, nil); err != nil {
				return 0, err
			}
		}
	}
	n := copy(p, in.rest)
	in.rest = in.rest[n:]
	return n, nil
}
