package primitives

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"hash"
	"io"
	"os"
	"sync/atomic"
)

const (
	// spoolInMemory is how much input is held before it needs a file.
	spoolInMemory = 1 << 20

	// maxSpooled is room for a large database dump.
	maxSpooled = 64 << 30
)

// A spool is a command's input. If its digest is needed, it is first copied to where the caller cannot
// change it, so that the bytes that were approved are the bytes that are sent. It is also copied first for
// a plain exec, which cannot be told that its input broke off.
type spool struct {
	io.Reader
	source  tally
	drained bool // nothing reads the source any more
	head    []byte
	hash    hash.Hash
	file    *os.File
	holds   atomic.Int32 // how many others still need the input, besides the call
}

// A tally counts what is read from the caller's reader.
type tally struct {
	reader io.Reader
	bytes  atomic.Int64
	used   atomic.Bool
}

func (t *tally) Read(p []byte) (int, error) {
	t.used.Store(true)
	n, err := t.reader.Read(p)
	t.bytes.Add(int64(n))
	return n, err
}

func (s *spool) open(source io.Reader) { s.source.reader, s.Reader = source, &s.source }

func (s *spool) digest(ctx context.Context) (string, error) {
	s.hash = sha256.New()
	err := s.take(ctx)
	return fmt.Sprintf("sha256:%x", s.hash.Sum(nil)), err
}

// preview shows an approver the input, once it has been taken.
func (s *spool) preview() []string {
	size := s.source.bytes.Load()
	p := changePreview{room: maxPreviewText, lines: []string{fmt.Sprintf("with %d bytes on stdin", size)}}
	if p.show("  stdin: ", string(s.head)); size > int64(len(s.head)) {
		// The last line counts what is not shown of the head alone.
		p.lines[len(p.lines)-1] = fmt.Sprintf("  %d more bytes, not shown", size-int64(maxPreviewText-p.room))
	}
	return p.lines
}

// take reads the input to its end, unless that is done. It does not wait for a read that is in
// progress when ctx ends.
func (s *spool) take(ctx context.Context) (err error) {
	if s.drained {
		return nil
	}
	piped, pipe := io.Pipe()
	defer piped.Close()
	defer context.AfterFunc(ctx, func() { pipe.CloseWithError(context.Cause(ctx)) })()
	go func() {
		_, err := io.Copy(pipe, &s.source)
		pipe.CloseWithError(err)
	}()

	var source io.Reader = piped
	if s.hash != nil {
		source = io.TeeReader(piped, s.hash)
	}
	s.head, err = io.ReadAll(io.LimitReader(source, spoolInMemory))
	if s.Reader = bytes.NewReader(s.head); err == nil && len(s.head) == spoolInMemory {
		err = s.overflow(source)
	}
	s.drained = err == nil
	return err
}

func (s *spool) overflow(rest io.Reader) (err error) {
	if s.file, err = os.CreateTemp("", "capdock-input-"); err != nil {
		return err
	}
	// Where an open file can be removed, not even a crash leaves the data behind.
	_ = os.Remove(s.file.Name())
	size, err := io.Copy(s.file, io.LimitReader(rest, maxSpooled))
	if err == nil && size == maxSpooled {
		err = fmt.Errorf("input may have at most %d GiB under an approval or an operation ID, or without the shim", maxSpooled>>30)
	}
	s.Reader = io.MultiReader(s.Reader, io.NewSectionReader(s.file, 0, size))
	return err
}

// rewind reports whether the caller's reader is where it was, after putting it back if it can.
func (s *spool) rewind() bool {
	if seeker, ok := s.source.reader.(io.Seeker); ok && s.drained {
		_, err := seeker.Seek(-s.source.bytes.Load(), io.SeekCurrent)
		return err == nil
	}
	return !s.source.used.Load()
}

// hold keeps the input readable past the end of the call, until release is called.
func (s *spool) hold() (release func()) {
	s.holds.Add(1)
	return s.close
}

func (s *spool) close() {
	if s.holds.Add(-1) < 0 && s.file != nil {
		s.file.Close()
		os.Remove(s.file.Name())
	}
}
