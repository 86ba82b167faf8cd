package caveat

import (
	"errors"
	"fmt"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"

	"github.com/capdock/capdock/internal/pattern"
)

// patternLimit bounds all of a caveat's regular expressions together.
var patternLimit = pattern.Cost{Instructions: 1000, WideClasses: 6}

// literals is what checkLiterals learns of a caveat's patterns.
type literals struct {
	positions
	patterns     pattern.Budget
	patternSizes map[int64]int // by the ID of the call to matches
}

// checkLiterals checks the patterns, time zones, durations, timestamps and signals of a typed tree.
func checkLiterals(tree *ast.AST) (l *literals, err error) {
	l = &literals{positions: positions{tree.SourceInfo()}, patterns: pattern.Budget{Limit: patternLimit}, patternSizes: map[int64]int{}}
	ast.PostOrderVisit(tree.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		if err == nil && e.Kind() == ast.CallKind {
			err = l.checkCall(e)
		}
	}))
	return l, err
}

func (l *literals) checkCall(e ast.Expr) error {
	switch call := e.AsCall(); {
	case call.FunctionName() == overloads.Matches:
		return l.checkPattern(e)
	case call.FunctionName() == overloads.TypeConvertDuration:
		return l.checkConversion(call.Args()[0], types.DurationType, `duration; write it like "90s" or "1h30m"`)
	case call.FunctionName() == overloads.TypeConvertTimestamp:
		return l.checkConversion(call.Args()[0], types.TimestampType, `timestamp; write it like "2030-01-02T15:04:05Z"`)
	case takesTimeZone(call):
		return l.checkTimeZone(call.Args()[0])
	}
	return l.checkSignals(comparedWithSignal(e.AsCall()))
}

func (l *literals) checkPattern(call ast.Expr) error {
	args := call.AsCall().Args()
	arg := args[len(args)-1]
	expr, ok := arg.AsLiteral().(types.String)
	if !ok {
		return l.mistake(arg, "the pattern of matches must be a string literal")
	}
	_, size, err := l.patterns.Parse(string(expr))
	if errors.Is(err, pattern.ErrTooLarge) {
		return l.mistake(arg, "the patterns are "+err.Error())
	} else if err != nil {
		return l.mistake(arg, printable(err.Error()))
	}
	arg.SetKindCase(ast.NewExprFactory().NewLiteral(arg.ID(), types.String(pattern.Lean(string(expr)))))
	const groupAndMatch = 4
	l.patternSizes[call.ID()] = size + groupAndMatch
	return nil
}

func (l *literals) checkConversion(arg ast.Expr, to ref.Type, what string) error {
	if value := arg.AsLiteral(); value != nil && types.IsError(value.ConvertToType(to)) {
		return l.mistake(arg, "invalid "+what)
	}
	return nil
}

func takesTimeZone(call ast.CallExpr) bool {
	return strings.HasPrefix(call.FunctionName(), "get") && call.IsMemberFunction() && len(call.Args()) == 1
}

// checkTimeZone reports a misspelled zone now, and keeps a run from reading files that are no zones.
func (l *literals) checkTimeZone(arg ast.Expr) error {
	zone, ok := arg.AsLiteral().(types.String)
	if !ok {
		return l.mistake(arg, "a time zone must be a string literal")
	}
	if types.IsError(types.Timestamp{}.Receive(overloads.TimeGetHours, "", []ref.Val{zone})) {
		return l.mistake(arg, fmt.Sprintf(`this machine knows no time zone %.80q; use a name like "Europe/Paris" or an offset like "+01:00"`, string(zone)))
	}
	return nil
}
