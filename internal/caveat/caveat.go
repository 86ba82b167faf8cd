// Package caveat compiles and runs caveats: CEL expressions over the facts of one call.
//
// Any holder of a token can add a caveat, so both steps are bounded. Compiling is bounded by the
// size and shape of the text. Running is bounded by an estimate made beforehand, because CEL's own
// cost limit charges for a call only after it has run.
package caveat

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/parser"

	"github.com/capdock/capdock/internal/pattern"
)

const (
	// MaxLen is the most bytes in one caveat. With maxDepth it bounds CEL's type checker, which no
	// cost limit covers.
	MaxLen   = 1024
	maxDepth = 16

	// maxNegatives bounds CEL's parser, whose grammar reads -1 in two ways and tries both at length.
	maxNegatives = 32
)

// negative finds each minus that may be the sign of a number, but not the one in "node-1".
var negative = regexp.MustCompile(`(?:\B|\b(?:\d\w*)?in)-\s*[\d./]`)

// A Program is a compiled caveat. It is safe for concurrent use.
type Program struct {
	cel     cel.Program
	reads   Fact
	cost    term
	sources []source

	modestSteps float64 // its cost if each source is a modestFact

	logic   clause
	clauses int // the programs that logic may come to hold

	patterns pattern.Cost
}

// Reads reports whether the caveat mentions any of the facts.
func (p *Program) Reads(facts Fact) bool { return p.reads&facts != 0 }

var environment = sync.OnceValues(func() (*cel.Env, error) {
	options := []cel.EnvOption{
		cel.ClearMacros(),
		cel.ParserRecursionLimit(maxDepth),
		cel.ParserErrorRecoveryLimit(1),
		cel.CrossTypeNumericComparisons(true),
	}
	for _, macro := range parser.AllMacros {
		// The others build values, whose types can double in size with each call.
		if name := macro.Function(); name == operators.Has || name == operators.All || name == operators.Exists {
			options = append(options, cel.Macros(macro))
		}
	}
	for name, v := range variables {
		options = append(options, cel.Variable(name, v.kind))
	}
	return cel.NewEnv(options...)
})

// Compile checks a caveat and prepares it to run. A mistake is reported with its line and column.
func Compile(text string) (*Program, error) {
	if err := checkText(text); err != nil {
		return nil, err
	}
	tree, err := typedTree(text)
	if err != nil {
		return nil, err
	}
	return prepare(tree)
}

func checkText(text string) error {
	switch {
	case len(text) > MaxLen:
		return fmt.Errorf("%d bytes long; the limit is %d, so split it into several caveats", len(text), MaxLen)
	case strings.TrimSpace(text) == "":
		return errors.New("is empty")
	case !utf8.ValidString(text):
		return errors.New("is not UTF-8")
	case strings.Count(text, "-") > maxNegatives && len(negative.FindAllString(text, -1)) > maxNegatives:
		return fmt.Errorf("holds more than %d negative numbers; split it into several caveats", maxNegatives)
	}
	return nil
}

// typedTree does the part of compiling that reads no literal's value.
func typedTree(text string) (*ast.AST, error) {
	env, err := environment()
	if err != nil {
		return nil, err
	}
	parsed, issues := env.Parse(text)
	if issues.Err() != nil {
		return nil, firstIssue(issues)
	}
	if err := checkShape(parsed.NativeRep()); err != nil {
		return nil, err
	}
	checked, issues := env.Check(parsed)
	if issues.Err() != nil {
		return nil, firstIssue(issues)
	}
	if out := checked.OutputType(); !out.IsExactType(cel.BoolType) && !out.IsExactType(cel.DynType) {
		return nil, fmt.Errorf("1:1: gives %s, and a caveat must give true or false", out)
	}
	return checked.NativeRep(), nil
}

// prepare does the rest, and may change the tree.
func prepare(tree *ast.AST) (*Program, error) {
	env, err := environment()
	if err != nil {
		return nil, err
	}
	literals, err := checkLiterals(tree)
	if err != nil {
		return nil, err
	}
	planner := planner{tree: tree, patternSizes: literals.patternSizes, labelReads: map[int64]string{}, imageTests: map[int64]string{}}
	p := &Program{cost: planner.plan(tree.Expr()), patterns: literals.patterns.Spent}
	p.reads, p.sources = planner.reads, planner.sources
	if p.modestSteps, _ = p.cost.estimate(slices.Repeat([]extent{modestFact}, len(p.sources)), 0); p.modestSteps > maxSteps {
		return nil, fmt.Errorf("1:1: %w; use a shorter list or a simpler pattern", ErrTooCostly)
	}
	images := tryEachSpelling(planner.imageTests)
	if p.cel, err = env.PlanProgram(tree, cel.EvalOptions(cel.OptOptimize), readLabelsDirectly(planner.labelReads), images); err != nil {
		return nil, fmt.Errorf("1:1: %s", printable(err.Error()))
	}
	s := splitter{env: env, tree: tree, images: images}
	if p.logic = s.split(tree.Expr()); p.logic.operands == nil {
		p.logic.program = func() (cel.Program, error) { return p.cel, nil }
	} else {
		p.clauses = s.programs
	}
	return p, nil
}

func firstIssue(issues *cel.Issues) error {
	issue := issues.Errors()[0]
	message := strings.TrimSuffix(issue.Message, " (in container '')")
	if message == "undeclared reference to 'container'" {
		message = "container has the fields id, name, image, image_id, labels, state and created"
	}
	return mistakeAt(issue.Location, printable(message))
}

func mistakeAt(at common.Location, message string) error {
	return fmt.Errorf("%d:%d: %s", max(at.Line(), 1), max(at.Column(), 0)+1, message)
}

// printable escapes the control characters that CEL copies from a caveat into its messages.
func printable(message string) string {
	quoted := fmt.Sprintf("%q", message)
	return strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}
