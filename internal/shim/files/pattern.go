package files

import (
	"bytes"
	"errors"
	"regexp"
	"slices"

	"github.com/capdock/capdock/internal/pattern"
	"github.com/capdock/capdock/internal/shim/wire"
)

// patternLimit bounds what the container pays for a pattern. It has room for the longest plain text.
var patternLimit = pattern.Cost{Instructions: 5000, WideClasses: 32}

// maxNeedleBytes is how many bytes of all needles together are looked for. Each takes one bit of a word.
const maxNeedleBytes = 64

// A matcher is a regular expression with a quick search that rules out most text. Go's engine is
// many times slower than that.
type matcher struct {
	*regexp.Regexp

	// exact says that the quick search finds only matches, so the regular expression need not run.
	exact bool

	// word is the only needle, if that is plain text.
	word []byte

	// Otherwise the needles are searched for together. A bit of accepts says that the byte fits that place of a needle.
	// first and last have the bits of their ends, and are zero if there are no needles.
	accepts     [256]uint64
	first, last uint64
}

func compile(expr string) (*matcher, error) {
	budget := pattern.Budget{Limit: patternLimit}
	parsed, _, err := budget.Parse(expr)
	if errors.Is(err, pattern.ErrTooLarge) {
		return nil, wire.Refuse(wire.TooLarge, "", "the pattern is %v", err)
	} else if err != nil {
		return nil, wire.Refuse(wire.Invalid, "", "%v", err)
	}
	re, err := regexp.Compile(expr)
	if err != nil {
		return nil, wire.Refuse(wire.Invalid, "", "%v", err)
	}
	p := &matcher{Regexp: re}
	if n := exactNeedle(parsed); len(n) > 0 && len(n) <= maxNeedleBytes {
		p.exact = true
		p.lookFor([]needle{n})
	} else {
		p.lookFor(needlesOf(parsed))
	}
	return p, nil
}

func (p *matcher) lookFor(needles []needle) {
	if len(needles) == 1 && !slices.ContainsFunc(needles[0], func(place string) bool { return len(place) != 1 }) {
		for _, place := range needles[0] {
			p.word = append(p.word, place...)
		}
		return
	}
	if len(needles) > maxNeedleBytes {
		return
	}
	bit := uint64(1)
	for _, n := range needles {
		p.first |= bit
		var end uint64
		for _, place := range n[:min(len(n), maxNeedleBytes/len(needles))] {
			for _, b := range []byte(place) {
				p.accepts[b] |= bit
			}
			end, bit = bit, bit<<1
		}
		p.last |= end
	}
}

// candidate returns an index in the first line of text that may match, or -1 if none does.
func (p *matcher) candidate(text []byte) int {
	switch {
	case len(text) == 0:
		return -1
	case p.word != nil:
		return bytes.Index(text, p.word)
	case p.first == 0:
		return 0
	}
	// This is the shift-and search: a bit of state says that the text so far ends with a needle up to that place.
	accepts, first, last, state := &p.accepts, p.first, p.last, uint64(0)
	for i, b := range text {
		if state = (state<<1 | first) & accepts[b]; state&last != 0 {
			return i
		}
	}
	return -1
}
