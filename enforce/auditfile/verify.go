package auditfile

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
)

// ErrHeadMissing says that a file no longer holds a line that it once ended with.
var ErrHeadMissing = errors.New("the audit file was cut short or rewritten, or is another file")

// A Summary describes a file, or the part of it before the first bad line.
type Summary struct {
	Records int `json:"records"`

	// Head is the hash of the last line, and so covers them all. Keep it where the file's writers
	// cannot reach, and pass it to a later [Verify].
	Head Hash `json:"head"`

	// Torn lists the lines, counted from 1, whose write was cut short by a crash or a full disk. They
	// hold no record, and [File.Append] never returned nil for them.
	Torn []int `json:"torn,omitempty"`
}

// A LineError names the first line that does not belong to the chain.
type LineError struct {
	Line   int // counted from 1
	Reason string
}

func (e *LineError) Error() string { return fmt.Sprintf("audit file: line %d %s", e.Line, e.Reason) }

// Verify reads a whole file, a line at a time, and returns a [*LineError] if its chain is broken.
// Each of kept, the Head of an earlier Verify, must still be in the chain, or the error is
// [ErrHeadMissing]. Without one, a file that was cut short or rewritten passes.
func Verify(r io.Reader, kept ...Hash) (Summary, error) {
	summary := Summary{Head: origin()}
	missing := slices.Clone(kept)
	lines := scanLines(r)
	for number, before := 1, 0; ; number++ {
		missing = slices.DeleteFunc(missing, func(h Hash) bool { return h == summary.Head })
		more := lines.Scan()
		switch err := lines.Err(); {
		case errors.Is(err, bufio.ErrTooLong):
			return summary, &LineError{number, "is longer than any record"}
		case err != nil:
			return summary, fmt.Errorf("audit file: reading line %d: %w", number, err)
		case !more && len(missing) > 0:
			return summary, fmt.Errorf("%w: no line has the hash %.80q", ErrHeadMissing, missing[0])
		case !more:
			return summary, nil
		}
		head := summary.Head
		if reason := summary.add(number, before, lines.Bytes()); reason != "" {
			return summary, &LineError{number, reason}
		}
		if summary.Head != head {
			before = number
		}
	}
}

// add takes in the next line, or says what is wrong with it. before is the number of the head's line.
func (s *Summary) add(number, before int, text []byte) (reason string) {
	line, whole := content(text, number == 1), bytes.HasSuffix(text, []byte("\n"))
	switch {
	case len(line) == 0:
		return ""
	case !whole && s.Head == origin() && !couldBeTorn(line):
		return diagnose(before, line)
	case !whole:
		s.Torn = append(s.Torn, number)
		return "" // its hash will change when the next writer marks it
	case bytes.HasSuffix(line, []byte(tornEnding)) && bytes.HasSuffix(line, tornMark(s.Head)):
		s.Torn = append(s.Torn, number)
	case bytes.HasPrefix(line, link(s.Head)) && bytes.HasSuffix(line, []byte("}")) && json.Valid(line):
		s.Records++
	default:
		return diagnose(before, line)
	}
	s.Head = hashOf(line)
	return ""
}

func diagnose(before int, line []byte) string {
	switch {
	case !couldBeWhole(line) || !json.Valid(line) && !bytes.HasSuffix(line, []byte(tornEnding)):
		return "is not an audit record"
	case before == 0:
		return "does not start a chain: it was changed, or lines before it were removed"
	}
	return fmt.Sprintf("does not follow line %d: one of the two was changed, or a line was added, removed or moved", before)
}

// splitKeepingNewline differs from [bufio.ScanLines], which would hide a torn last line.
func splitKeepingNewline(data []byte, atEOF bool) (advance int, line []byte, err error) {
	advance = bytes.IndexByte(data, '\n') + 1
	if advance == 0 && atEOF {
		advance = len(data)
	}
	if advance == 0 {
		return 0, nil, nil
	}
	return advance, data[:advance], nil
}
