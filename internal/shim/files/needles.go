package files

import (
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// oddFolds are the only characters outside ASCII that fold to ASCII letters: the Kelvin sign and the long s.
const oddFolds = "\u212A\u017F"

// A needle is bytes in a row. Each place lists the bytes that may stand there.
type needle []string

func needleOfText(text string) (n needle) {
	for i := range len(text) {
		n = append(n, text[i:i+1])
	}
	return n
}

// needlesOf returns needles of which every match holds one, or nil if it knows none.
func needlesOf(re *syntax.Regexp) []needle {
	var r needleReader
	found := r.required(re)
	if found != nil && r.leftOutOddFolds {
		for _, odd := range oddFolds {
			found = append(found, needleOfText(string(odd)))
		}
	}
	return found
}

// exactNeedle returns the needle that matches just what re does, within a line, or nil if there is none.
func exactNeedle(re *syntax.Regexp) needle {
	var r needleReader
	n, whole := r.start(re)
	if !whole || r.leftOutOddFolds || strings.ContainsAny(strings.Join(n, ""), "\r\n") {
		return nil
	}
	return n
}

type needleReader struct{ leftOutOddFolds bool }

// required is needlesOf for text without the odd folds.
func (r *needleReader) required(re *syntax.Regexp) (best []needle) {
	consider := func(needles ...needle) {
		if len(needles) > 0 && len(needles[0]) > 0 && (best == nil || chance(needles) < chance(best)) {
			best = needles
		}
	}
	start, _ := r.start(re)
	consider(start)
	switch re.Op {
	case syntax.OpCapture, syntax.OpPlus:
		consider(r.required(re.Sub[0])...)
	case syntax.OpConcat:
		var row needle
		for _, sub := range re.Sub {
			start, whole := r.start(sub)
			if row = append(row, start...); !whole {
				consider(row)
				consider(r.required(sub)...)
				row = nil
			}
		}
		consider(row)
	case syntax.OpAlternate:
		var all []needle
		for _, sub := range re.Sub {
			branch := r.required(sub)
			if branch == nil {
				return best
			}
			all = append(all, branch...)
		}
		consider(all...)
	}
	return best
}

// start returns a needle that every match begins with. whole says that no match is longer.
func (r *needleReader) start(re *syntax.Regexp) (n needle, whole bool) {
	switch re.Op {
	case syntax.OpLiteral:
		return r.literal(re.Rune, re.Flags&syntax.FoldCase != 0)
	case syntax.OpCharClass:
		return r.class(re.Rune)
	case syntax.OpCapture:
		return r.start(re.Sub[0])
	case syntax.OpPlus:
		n, _ = r.start(re.Sub[0])
	case syntax.OpRepeat:
		if n, whole = r.start(re.Sub[0]); whole || re.Min == 0 {
			n = slices.Repeat(n, re.Min)
		}
		return n, whole && re.Min == re.Max
	case syntax.OpConcat:
		for _, sub := range re.Sub {
			more, whole := r.start(sub)
			if n = append(n, more...); !whole {
				return n, false
			}
		}
		return n, true
	}
	return n, false
}

func (r *needleReader) literal(text []rune, fold bool) (n needle, whole bool) {
	for _, c := range text {
		if c == utf8.RuneError || !utf8.ValidRune(c) { // the first also matches bytes that are not UTF-8
			return n, false
		}
		if !fold || unicode.SimpleFold(c) == c {
			n = append(n, needleOfText(string(c))...)
			continue
		}
		ranges := []rune{c, c}
		for other := unicode.SimpleFold(c); other != c; other = unicode.SimpleFold(other) {
			ranges = append(ranges, other, other)
		}
		place, ok := r.class(ranges)
		if n = append(n, place...); !ok {
			return n, false
		}
	}
	return n, true
}

// class takes pairs of a first and a last character, and knows only those of one byte.
func (r *needleReader) class(ranges []rune) (n needle, whole bool) {
	var place []byte
	for pair := range slices.Chunk(ranges, 2) {
		switch {
		case pair[1] <= unicode.MaxASCII:
			for c := pair[0]; c <= pair[1]; c++ {
				place = append(place, byte(c))
			}
		case pair[0] == pair[1] && slices.Contains([]rune(oddFolds), pair[0]):
			r.leftOutOddFolds = true
		default:
			return nil, false
		}
	}
	return needle{string(place)}, true
}

// chance guesses how often one of the needles is found at a place in some text.
func chance(needles []needle) (sum float64) {
	const usualBytes = 64
	for _, n := range needles {
		each := 1.0
		for _, place := range n {
			each *= min(1, float64(len(place))/usualBytes)
		}
		sum += each
	}
	return sum
}
