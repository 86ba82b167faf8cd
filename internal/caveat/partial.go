package caveat

import (
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/interpreter"
)

// CheckKnown is [Run.Check] for a call of which some facts are not known. It refuses if the facts
// that are known rule p out, whatever the others turn out to be.
func (r *Run) CheckKnown(p *Program, unknown Fact) error {
	if !p.Reads(unknown) {
		return r.Check(p)
	}
	if p.logic.operands == nil && p.reads&^unknown == 0 {
		return nil // there is nothing to go by
	}
	if err := r.charge(p); err != nil {
		return err
	}
	if !p.logic.judge(&partial{r, unknown}).mayHold {
		return ErrRefused
	}
	return nil
}

// A clause is a part of a caveat's logic. CEL has unknown values of its own, but to them an error
// && an unknown is unknown, though it cannot be true. A missing label is such an error, so the logic
// is followed here, and CEL is asked only about the comparisons at its ends.
type clause struct {
	operator string // empty for a comparison
	operands []clause
	reads    Fact                        // of a comparison or a loop
	program  func() (cel.Program, error) // of a comparison or a loop; planned when first needed
}

// An outlook says which values a clause may have. One that may have neither is an error.
type outlook struct{ mayHold, mayFail bool }

var open = outlook{true, true}

func (c *clause) judge(facts *partial) outlook {
	operand := func(i int) outlook { return c.operands[i].judge(facts) }
	switch c.operator {
	case operators.LogicalNot:
		a := operand(0)
		return outlook{a.mayFail, a.mayHold}
	case operators.LogicalAnd:
		a, b := operand(0), operand(1)
		return outlook{a.mayHold && b.mayHold, a.mayFail || b.mayFail}
	case operators.LogicalOr:
		a, b := operand(0), operand(1)
		return outlook{a.mayHold || b.mayHold, a.mayFail && b.mayFail}
	case operators.Conditional:
		when, a, b := operand(0), operand(1), operand(2)
		return outlook{when.mayHold && a.mayHold || when.mayFail && b.mayHold, when.mayHold && a.mayFail || when.mayFail && b.mayFail}
	}
	o := c.run(facts)
	switch {
	case o != open:
	case c.operator == operators.Exists:
		o.mayHold = operand(0).mayHold
	case c.operator == operators.All:
		o.mayFail = operand(0).mayFail
	}
	return o
}

func (c *clause) run(facts *partial) outlook {
	if c.reads != 0 && c.reads&^facts.unknown == 0 {
		return open // there is nothing to go by
	}
	program, err := c.program()
	if err != nil {
		return open // the whole caveat still has to pass once its facts are known
	}
	out, _, _ := program.Eval(facts) // an error is neither true nor false
	if out != nil && types.IsUnknown(out) {
		return open
	}
	return outlook{out == types.True, out == types.False}
}

// A splitter takes a caveat apart into clauses, and counts the programs that they may come to hold.
type splitter struct {
	env      *cel.Env
	tree     *ast.AST
	images   cel.ProgramOption // see tryEachSpelling
	programs int
}

func (s *splitter) split(e ast.Expr) (c clause) {
	switch name := e.AsCall().FunctionName(); name {
	case operators.LogicalNot, operators.LogicalAnd, operators.LogicalOr, operators.Conditional:
		c.operator = name
		for _, operand := range e.AsCall().Args() {
			c.operands = append(c.operands, s.split(operand))
		}
		return c
	}
	// The body of a loop is judged for any element, unless the loop's variable could pass for a fact.
	if e.Kind() == ast.ComprehensionKind && variables[e.AsComprehension().IterVar()].kind == nil {
		step := e.AsComprehension().LoopStep().AsCall() // the result so far, joined with the body
		if c.operator = operators.Exists; step.FunctionName() == operators.LogicalAnd {
			c.operator = operators.All
		}
		c.operands = []clause{s.split(step.Args()[1])}
	}
	ast.PreOrderVisit(e, ast.NewExprVisitor(func(part ast.Expr) { c.reads |= variables[strings.TrimPrefix(part.AsIdent(), ".")].fact }))
	s.programs++
	c.program = sync.OnceValues(func() (cel.Program, error) {
		part := ast.NewCheckedAST(ast.NewAST(e, s.tree.SourceInfo()), s.tree.TypeMap(), s.tree.ReferenceMap())
		return s.env.PlanProgram(part, cel.EvalOptions(cel.OptOptimize), s.images)
	})
	return c
}

// partial shows CEL a run's facts, with an unknown value for those that are not known, and for a
// loop's variable outside its loop.
type partial struct {
	run     *Run
	unknown Fact
}

func (p *partial) ResolveName(name string) (any, bool) {
	if v, isFact := variables[strings.TrimPrefix(name, ".")]; !isFact && name != runVariable || v.fact&p.unknown != 0 {
		return types.NewUnknown(0, nil), true
	}
	return p.run.ResolveName(name)
}

func (*partial) Parent() interpreter.Activation { return nil }
