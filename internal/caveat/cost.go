package caveat

import (
	"errors"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
)

// A step is about the time that a regular expression spends on one instruction and one byte: 10 ns.
const (
	// maxSteps is the budget of all the caveats of one decision. It counts steps and not time, so
	// that a busy machine denies nothing.
	maxSteps = 1 << 21

	stepsPerNode     = 8
	stepsPerTimeZone = 10_000 // CEL reads the zone's file on each call
	bytesPerStep     = 4      // comparing, copying or searching
)

// ErrTooCostly reports a caveat that would take too long on the facts at hand.
var ErrTooCostly = errors.New("is too costly to run")

// extent measures the facts that a caveat reads.
type extent struct {
	text     int // the longest string
	elements int // the most elements in a list or map
	total    int // everything together
}

// modestFacts are those of an ordinary call. A caveat too costly for them is refused at mint.
var modestFacts = extent{text: 64, elements: 16, total: 2048}

func (x *extent) add(s string) {
	x.text = max(x.text, len(s))
	x.total += len(s) + stepsPerNode*bytesPerStep
}

// cost estimates the running time of a caveat that loops, matches, joins or loads time zones.
type cost struct {
	tree         *ast.AST
	patternSizes map[int64]int
}

// newCost returns nil for a caveat that does none of those things.
func newCost(tree *ast.AST, s *shape) *cost {
	c := &cost{tree: tree, patternSizes: s.patternSizes}
	costly := len(s.patternSizes) > 0
	ast.PreOrderVisit(tree.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		switch e.Kind() {
		case ast.ComprehensionKind:
			costly = true
		case ast.CallKind:
			costly = costly || e.AsCall().FunctionName() == operators.Add || loadsTimeZone(e.AsCall())
		}
	}))
	if !costly {
		return nil
	}
	return c
}

func loadsTimeZone(call ast.CallExpr) bool {
	return strings.HasPrefix(call.FunctionName(), "get") && len(call.Args()) > 0
}

func literalSize(e ast.Expr) int {
	switch v := e.AsLiteral().(type) {
	case types.String:
		return len(v)
	case types.Bytes:
		return len(v)
	}
	return 0
}

func (c *cost) steps(x extent) int {
	steps, _ := c.walk(c.tree.Expr(), x, false)
	return steps
}

// walk bounds the steps that e takes and the bytes in its value. Where only text can be used, a
// value of unknown type counts as text.
func (c *cost) walk(e ast.Expr, x extent, textOnly bool) (steps, size int) {
	steps = stepsPerNode
	operand := func(e ast.Expr) {
		s, n := c.walk(e, x, textOnly)
		steps, size = steps+s, size+n
	}
	switch e.Kind() {
	case ast.LiteralKind:
		return steps, literalSize(e) + stepsPerNode
	case ast.IdentKind:
		size = c.factSize(e, x, textOnly)
	case ast.SelectKind:
		operand(e.AsSelect().Operand())
		size = c.part(e, e.AsSelect().Operand(), size, x, textOnly)
	case ast.ListKind:
		for _, element := range e.AsList().Elements() {
			operand(element)
		}
	case ast.MapKind:
		for _, entry := range e.AsMap().Entries() {
			operand(entry.AsMapEntry().Key())
			operand(entry.AsMapEntry().Value())
		}
	case ast.ComprehensionKind:
		loop := e.AsComprehension()
		operand(loop.IterRange())
		rounds, facts := x.elements, x
		if over := loop.IterRange(); !isFact(over) {
			// The variable holds an element of the list, which may be built from many facts.
			rounds = len(over.AsList().Elements())
			for _, element := range over.AsList().Elements() {
				_, size := c.walk(element, facts, false)
				x.text, x.total = max(x.text, size), max(x.total, size)
			}
		}
		body, _ := c.walk(loop.LoopStep(), x, false)
		return min(steps+rounds*body, maxSteps+1), stepsPerNode
	case ast.CallKind:
		call := e.AsCall()
		pattern := c.patternSizes[e.ID()]
		textOnly = textOnly || pattern > 0
		if call.IsMemberFunction() {
			operand(call.Target())
		}
		for _, arg := range call.Args() {
			operand(arg)
		}
		switch {
		case call.FunctionName() == operators.Index:
			size = c.part(e, call.Args()[0], size, x, textOnly)
		case loadsTimeZone(call):
			steps += stepsPerTimeZone
		}
		steps += size/bytesPerStep + size*pattern
		if c.tree.GetType(e.ID()).Kind() == types.BoolKind {
			size = stepsPerNode
		}
	}
	return min(steps, maxSteps+1), size
}

// part bounds the size of e, an element of whole.
func (c *cost) part(e, whole ast.Expr, wholeSize int, x extent, textOnly bool) int {
	if isFact(whole) {
		return c.factSize(e, x, textOnly)
	}
	return wholeSize
}

func (c *cost) factSize(e ast.Expr, x extent, textOnly bool) int {
	switch c.tree.GetType(e.ID()).Kind() {
	case types.StringKind, types.BytesKind:
		return x.text
	case types.DynKind, types.ListKind, types.MapKind:
		if textOnly {
			return x.text
		}
		return x.total
	}
	return 4 * stepsPerNode // a number or a time, even as a string
}

// isFact reports whether e is a variable or an element of one.
func isFact(e ast.Expr) bool {
	switch e.Kind() {
	case ast.SelectKind:
		return isFact(e.AsSelect().Operand())
	case ast.CallKind:
		return e.AsCall().FunctionName() == operators.Index && isFact(e.AsCall().Args()[0])
	}
	return e.Kind() == ast.IdentKind
}
