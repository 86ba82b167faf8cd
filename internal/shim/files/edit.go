package files

import (
	"bytes"
	"errors"
	"slices"

	"github.com/capdock/capdock/internal/shim/wire"
)

// Edits and patches work on bytes, so the rest of the file stays exactly as it was. The text that
// they add takes the file's line endings.

// maxEffort bounds the bytes that one batch searches, to a second or so. Each edit reads its whole
// file, and so does each hunk that is not at its line.
const maxEffort = 1 << 30

// An effort counts those bytes.
type effort int64

func (e *effort) spend(bytes int) error {
	if *e += effort(bytes); *e > maxEffort {
		return wire.Refuse(wire.TooLarge, "", "the batch would search over %d GiB; split it, or send a diff with the right line numbers", maxEffort>>30)
	}
	return nil
}

func edit(data []byte, change *wire.Change) ([]byte, error) {
	old, replacement, style := change.Old, change.New, unsettled
	oldHasLines, newHasLines := bytes.Contains(old, lfBytes), bytes.Contains(replacement, lfBytes)
	if oldHasLines || newHasLines {
		style = endingOf(data)
		old, replacement = style.adapt(old, replacement)
	}
	first := bytes.Index(data, old)
	switch {
	case first < 0 || len(old) == 0:
		return nil, wire.Refuse(wire.NoMatch, "", "%s", advice(data, old))
	case !change.All && bytes.Contains(data[first+1:], old):
		return nil, wire.Refuse(wire.Ambiguous, "", "include more of the text around it, or replace all")
	}
	growth := int64(bytes.Count(data, old)) * int64(len(replacement)-len(old))
	if int64(len(data))+growth > wire.MaxFileSize {
		return nil, errTooLarge()
	}
	if style == unsettled && newHasLines && !oldHasLines && !isBinary(data) {
		return replaceByLine(data, old, replacement), nil
	}
	return bytes.ReplaceAll(data, old, replacement), nil
}

func advice(data, missing []byte) string {
	if bytes.Contains(data, crlfBytes) && bytes.Count(missing, lfBytes) > bytes.Count(missing, crlfBytes) {
		return "the file has some CRLF line endings, and the text has LF"
	}
	return "it must match exactly, white space included; read the file again"
}

// patchText takes a diff byte for byte if git's name for the result confirms that. Such a diff means the
// line endings and the byte order mark that it has.
func (e *effort) patchText(data []byte, change *wire.Change) ([]byte, error) {
	if change.NewBlob != "" {
		if exact, err := e.applyHunks(nil, data, change.Hunks, unsettled); err == nil && isBlob(exact, change.NewBlob) {
			return exact, nil
		}
	}
	return e.patch(data, change.Hunks)
}

func (e *effort) patch(data []byte, hunks []wire.Hunk) ([]byte, error) {
	var out []byte
	// A byte order mark that the diff does not mention stays at the start of the file.
	if len(hunks) > 0 && bytes.HasPrefix(data, byteOrderMark) && !bytes.HasPrefix(hunks[0].Old, byteOrderMark) {
		out, data = append(out, byteOrderMark...), data[len(byteOrderMark):]
	}
	style := endingOf(data)
	if len(hunks) == 1 && bytes.Equal(hunks[0].Old, data) && endingOf(hunks[0].New) != unsettled {
		style = unsettled // the diff replaces the whole file, so its own line endings are kept
	}
	return e.applyHunks(out, data, hunks, style)
}

// applyHunks appends the patched data to out.
func (e *effort) applyHunks(out, data []byte, hunks []wire.Hunk, style ending) ([]byte, error) {
	out = slices.Grow(out, len(data))
	line := 0 // how many lines come before data, by the diff's count
	for i, hunk := range hunks {
		hunk.Old, hunk.New = style.adapt(hunk.Old, hunk.New)
		at, reason := e.locate(data, hunk, hunk.Skip-line)
		if errors.Is(reason, errApplied) {
			return nil, wire.Refuse(wire.NoMatch, "", "hunk %d seems to be applied already at line %d; read the file again", i+1, hunk.Skip+1)
		}
		if errors.Is(reason, wire.TooLarge) {
			return nil, reason
		}
		if reason != nil {
			return nil, wire.Refuse(wire.ReasonOf(reason), "", "hunk %d is not at line %d: %s", i+1, hunk.Skip+1, advice(data, hunk.Old))
		}
		out = append(append(out, data[:at]...), hunk.New...)
		data = data[at+len(hunk.Old):]
		line = hunk.Skip + bytes.Count(hunk.Old, []byte{'\n'}) // later hunks have moved with this one
	}
	return append(out, data...), nil
}

var errApplied = errors.New("the hunk's new lines are in its place")

// locate finds a hunk after skip lines or, failing that, at the only place where it fits.
func (e *effort) locate(data []byte, hunk wire.Hunk, skip int) (int, error) {
	at := 0
	for ; skip > 0; skip-- {
		n := bytes.IndexByte(data[at:], '\n')
		if n < 0 {
			break
		}
		at += n + 1
	}
	if skip == 0 && fits(data, at, hunk) {
		return at, nil
	}
	if len(hunk.Old) == 0 {
		return 0, wire.NoMatch
	}

	// A hunk that is sent twice must not be applied again to identical lines elsewhere in the file.
	applied := skip == 0 && fits(data, at, wire.Hunk{Old: hunk.New})

	found := -1
	for from, cost := 0, len(data); ; cost = len(hunk.Old) {
		if err := e.spend(cost); err != nil {
			return 0, err
		}
		n := bytes.Index(data[from:], hunk.Old)
		if n < 0 {
			break
		}
		if at = from + n; fits(data, at, hunk) {
			if applied {
				return 0, errApplied
			}
			if found >= 0 {
				return 0, wire.Ambiguous
			}
			found = at
		}
		if n = bytes.IndexByte(data[at:], '\n'); n < 0 {
			break
		}
		from = at + n + 1
	}
	if found < 0 {
		return 0, wire.NoMatch
	}
	return found, nil
}

// fits reports whether the hunk's old lines are whole lines at this place. Only a file's last line
// may lack its newline, before or after.
func fits(data []byte, at int, hunk wire.Hunk) bool {
	unended := func(lines []byte) bool { return len(lines) > 0 && lines[len(lines)-1] != '\n' }
	return !unended(data[:at]) && bytes.HasPrefix(data[at:], hunk.Old) &&
		(at+len(hunk.Old) == len(data) || !unended(hunk.Old) && !unended(hunk.New))
}
