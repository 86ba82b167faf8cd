package auditfile

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/capdock/capdock/enforce"
)

const (
	// maxRecord holds tens of thousands of paths, and bounds the memory that reading a line takes.
	maxRecord = 16 << 20

	// maxLine leaves room for the hash, and for the marks on a line that was torn.
	maxLine = maxRecord + 1<<20

	// firstRead is enough of the file's end to hold a usual line.
	firstRead = 4 << 10

	opening = `{"prev":"`
)

// A Hash is the SHA-256 of a line's content, in hex.
type Hash string

// content is a line without what an editor may add: white space at its end, a CR included, and a byte
// order mark before the first. A line with no content is not part of the chain.
func content(line []byte, first bool) []byte {
	if first {
		line = bytes.TrimPrefix(line, []byte("\uFEFF"))
	}
	return bytes.TrimRight(line, " \t\r\n")
}

func hashOf(line []byte) Hash {
	sum := sha256.Sum256(line)
	return Hash(hex.EncodeToString(sum[:]))
}

// origin is what the first line follows.
func origin() Hash { return Hash(strings.Repeat("0", 2*sha256.Size)) }

func encode(record enforce.Record) ([]byte, error) {
	encoded, err := json.Marshal(record)
	if len(encoded) > maxRecord {
		return nil, fmt.Errorf("the record has %d bytes, and the limit is %d; split the call", len(encoded), maxRecord)
	}
	return encoded, err
}

// link is how the line after prev begins.
func link(prev Hash) []byte { return []byte(opening + prev + `",`) }

// chain makes a line of an encoded record.
func chain(prev Hash, record []byte) []byte { return append(link(prev), record[len("{"):]...) }

// tornMark ends a line whose write was cut short. It goes on the same line, so a newline only ever
// follows a whole record or a whole mark, however often a write fails. Nothing is taken out of the file.
func tornMark(prev Hash) []byte { return append(link(prev), tornEnding...) }

const tornEnding = `"torn":true}`

var errForeign = errors.New("its last line is no audit record; check the path, or move the file away to start a new one")

// readTail returns the hash of the last whole line that has content, and whatever a failed write left after it.
func readTail(file io.ReaderAt, size int64) (head Hash, torn []byte, err error) {
	for n := int64(firstRead); ; n = min(4*n, 2*maxLine) {
		tail := make([]byte, min(n, size))
		if _, err := file.ReadAt(tail, size-int64(len(tail))); err != nil {
			return "", nil, err
		}
		end := bytes.LastIndexByte(tail, '\n')
		whole := content(tail[:end+1], n >= size)
		start := bytes.LastIndexByte(whole, '\n') + 1
		if start == 0 && n < size {
			if n == 2*maxLine {
				return "", nil, errForeign
			}
			continue
		}
		torn = slices.Clip(tail[end+1:])
		switch {
		case len(torn) > maxLine-len(tornMark(origin()))-1:
		case len(whole) == 0 && couldBeTorn(content(torn, end < 0)):
			return origin(), torn, nil
		case couldBeWhole(whole[start:]):
			return hashOf(whole[start:]), torn, nil
		}
		return "", nil, errForeign
	}
}

// couldBeWhole and couldBeTorn keep a mistyped path from spoiling another file. They verify nothing.
func couldBeWhole(line []byte) bool {
	return bytes.HasPrefix(line, []byte(opening)) && bytes.HasSuffix(line, []byte("}")) || bytes.HasSuffix(line, []byte(tornEnding))
}

// A write can stop anywhere, the next one starts with a brace, and a power cut can leave zeros.
func couldBeTorn(text []byte) bool {
	for i := range min(len(text), len(opening)) {
		if text[i] != opening[i] {
			return text[i] == '{' || text[i] == 0
		}
	}
	return true
}
