// Package pattern bounds what regular expressions cost, which their length says little about.
package pattern

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"sync"
)

// ErrTooLarge matches the error for a pattern that is over a [Budget].
var ErrTooLarge = errors.New("too large")

// A Cost measures patterns.
type Cost struct {
	// Instructions is their compiled size. A pattern of a few bytes can compile to thousands, and
	// matching costs their number for each byte.
	Instructions int

	// WideClasses counts their Unicode classes and ranges. Merely parsing one can take milliseconds,
	// since (?i) folds a range one character at a time.
	WideClasses int
}

// A Budget is shared by some patterns.
type Budget struct{ Limit, Spent Cost }

// wideClass finds \p, \P and the ranges that may end beyond ASCII, without parsing the pattern.
// It is compiled on first use, since the shim starts often and seldom needs it.
var wideClass = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\\[pP]|-(?:[^\x00-\x7f]|\\[x0-7])`) })

// Parse charges for a pattern, and returns its syntax and its instructions. Once the budget is
// overspent, it refuses every pattern.
func (b *Budget) Parse(expr string) (re *syntax.Regexp, instructions int, err error) {
	if b.Spent.WideClasses += len(wideClass().FindAllString(expr, -1)); b.Spent.WideClasses > b.Limit.WideClasses {
		return nil, 0, fmt.Errorf("%w: over %d Unicode classes and ranges; use fewer", ErrTooLarge, b.Limit.WideClasses)
	}
	if re, err = syntax.Parse(expr, syntax.Perl); err != nil {
		return nil, 0, err
	}
	instructions = size(re)
	if b.Spent.Instructions += instructions; b.Spent.Instructions > b.Limit.Instructions {
		return nil, 0, fmt.Errorf("%w: over %d instructions, with repeats written out; use * or + in place of large counts", ErrTooLarge, b.Limit.Instructions)
	}
	return re, instructions, nil
}

// size bounds the instructions that re compiles to. It cannot overflow, since the parser lets nested
// counts multiply to 1,000 at most.
func size(re *syntax.Regexp) int {
	n := 1
	switch re.Op {
	case syntax.OpLiteral:
		n = len(re.Rune)
	case syntax.OpCharClass:
		n += min(len(re.Rune)/16, 2) // a large class takes a search
	case syntax.OpCapture, syntax.OpStar, syntax.OpAlternate:
		n += len(re.Sub)
	}
	for _, sub := range re.Sub {
		n += size(sub)
	}
	if re.Op == syntax.OpRepeat {
		n *= max(re.Min, re.Max, 1)
	}
	return n
}

// Lean returns a pattern that matches as expr does. The empty group keeps Go from building its
// one-pass matcher, which copies character tables into every instruction: megabytes, for a pattern
// of a dozen bytes.
func Lean(expr string) string { return "()" + expr }
