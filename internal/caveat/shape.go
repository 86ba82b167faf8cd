package caveat

import (
	"fmt"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
)

// maxOperations bounds the calls, lists and maps in a caveat, not counting && and ||. CEL's type
// checker takes time quadratic in their number.
const maxOperations = 128

// positions places the mistakes of one caveat.
type positions struct{ source *ast.SourceInfo }

func (p positions) mistake(e ast.Expr, message string) error {
	return mistakeAt(p.source.GetStartLocation(e.ID()), message)
}

type shape struct {
	positions
	operations int
}

// checkShape refuses the forms whose cost to type-check or run has no useful bound.
func checkShape(tree *ast.AST) error {
	s := shape{positions: positions{tree.SourceInfo()}}
	return s.check(ast.NavigateAST(tree), false, false)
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
	if name == operators.Map || name == operators.Filter || name == operators.ExistsOne {
		return s.mistake(e, name+" is not available; use all or exists")
	}
	return nil
}
