package caveat

import (
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"

	"github.com/capdock/capdock/internal/names"
)

// An image has several spellings of its name, and an ID in each image store. Which one a daemon reports
// must not decide a caveat, so a test of either fact is true if it is true of any of them, and != is
// true if it is true of all.

const (
	imageVariable   = "container.image"
	imageIDVariable = "container.image_id"

	// runVariable gives a node the Run, also inside a loop. No caveat can spell it.
	runVariable = "@run"
)

// spellings returns the values that one of the two variables may have.
func (f *Facts) spellings(variable string, long bool) []string {
	all := []string{f.ImageID}
	if variable == imageVariable {
		all = names.ImageSpellings(f.Image, long)
	}
	for _, alias := range f.ImageAliases {
		switch isID := names.IsImageID(alias); {
		case isID && variable == imageIDVariable:
			all = append(all, alias)
		case !isID && variable == imageVariable && long:
			all = append(all, names.ImageSpellings(alias, long)...)
		}
	}
	return all
}

// testedImage returns the variable of which e is a test, or "" if it is no test of an image.
func testedImage(e ast.Expr) string {
	call := e.AsCall()
	operands := call.Args()
	if call.IsMemberFunction() {
		operands = []ast.Expr{call.Target()}
	}
	switch call.FunctionName() {
	case operators.Equals, operators.NotEquals:
	case operators.In, overloads.StartsWith, overloads.EndsWith, overloads.Contains, overloads.Matches:
		operands = operands[:1]
	default:
		return ""
	}
	for _, operand := range operands {
		if name := strings.TrimPrefix(operand.AsIdent(), "."); name == imageVariable || name == imageIDVariable {
			return name
		}
	}
	return ""
}

// tryEachSpelling makes an imageTest of each node that tests lists, with the variable that it tests.
func tryEachSpelling(tests map[int64]string) cel.ProgramOption {
	return cel.CustomDecoratorV2(func(node interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
		call, isCall := node.(interpreter.InterpretableCall)
		if !isCall || tests[node.ID()] == "" {
			return node, nil
		}
		test := &imageTest{call: call, variable: tests[node.ID()], decisive: types.Bool(call.Function() != operators.NotEquals)}
		if slices.Contains([]string{operators.Equals, operators.NotEquals, operators.In}, call.Function()) {
			return test, nil
		}
		test.part = call.Args()[1]
		if call.Function() != overloads.Matches {
			return test, nil
		}
		// CEL cannot see through an imageTest to compile the pattern beforehand.
		pattern := string(test.part.Eval(interpreter.EmptyActivation()).(types.String))
		test.part = interpreter.NewConstValue(test.part.ID(), types.String(unescape.Replace(strings.ToLower(pattern))))
		var err error
		test.call, err = interpreter.MatchesRegexOptimization.Factory(call, pattern)
		return test, err
	})
}

// unescape lets docker\.io and docker[.]io read as docker.io.
var unescape = strings.NewReplacer(`\`, "", "[", "", "]", "")

// An imageTest runs a call for each spelling, until one gives the decisive result.
type imageTest struct {
	call     interpreter.InterpretableCall
	variable string
	decisive types.Bool
	part     interpreter.InterpretableV2 // what a test of part of the name looks for; nil for one of the whole
}

func (t *imageTest) ID() int64 { return t.call.ID() }

func (t *imageTest) Eval(facts interpreter.Activation) ref.Val {
	return t.Exec(interpreter.AsFrame(facts))
}

func (t *imageTest) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	result := t.call.Exec(frame)
	if result != !t.decisive { // which covers a fact that is unbound or unknown
		return result
	}
	found, _ := frame.ResolveName(runVariable)
	run := found.(*Run)
	fact := &run.ImageID
	if t.variable == imageVariable {
		fact = &run.Image
	}
	spellings := run.spellings(t.variable, t.meansLongNames(frame))
	defer func() { *fact = spellings[0] }()
	for _, *fact = range spellings[1:] {
		if result = t.call.Exec(frame); result != !t.decisive {
			break
		}
	}
	return result
}

// meansLongNames keeps a test such as startsWith("docker") or contains("/") from being true of every
// image on Docker Hub.
func (t *imageTest) meansLongNames(frame *interpreter.ExecutionFrame) bool {
	if t.part == nil {
		return true
	}
	part, _ := t.part.Exec(frame).(types.String)
	return strings.Contains(string(part), "docker.io") || strings.Contains(string(part), "localhost")
}
