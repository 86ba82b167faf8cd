// Package wire is the protocol between the library and the shim.
//
// The shim writes [Greeting]; after that the connection carries yamux. Only the library opens
// streams, one for each call. A stream starts with a request frame and ends with [Done], [Refused]
// or [Doubt]. A call that changes anything is answered with [Ready] and waits for [Go], so that a
// request which sat in a pipe while the shim was paused does nothing once its caller has left.
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"
)

// ErrProtocol reports a peer that broke the protocol.
var ErrProtocol = errors.New("protocol violation")

// A Tag says what a frame holds.
type Tag uint8

// Requests, which open a stream.
const (
	Run       Tag = iota + 1 // [Command]
	Accept                   // [Tunnel]; after Ready the stream is the raw connection
	Stat                     // [Query]
	Read                     // [Query]
	Find                     // [Query]
	Grep                     // [Query]
	Apply                    // [Batch]
	Put                      // [Tree]
	ListTree                 // [Query]
	Fetch                    // [Selection]
	Census                   // [Query]; answered with a [Member] in each Found
	Rearrange                // [Rearrangement]
	Drop                     // [Stayer]
)

// What the library sends after a request.
const (
	Go Tag = iota + 32
	Cancel
	Stdin
	StdinEnd
	Decline // with Go, an answer to Ask
)

// What the shim sends.
const (
	Ready Tag = iota + 64
	Stdout
	Stderr
	StdinTaken // room for one more Stdin frame
	Data       // part of a file
	Found      // [Entry] or [Match]
	Skipped    // the path of something that a search could not read
	Done       // the call's result
	Refused    // [Refusal]: nothing happened
	Doubt      // text: the call failed, and may have had an effect
	Located    // [Span], before the Data of a read by lines
	Ask        // the path of a .gitignore, which the shim opens if the answer is Go
	Ignored    // the path of something that a search left out, as git would
	Unheeded   // the path of a .gitignore that a search could not use
)

const (
	// HeaderSize is a tag and a 32-bit length.
	HeaderSize = 5
	// MaxChunk bounds a frame from the shim. It is large so that bulk output takes few frames.
	MaxChunk = 256 << 10
	// MaxRequest bounds a frame from the library: the largest batch, and 1 KiB to describe each of its changes.
	MaxRequest = MaxFileSize + 4<<20
	// StdinCredit is how many Stdin frames may await StdinTaken. Because input is bounded this
	// way, a Cancel never queues behind input that the command is not reading.
	StdinCredit = 4
)

// A Framer reads and writes frames. Any goroutine may send; one at a time may receive.
type Framer struct {
	rw     io.ReadWriter
	limit  int
	buf    []byte
	sendMu sync.Mutex
}

// NewFramer returns a Framer that refuses frames of more than limit bytes.
func NewFramer(rw io.ReadWriter, limit int) *Framer { return &Framer{rw: rw, limit: limit} }

// Receive returns the next frame, whose payload is valid until the next call.
func (f *Framer) Receive() (Tag, []byte, error) {
	var header [HeaderSize]byte
	if _, err := io.ReadFull(f.rw, header[:]); err != nil {
		return 0, nil, err
	}
	size := int64(binary.BigEndian.Uint32(header[1:]))
	if size > int64(f.limit) {
		return 0, nil, fmt.Errorf("%w: a frame of %d bytes", ErrProtocol, size)
	}
	if int64(cap(f.buf)) < size {
		f.buf = make([]byte, min(max(size, 2*int64(cap(f.buf))), int64(f.limit)))
	}
	_, err := io.ReadFull(f.rw, f.buf[:size])
	return Tag(header[0]), f.buf[:size], err
}

// Detach lets the caller keep the last payload: the next Receive uses a new buffer.
func (f *Framer) Detach() { f.buf = nil }

// Send writes one frame. A nil m makes it empty.
func (f *Framer) Send(tag Tag, m Message) error { return f.Write(AppendFrame(nil, tag, m)) }

// SendInPlace writes buf[HeaderSize:] as one frame, using the bytes before it for the header.
func (f *Framer) SendInPlace(tag Tag, buf []byte) error {
	putHeader(buf, tag)
	return f.Write(buf)
}

// Write writes whole frames made by [AppendFrame].
func (f *Framer) Write(frames []byte) error {
	f.sendMu.Lock()
	defer f.sendMu.Unlock()
	_, err := f.rw.Write(frames)
	return err
}

// AppendFrame appends one frame to buf.
func AppendFrame(buf []byte, tag Tag, m Message) []byte {
	start := len(buf)
	buf = append(buf, make([]byte, HeaderSize)...)
	if m != nil {
		buf = Encode(buf, m)
	}
	putHeader(buf[start:], tag)
	return buf
}

func putHeader(frame []byte, tag Tag) {
	frame[0] = byte(tag)
	binary.BigEndian.PutUint32(frame[1:], uint32(len(frame)-HeaderSize))
}

// A Chunk is a buffer to read into and send from. It starts small, since most commands say
// little, and grows when a read fills it.
type Chunk struct {
	buf  []byte
	full bool
}

// Fill reads once from r. The frame is for [Framer.SendInPlace], and is nil if nothing came.
func (c *Chunk) Fill(r io.Reader) (frame []byte, err error) {
	const firstSize = 4 << 10
	if c.buf == nil {
		c.buf = make([]byte, HeaderSize+firstSize)
	} else if c.full && len(c.buf) < HeaderSize+MaxChunk {
		c.buf = make([]byte, HeaderSize+MaxChunk)
	}
	n, err := r.Read(c.buf[HeaderSize:])
	c.full = HeaderSize+n == len(c.buf)
	if n == 0 {
		return nil, err
	}
	return c.buf[:HeaderSize+n], err
}
