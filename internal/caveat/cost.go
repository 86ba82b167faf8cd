package caveat

import (
	"errors"
	"slices"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
)

// A step is about a nanosecond, and pays for comparing or copying one byte. BenchmarkWorstRun holds
// these prices against the clock.
const (
	// maxSteps is the budget of all the caveats of one decision. It counts steps and not time, so
	// that a busy machine denies nothing.
	maxSteps = 20_000_000

	// roughSteps is how much of the budget may be charged at the price of modest facts, which is
	// known beforehand, for facts that are smaller. Pricing them exactly costs a third of a short run.
	roughSteps = maxSteps / 100

	stepsPerNode        = 100
	stepsPerElement     = 128     // of a list or map, on top of its bytes
	stepsPerParsedByte  = 24      // a failed conversion quotes its whole input
	stepsPerInstruction = 16      // of a regular expression, on one byte
	stepsPerTimeZone    = 100_000 // CEL reads the zone's file on each call
	stepsPerFloat       = 30_000  // the tiniest are parsed in arbitrary precision
	stepsPerMeasured    = 32      // for each member of a source, before the run
	pairsPerStep        = 16      // at worst, contains compares its argument at every offset

	scalarSize = 40 // a number or a time, even as a string
)

// ErrTooCostly reports a caveat that would take too long on the facts at hand.
var ErrTooCostly = errors.New("is too costly to run")

// A term is one node of a caveat, reduced to what its cost depends on. Estimates are floats, which
// cannot wrap around.
type term struct {
	kind     termKind
	scalar   bool // its value is small, whatever its operands are
	source   int  // of a fact, or of what a loop runs over
	steps    float64
	perByte  float64 // further steps for each byte of its operands
	size     float64 // of its value, on top of that of its operands
	operands []term
}

type termKind uint8

const (
	plainTerm    termKind = iota
	factTerm              // a source
	memberTerm            // the member of a source that its operand picks
	elementTerm           // the variable of a loop
	searchTerm            // contains
	factLoopTerm          // its operand is the body
	listLoopTerm          // its operands are the body and the list
	imageTerm             // its operand runs for each spelling of an image
)

// estimate bounds the steps that t takes and the size of its value, given the extent of each source
// and the size of the loop's variable.
func (t *term) estimate(sources []extent, element float64) (steps, size float64) {
	switch t.kind {
	case factTerm:
		return t.steps, sources[t.source].size
	case elementTerm:
		return t.steps, element
	case factLoopTerm:
		over := sources[t.source]
		body, _ := t.operands[0].estimate(sources, over.item)
		return t.steps + over.count*body, scalarSize
	case imageTerm:
		test, _ := t.operands[0].estimate(sources, element)
		return sources[t.source].count * (t.steps + test), scalarSize
	case listLoopTerm:
		list := &t.operands[1]
		steps, _ = list.estimate(sources, 0)
		for i := range list.operands {
			_, size := list.operands[i].estimate(sources, 0)
			element = max(element, size)
		}
		body, _ := t.operands[0].estimate(sources, element)
		return t.steps + steps + float64(len(list.operands))*body, scalarSize
	}
	pairs := 1.0
	for i := range t.operands {
		s, n := t.operands[i].estimate(sources, element)
		steps, size, pairs = steps+s, size+n, pairs*n
	}
	steps += t.steps + t.perByte*size
	switch {
	case t.kind == searchTerm:
		return steps + pairs/pairsPerStep, scalarSize
	case t.kind == memberTerm:
		return steps, sources[t.source].largest
	case t.scalar:
		return steps, scalarSize
	}
	return steps, t.size + size
}

// A planner turns a checked caveat into terms, and notes the facts that it reads.
type planner struct {
	tree         *ast.AST
	patternSizes map[int64]int
	loopVariable string

	sources    []source
	reads      Fact
	labelReads map[int64]string // by node, the key of each container.labels["key"]
	imageTests map[int64]string // by node, the variable that it tests
}

func (p *planner) plan(e ast.Expr) term {
	t := term{steps: stepsPerNode}
	switch p.tree.GetType(e.ID()).Kind() {
	case types.StringKind, types.BytesKind, types.ListKind, types.MapKind, types.DynKind:
	default:
		t.scalar = true
	}
	if s, ok := p.source(e); ok {
		if !t.scalar {
			t.kind, t.source = factTerm, p.measure(s)
			if s.variable == labelsVariable && s.keyed { // has() is scalar, and reads no value
				p.labelReads[e.ID()] = s.key
			}
		}
		return t
	}
	switch e.Kind() {
	case ast.LiteralKind:
		t.size = float64(literalSize(e))
	case ast.IdentKind:
		if e.AsIdent() == p.loopVariable {
			t.kind = elementTerm
		}
	case ast.SelectKind:
		p.add(&t, e.AsSelect().Operand())
	case ast.ListKind:
		p.add(&t, e.AsList().Elements()...)
		t.size = float64(stepsPerElement * len(t.operands))
	case ast.MapKind:
		for _, entry := range e.AsMap().Entries() {
			p.add(&t, entry.AsMapEntry().Key(), entry.AsMapEntry().Value())
		}
		t.size, t.perByte = float64(stepsPerElement*len(t.operands)), 1
	case ast.ComprehensionKind:
		p.planLoop(&t, e.AsComprehension())
	case ast.CallKind:
		p.planCall(&t, e)
		if variable := testedImage(e); variable != "" {
			p.imageTests[e.ID()] = variable
			return term{kind: imageTerm, steps: stepsPerNode, source: p.measure(source{variable: variable}), operands: []term{t}}
		}
	}
	return t
}

func (p *planner) add(t *term, operands ...ast.Expr) {
	t.operands = slices.Grow(t.operands, len(operands))
	for _, e := range operands {
		t.operands = append(t.operands, p.plan(e))
	}
}

func (p *planner) planLoop(t *term, loop ast.ComprehensionExpr) {
	p.loopVariable = loop.IterVar()
	p.add(t, loop.LoopStep())
	p.loopVariable = ""
	if s, ok := p.source(loop.IterRange()); ok {
		t.kind, t.source = factLoopTerm, p.measure(s)
		return
	}
	t.kind = listLoopTerm
	p.add(t, loop.IterRange())
}

func (p *planner) planCall(t *term, e ast.Expr) {
	call := e.AsCall()
	args := call.Args()
	t.perByte = 1
	switch call.FunctionName() {
	case operators.Index:
		if s, ok := p.source(args[0]); ok {
			t.kind, t.source, args = memberTerm, p.measure(s), args[1:]
		}
	case operators.In:
		if _, ok := p.source(args[1]); ok && p.tree.GetType(args[1].ID()).Kind() == types.MapKind {
			args = args[:1] // a look-up, however large the map
		}
	case overloads.Contains:
		t.kind, t.perByte = searchTerm, 2
	case overloads.Size, overloads.TypeConvertString:
		t.perByte = 2 // these decode UTF-8
	case overloads.Matches:
		t.perByte = float64(stepsPerInstruction * p.patternSizes[e.ID()])
		t.steps += t.perByte // even on empty text
		args = args[:len(args)-1]
	case overloads.TypeConvertBool, overloads.TypeConvertInt, overloads.TypeConvertUint,
		overloads.TypeConvertDuration, overloads.TypeConvertTimestamp:
		t.perByte = stepsPerParsedByte
	case overloads.TypeConvertDouble:
		t.steps, t.perByte = stepsPerFloat, 4*stepsPerParsedByte
	}
	if takesTimeZone(call) {
		t.steps += stepsPerTimeZone
	}
	if call.IsMemberFunction() {
		p.add(t, call.Target())
	}
	p.add(t, args...)
}

// source returns the fact that e is, if it is one, and notes that the caveat reads it.
func (p *planner) source(e ast.Expr) (source, bool) {
	var s source
	if whole, key, ok := constantMember(e); ok {
		e, s.key, s.keyed = whole, key, true
	}
	if e.Kind() != ast.IdentKind || e.AsIdent() == p.loopVariable {
		return s, false
	}
	// A leading dot reaches past a loop variable of the same name.
	s.variable = strings.TrimPrefix(e.AsIdent(), ".")
	v, ok := variables[s.variable]
	p.reads |= v.fact
	return s, ok
}

// measure returns the place of s among the sources that are measured before each run.
func (p *planner) measure(s source) int {
	if i := slices.Index(p.sources, s); i >= 0 {
		return i
	}
	p.sources = append(p.sources, s)
	return len(p.sources) - 1
}

// constantMember takes whole.key and whole["key"] apart.
func constantMember(e ast.Expr) (whole ast.Expr, key string, ok bool) {
	switch {
	case e.Kind() == ast.SelectKind:
		return e.AsSelect().Operand(), e.AsSelect().FieldName(), true
	case e.Kind() == ast.CallKind && e.AsCall().FunctionName() == operators.Index:
		key, ok := e.AsCall().Args()[1].AsLiteral().(types.String)
		return e.AsCall().Args()[0], string(key), ok
	}
	return nil, "", false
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
