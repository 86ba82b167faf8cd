package caveat

import (
	"fmt"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
)

// maxOperations bounds the calls, lists and maps in a caveat, not counting && and ||. CEL's type
// checker takes time quadratic in their number.
const maxOperations = 128

// shape is what checkShape learns of a caveat before its types are known.
type shape struct {
	source       *ast.SourceInfo
	patternSizes map[int64]int // by the ID of the call to matches

	operations, patternTotal, wideClasses int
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
		s.operations++
	case ast.ComprehensionKind:
		if inLoop {
			return s.mistake(e, "all and exists cannot be nested")
		}
		inLoop = true
		if over := e.AsComprehension().IterRange(); !canLoopOver(over) {
			return s.mistake(over, "all and exists run over a fact or a list literal, not a computed value")
		}
	case ast.CallKind:
		if err := s.checkCall(e); err != nil {
			return err
		}
	}
	if s.operations > maxOperations {
		return s.mistake(e, fmt.Sprintf("more than %d operations; split it into several caveats", maxOperations))
	}
	for _, child := range e.Children() {
		if err := s.check(child, inLoop, inLiteral); err != nil {
			return err
		}
	}
	return nil
}

// canLoopOver reports whether the number of elements in e can be known without running anything.
func canLoopOver(e ast.Expr) bool {
	if whole, _, ok := constantMember(e); ok {
		return whole.Kind() == ast.IdentKind
	}
	return e.Kind() == ast.IdentKind || e.Kind() == ast.ListKind
}

func (s *shape) checkCall(e ast.Expr) error {
	name := e.AsCall().FunctionName()
	if name != operators.LogicalAnd && name != operators.LogicalOr {
		s.operations++
	}
	switch {
	case name == operators.Map, name == operators.Filter, name == operators.ExistsOne:
		return s.mistake(e, name+" is not available; use all or exists")
	case name == overloads.Matches:
		return s.checkPattern(e)
	case takesTimeZone(e.AsCall()):
		return s.checkTimeZone(e.AsCall().Args()[0])
	}
	return nil
}

func takesTimeZone(call ast.CallExpr) bool {
	return strings.HasPrefix(call.FunctionName(), "get") && call.IsMemberFunction() && len(call.Args()) == 1
}

// checkTimeZone reports a misspelled zone now, and keeps a run from reading files that are no zones.
func (s *shape) checkTimeZone(arg ast.Expr) error {
	zone, ok := arg.AsLiteral().(types.String)
	if !ok {
		return s.mistake(arg, "a time zone must be a string literal")
	}
	if types.IsError(types.Timestamp{}.Receive(overloads.TimeGetHours, "", []ref.Val{zone})) {
		return s.mistake(arg, fmt.Sprintf(`this machine knows no time zone %.80q; use a name like "Europe/Paris" or an offset like "+01:00"`, string(zone)))
	}
	return nil
}

func (s *shape) mistake(e ast.Expr, message string) error {
	return mistakeAt(s.source.GetStartLocation(e.ID()), message)
}
