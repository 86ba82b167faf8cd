package caveat

import (
	"fmt"
	"regexp"
	"regexp/syntax"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
)

// The limits on all of a caveat's regular expressions together.
const (
	// maxPatternSize bounds their instructions. A pattern of a few bytes can compile to thousands,
	// and matching costs their number per byte.
	maxPatternSize = 1000

	// maxWideClasses bounds their Unicode classes and ranges. Merely parsing one can take
	// milliseconds, since (?i) folds a range one character at a time.
	maxWideClasses = 6
)

// wideClass finds \p, \P and the ranges that may end beyond ASCII, without parsing the pattern.
var wideClass = regexp.MustCompile(`\\[pP]|-(?:[^\x00-\x7f]|\\[x0-7])`)

func (l *literals) checkPattern(call ast.Expr) error {
	args := call.AsCall().Args()
	arg := args[len(args)-1]
	pattern, ok := arg.AsLiteral().(types.String)
	if !ok {
		return l.mistake(arg, "the pattern of matches must be a string literal")
	}
	if l.wideClasses += len(wideClass.FindAllString(string(pattern), -1)); l.wideClasses > maxWideClasses {
		return l.mistake(arg, fmt.Sprintf("the patterns hold over %d Unicode classes and ranges; split the caveat", maxWideClasses))
	}
	parsed, err := syntax.Parse(string(pattern), syntax.Perl)
	if err != nil {
		return l.mistake(arg, printable(err.Error()))
	}
	size := patternSize(parsed)
	if l.patternTotal += size; l.patternTotal > maxPatternSize {
		return l.mistake(arg, fmt.Sprintf("the patterns compile to over %d instructions; use smaller repeat counts", maxPatternSize))
	}
	// An empty group changes no match, but keeps Go from building its one-pass matcher, which copies
	// character tables into every instruction: megabytes, for a pattern of a dozen bytes.
	arg.SetKindCase(ast.NewExprFactory().NewLiteral(arg.ID(), "()"+pattern))
	const groupAndMatch = 4
	l.patternSizes[call.ID()] = size + groupAndMatch
	return nil
}

// patternSize bounds the instructions that re compiles to, without expanding its repeats.
func patternSize(re *syntax.Regexp) int {
	size := 1
	switch re.Op {
	case syntax.OpLiteral:
		size = len(re.Rune)
	case syntax.OpCharClass:
		size += min(len(re.Rune)/16, 2) // a large class takes a search
	case syntax.OpCapture, syntax.OpStar, syntax.OpAlternate:
		size += len(re.Sub)
	}
	for _, sub := range re.Sub {
		size += patternSize(sub)
	}
	if re.Op == syntax.OpRepeat {
		size *= max(re.Min, re.Max, 1)
	}
	return min(size, maxPatternSize+1)
}
