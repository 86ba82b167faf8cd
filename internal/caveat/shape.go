package caveat

import (
	"fmt"
	"regexp/syntax"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
)

// maxPatternSize bounds the compiled size of all of a caveat's regular expressions. A pattern of a
// few bytes can compile to thousands of instructions, and matching costs their number per byte.
const maxPatternSize = 1000

// shape is what checkShape learns of a caveat before its types are known.
type shape struct {
	source       *ast.SourceInfo
	patternSizes map[int64]int // by the ID of the call to matches
	patternTotal int
}

// checkShape refuses the forms whose cost to type-check or run has no useful bound.
func checkShape(tree *ast.AST) (*shape, error) {
	s := &shape{source: tree.SourceInfo(), patternSizes: map[int64]int{}}
	return s, s.check(ast.NavigateAST(tree), false, false)
}

func (s *shape) check(e ast.NavigableExpr, inLoop, inLiteral bool) error {
	switch e.Kind() {
	case ast.StructKind:
		return s.mistake(e, "a caveat cannot build messages")
	case ast.ListKind, ast.MapKind:
		if inLiteral {
			return s.mistake(e, "lists and maps cannot be nested")
		}
		inLiteral = true
	case ast.ComprehensionKind:
		if inLoop {
			return s.mistake(e, "all and exists cannot be nested")
		}
		inLoop = true
		if over := e.AsComprehension().IterRange(); !isFact(over) && over.Kind() != ast.ListKind {
			return s.mistake(over, "all and exists run over a fact or a list literal, not a computed value")
		}
	case ast.CallKind:
		switch name := e.AsCall().FunctionName(); name {
		case operators.Map, operators.Filter, operators.ExistsOne:
			return s.mistake(e, name+" is not available; use all or exists")
		case overloads.Matches:
			if err := s.checkPattern(e); err != nil {
				return err
			}
		}
	}
	for _, child := range e.Children() {
		if err := s.check(child, inLoop, inLiteral); err != nil {
			return err
		}
	}
	return nil
}

func (s *shape) checkPattern(call ast.Expr) error {
	args := call.AsCall().Args()
	if len(args) == 0 {
		return s.mistake(call, "matches needs a pattern")
	}
	arg := args[len(args)-1]
	pattern, ok := arg.AsLiteral().(types.String)
	if !ok {
		return s.mistake(arg, "the pattern of matches must be a string literal")
	}
	parsed, err := syntax.Parse(string(pattern), syntax.Perl)
	if err != nil {
		return s.mistake(arg, printable(err.Error()))
	}
	size := patternSize(parsed)
	s.patternSizes[call.ID()] = size
	if s.patternTotal += size; s.patternTotal > maxPatternSize {
		return s.mistake(arg, fmt.Sprintf("the patterns compile to over %d instructions; use smaller repeat counts", maxPatternSize))
	}
	return nil
}

// patternSize bounds the instructions that re compiles to, without expanding its repeats.
func patternSize(re *syntax.Regexp) int {
	size := 1
	switch re.Op {
	case syntax.OpLiteral:
		size = len(re.Rune)
	case syntax.OpCharClass:
		size += len(re.Rune) / 64 // a Unicode class is a large table, which anchored patterns copy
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

func (s *shape) mistake(e ast.Expr, message string) error {
	return mistakeAt(s.source.GetStartLocation(e.ID()), message)
}
