package calls

import (
	"bytes"
	"encoding/base64"
	"slices"
	"unicode/utf8"

	"github.com/capdock/capdock/primitives"
)

// A Stream is bytes for JSON: plain text if they are text, and marked if they are not.
type Stream struct {
	// Encoding is "base64" if Text and Tail are encoded, and otherwise empty.
	Encoding string `json:"encoding,omitzero"`
	Text     string `json:"text"`

	// Dropped bytes are missing between Text and Tail.
	Dropped int64  `json:"dropped,omitzero"`
	Tail    string `json:"tail,omitzero"`

	// Replaced says that U+FFFD stands for each byte that was not UTF-8.
	Replaced bool `json:"replaced,omitzero"`
}

// Streams are a command's or a container's output.
type Streams struct {
	Stdout Stream `json:"stdout,omitzero"`
	Stderr Stream `json:"stderr,omitzero"`
}

func (in *invocation) streams(o primitives.Output) Streams {
	return Streams{newStream(o.Stdout, o.StdoutGap, in.MaxOutput), newStream(o.Stderr, o.StderrGap, in.MaxOutput)}
}

// newStream describes data with a gap in it, keeping at most limit bytes unless that is zero.
func newStream(data []byte, gap primitives.Gap, limit int) Stream {
	head, tail := data, data[:0]
	tooLong := limit > 0 && len(data) > limit
	switch {
	case gap.Dropped > 0:
		head, tail = data[:gap.At], data[gap.At:]
	case tooLong:
		head, tail = data[:len(data)/2], data[len(data)/2:]
	}
	if tooLong {
		head = head[:min(len(head), max(limit/2, limit-len(tail)))]
		tail = tail[len(tail)-(limit-len(head)):]
	}
	var s Stream
	textHead, textTail := head, tail
	if gap.Dropped > 0 || tooLong {
		// A cut through a character does not make the rest binary.
		textHead, textTail = wholeRunes(head), fromRune(tail)
	}
	if isText(textHead) && isText(textTail) {
		head, tail = textHead, textTail
		s.Text, s.Tail = string(head), string(tail)
	} else {
		s.Encoding, s.Text, s.Tail = "base64", base64.StdEncoding.EncodeToString(head), base64.StdEncoding.EncodeToString(tail)
	}
	s.Dropped = gap.Dropped + int64(len(data)-len(head)-len(tail))
	return s
}

// Bytes returns what comes before the gap, and what comes after it.
func (s Stream) Bytes() (head, tail []byte) {
	if s.Encoding == "" {
		return []byte(s.Text), []byte(s.Tail)
	}
	head, _ = base64.StdEncoding.DecodeString(s.Text) // newStream encoded both
	tail, _ = base64.StdEncoding.DecodeString(s.Tail)
	return head, tail
}

// Readable returns the streams as text where they are text but for some bytes, such as Latin-1.
func (s Streams) Readable() Streams { return Streams{s.Stdout.readable(), s.Stderr.readable()} }

func (s Stream) readable() Stream {
	if s.Encoding == "" {
		return s
	}
	head, tail := s.Bytes()
	odd := 0
	for _, r := range string(head) + string(tail) {
		if r == utf8.RuneError || r == 0 {
			odd++
		}
	}
	// In compressed data about half of the bytes are not text, and in Latin-1 text far fewer than a third.
	if odd > 1 && 3*odd > len(head)+len(tail) {
		return s
	}
	replace := func(data []byte) string { return string(bytes.Runes(data)) }
	return Stream{Text: replace(head), Dropped: s.Dropped, Tail: replace(tail), Replaced: !utf8.Valid(head) || !utf8.Valid(tail)}
}

func isText(data []byte) bool { return utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 }

// wholeRunes returns data without an unfinished character at its end.
func wholeRunes(data []byte) []byte {
	for i := len(data) - 1; i >= max(0, len(data)-utf8.UTFMax); i-- {
		if utf8.RuneStart(data[i]) && !utf8.FullRune(data[i:]) {
			return data[:i]
		}
	}
	return data
}

// fromRune returns data without the end of a character at its start.
func fromRune(data []byte) []byte {
	if i := slices.IndexFunc(data, utf8.RuneStart); i >= 0 && i < utf8.UTFMax {
		return data[i:]
	}
	if len(data) < utf8.UTFMax {
		return nil
	}
	return data
}
