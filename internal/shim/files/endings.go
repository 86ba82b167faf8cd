package files

import "bytes"

// An ending is how the lines of a text end.
type ending int

const (
	unsettled ending = iota // it has no line ending, has both kinds, or is no text
	lf
	crlf
)

var lfBytes, crlfBytes, byteOrderMark = []byte("\n"), []byte("\r\n"), []byte("\uFEFF")

func isBinary(data []byte) bool { return bytes.IndexByte(data[:min(len(data), binarySniff)], 0) >= 0 }

func endingOf(text []byte) ending {
	lines := bytes.Count(text, lfBytes)
	if lines == 0 || isBinary(text) {
		return unsettled
	}
	switch bytes.Count(text, crlfBytes) {
	case 0:
		return lf
	case lines:
		return crlf
	}
	return unsettled
}

// give returns the text with this ending on each of its lines.
func (e ending) give(text []byte) []byte {
	if e != unsettled && bytes.Contains(text, crlfBytes) {
		text = bytes.ReplaceAll(text, crlfBytes, lfBytes)
	}
	if e == crlf {
		text = bytes.ReplaceAll(text, lfBytes, crlfBytes)
	}
	return text
}

// adapt converts a text and its replacement to the file's line ending. It leaves them alone if they
// differ only in their line endings, since that is then the change that was asked for.
func (e ending) adapt(old, replacement []byte) (_, _ []byte) {
	adaptedOld, adapted := e.give(old), e.give(replacement)
	if bytes.Equal(adaptedOld, old) && bytes.Equal(adapted, old) {
		return old, replacement
	}
	return adaptedOld, adapted
}

// replaceByLine is for a file with both endings. Each replacement takes that of the line it is in.
func replaceByLine(data, old, replacement []byte) (out []byte) {
	withCRLF := crlf.give(replacement)
	for line := range bytes.Lines(data) {
		if bytes.HasSuffix(line, crlfBytes) {
			out = append(out, bytes.ReplaceAll(line, old, withCRLF)...)
		} else {
			out = append(out, bytes.ReplaceAll(line, old, replacement)...)
		}
	}
	return out
}
