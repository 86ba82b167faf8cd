// Package redact takes secrets out of streams and messages. It guards against accidents: a program
// that encodes a secret, or prints other text between its parts, gets it through.
package redact

import (
	"errors"
	"io"
	"slices"
)

// Marker stands where a secret was. Secrets that overlap share one.
const Marker = "[redacted]"

// chunkSize bounds the matches that wait to be written, however large one write is.
const chunkSize = 64 << 10

var errClosed = errors.New("write to a closed redacting writer")

// NewWriter returns a writer that passes its input on to dst with each secret, and each line of a
// secret, replaced by [Marker]. The result does not depend on how the input is split into writes.
// It holds back only what could still be the start of a secret.
//
// Close writes what is held back, or the marker if that is four bytes of a secret or most of one.
// It does not close dst. Redact before capping, so that a cut cannot split a secret. The writer is
// not safe for concurrent use.
func NewWriter(dst io.Writer, secrets [][]byte) io.WriteCloser { return NewSet(secrets).writer(dst) }

// String returns s as [NewWriter] would pass it on.
func String(s string, secrets [][]byte) string {
	if len(secrets) == 0 {
		return s
	}
	return NewSet(secrets).Line(s, true)
}

// A span is a range of offsets in the stream.
type span struct{ start, end int64 }

type writer struct {
	dst     io.Writer
	matcher func() *matcher // a function, so that no verb of fmt can show the secrets
	state   int32           // its prefix is the input that is held back
	read    int64           // the length of the input so far
	done    int64           // the input before this offset has been written or hidden
	found   []span          // matches still to be hidden, in order and not overlapping
	whole   bool            // the input is known not to be cut short
	err     error
}

func (w *writer) Write(p []byte) (n int, err error) {
	for chunk := range slices.Chunk(p, chunkSize) {
		if w.scan(chunk); w.err != nil {
			break
		}
		n += len(chunk)
	}
	return n, w.err
}

func (w *writer) scan(p []byte) {
	m := w.matcher()
	held := m.states[w.state].prefix
	w.state = m.states[m.search(w.state, p, w.read, w.add)].open
	end := w.read + int64(len(p))
	w.release(held, p, end-int64(len(m.states[w.state].prefix)))
	w.read = end
}

// add notes a match that ends no earlier than any before it.
func (w *writer) add(s span) {
	for n := len(w.found); n > 0 && w.found[n-1].end > s.start; n-- {
		s.start, w.found = min(s.start, w.found[n-1].start), w.found[:n-1]
	}
	w.found = append(w.found, s)
}

// release writes the input up to limit, before which no later match can begin. held is the input
// just before w.read, and p the input from there on.
func (w *writer) release(held, p []byte, limit int64) {
	pass := func(end int64) {
		if from, to := w.done-w.read, end-w.read; from < to {
			size := int64(len(held))
			w.write(held[size+min(from, 0) : size+min(to, 0)])
			w.write(p[max(from, 0):max(to, 0)])
			w.done = end
		}
	}
	for ; len(w.found) > 0 && w.found[0].start <= limit; w.found = w.found[1:] {
		if s := w.found[0]; s.start >= w.done { // or else it extends the last marker
			pass(s.start)
			w.write([]byte(Marker))
		}
		w.done = w.found[0].end
	}
	pass(limit)
}

func (w *writer) write(p []byte) {
	if w.err != nil || len(p) == 0 {
		return
	}
	var n int
	if n, w.err = w.dst.Write(p); w.err == nil && n < len(p) {
		w.err = io.ErrShortWrite
	}
}

func (w *writer) Close() error {
	if errors.Is(w.err, errClosed) {
		return nil
	}
	last := w.matcher().states[w.state]
	if last.telling && !w.whole {
		w.add(span{w.read - int64(len(last.prefix)), w.read})
	}
	w.release(last.prefix, nil, w.read)
	err := w.err
	if err == nil {
		w.err = errClosed
	}
	return err
}
