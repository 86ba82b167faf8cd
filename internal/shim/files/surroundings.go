package files

import (
	"bytes"

	"github.com/capdock/capdock/internal/shim/wire"
)

// surroundings sends the matches of one file, with the lines around them. It sends no line twice.
type surroundings struct {
	sink Sink
	path string
	size int // how many lines go before and after a match

	held []*wire.Match // the last lines that were passed, and not sent
	owed int           // how many more follow the last match
}

func (s *surroundings) line(text []byte, number int, isContext bool) *wire.Match {
	text = withoutEnding(text)
	shown := shorten(text)
	return &wire.Match{Path: s.path, Line: number, Text: string(shown), Cut: len(shown) < len(text), Context: isContext}
}

func (s *surroundings) match(text []byte, number int) {
	for _, before := range s.held {
		s.sink(wire.Found, before)
	}
	s.sink(wire.Found, s.line(text, number, false))
	s.held, s.owed = s.held[:0], s.size
}

// pass takes whole lines that do not match, of which the first has this number. last says that they end the file.
func (s *surroundings) pass(text []byte, number int, last bool) {
	if s.size == 0 || last && s.owed == 0 {
		return
	}
	left := bytes.Count(text, []byte{'\n'})
	for line := range bytes.Lines(text) {
		switch {
		case s.owed > 0:
			s.owed--
			s.sink(wire.Found, s.line(line, number, true))
		case last:
			return
		case left <= s.size:
			s.held = append(s.held, s.line(line, number, true))
		}
		number, left = number+1, left-1
	}
	s.held = s.held[max(0, len(s.held)-s.size):]
}

func withoutEnding(line []byte) []byte {
	return bytes.TrimSuffix(bytes.TrimSuffix(line, []byte{'\n'}), []byte{'\r'})
}
