package files

import (
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/capdock/capdock/internal/shim/wire"
)

// lineBuffer is all the memory that it takes to find a line, however long the file and its lines are.
const lineBuffer = 64 << 10

// locate finds the bytes of q's lines, and leaves the file at its start.
func locate(ctx context.Context, file File, size int64, q *wire.Query) (span wire.Span, err error) {
	s := lineScanner{from: cancellable{ctx, file}, buf: make([]byte, min(size+1, lineBuffer))}
	if span.Start, err = s.pass(q.FirstLine - 1); err != nil {
		return span, err
	}
	if span.End = max(size, span.Start); q.LastLine > 0 {
		if span.End, err = s.pass(q.LastLine - q.FirstLine + 1); err != nil {
			return span, err
		}
	}
	_, err = file.Seek(0, io.SeekStart)
	return span, err
}

type lineScanner struct {
	from      io.Reader
	buf, rest []byte
	read      int64
}

// pass goes past n line ends, or to the end of the file, and returns its offset there.
func (s *lineScanner) pass(n int64) (int64, error) {
	for n > 0 {
		if ends := int64(bytes.Count(s.rest, []byte{'\n'})); ends < n {
			size, err := s.from.Read(s.buf)
			n, s.rest, s.read = n-ends, s.buf[:size], s.read+int64(size)
			if size == 0 && errors.Is(err, io.EOF) {
				break
			} else if size == 0 && err != nil {
				return 0, err
			}
			continue
		}
		for ; n > 0; n-- {
			s.rest = s.rest[bytes.IndexByte(s.rest, '\n')+1:]
		}
	}
	return s.read - int64(len(s.rest)), nil
}
