package auditfile

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
)

// readSize makes reading a large file cost few system calls.
const readSize = 256 << 10

// A Line is an [enforce.Record] in JSON, as a file holds it.
type Line struct {
	Number int    // counted from 1
	JSON   []byte // valid until the next line is read
}

// Lines yields the lines of a file that hold records, and passes over torn ones. It decodes none, so that
// a search can skip most of them cheaply, and it does not check the chain, as [Verify] does.
//
// After a [*LineError], for a line that is plainly no record, it goes on. Any other error is the last.
func Lines(r io.Reader) iter.Seq2[Line, error] {
	return func(yield func(Line, error) bool) {
		lines, number := scanLines(r), 1
		for ; lines.Scan(); number++ {
			text := content(lines.Bytes(), number == 1)
			var err error
			switch whole := bytes.HasSuffix(lines.Bytes(), []byte("\n")); {
			case len(text) == 0, bytes.HasSuffix(text, []byte(tornEnding)):
				continue
			case !whole && (number > 1 || couldBeTorn(text)) && !isRecord(text):
				continue // it is torn, or is being written just now
			case !couldBeWhole(text):
				err = &LineError{number, "is not an audit record"}
			}
			if !yield(Line{number, text}, err) {
				return
			}
		}
		if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
			yield(Line{}, fmt.Errorf("audit file: line %d is longer than any record", number))
		} else if err != nil {
			yield(Line{}, fmt.Errorf("audit file: reading line %d: %w", number, err))
		}
	}
}

func scanLines(r io.Reader) *bufio.Scanner {
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, readSize), maxLine)
	lines.Split(splitKeepingNewline)
	return lines
}

// isRecord tells a last line that has only lost its newline, as to an editor, from a torn one.
func isRecord(text []byte) bool { return couldBeWhole(text) && json.Valid(text) }
