package files

import (
	"bytes"
	"errors"
	"regexp"
	"regexp/syntax"
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/capdock/capdock/internal/pattern"
	"github.com/capdock/capdock/internal/shim/wire"
)

// patternLimit bounds what the container pays for a pattern. It has room for the longest plain text.
var patternLimit = pattern.Cost{Instructions: 5000, WideClasses: 32}

// A matcher is a regular expression with a quick test that rules out most text. Go's engine is
// many times slower than a search for plain bytes.
type matcher struct {
	*regexp.Regexp
	needles []needle // every match holds one of these; none are known if empty
	fold    bool     // some needle ignores case
	lower   []byte
}

type needle struct {
	text []byte // in lower case, if fold
	fold bool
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
	p := &matcher{Regexp: re, needles: needles(parsed)}
	p.fold = slices.ContainsFunc(p.needles, func(n needle) bool { return n.fold })
	return p, nil
}

func needles(re *syntax.Regexp) (found []needle) {
	switch re.Op {
	case syntax.OpLiteral:
		fold := re.Flags&syntax.FoldCase != 0
		// U+FFFD also matches bytes that are not UTF-8, and only ASCII is folded here.
		if slices.ContainsFunc(re.Rune, func(r rune) bool { return r == utf8.RuneError || fold && r > unicode.MaxASCII }) {
			return nil
		}
		text := []byte(string(re.Rune))
		if fold {
			text = bytes.ToLower(text)
		}
		return []needle{{text, fold}}
	case syntax.OpCapture, syntax.OpPlus:
		return needles(re.Sub[0])
	case syntax.OpConcat:
		for _, sub := range re.Sub {
			if candidate := needles(sub); shortest(candidate) > shortest(found) {
				found = candidate
			}
		}
	case syntax.OpAlternate:
		for _, sub := range re.Sub {
			branch := needles(sub)
			if branch == nil {
				return nil
			}
			found = append(found, branch...)
		}
	}
	return found
}

func shortest(needles []needle) int {
	if len(needles) == 0 {
		return 0
	}
	return len(slices.MinFunc(needles, func(a, b needle) int { return len(a.text) - len(b.text) }).text)
}

// mayMatch is false only if nothing in text matches.
func (p *matcher) mayMatch(text []byte) bool {
	if p.fold {
		// These two are the only other characters that fold to ASCII letters.
		if bytes.Contains(text, []byte("\u212A")) || bytes.Contains(text, []byte("\u017F")) {
			return true
		}
		p.lower = append(p.lower[:0], text...)
		for i, b := range p.lower {
			if b-'A' <= 'Z'-'A' {
				p.lower[i] = b + ('a' - 'A')
			}
		}
	}
	for _, n := range p.needles {
		if n.fold && bytes.Contains(p.lower, n.text) || !n.fold && bytes.Contains(text, n.text) {
			return true
		}
	}
	return len(p.needles) == 0
}
