package caveat

import (
	"fmt"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"

	"github.com/capdock/capdock/internal/names"
)

const signalVariable = "signal"

// comparedWithSignal returns what a call tests the signal against, if it does so.
func comparedWithSignal(call ast.CallExpr) []ast.Expr {
	isSignal := func(e ast.Expr) bool { return e.Kind() == ast.IdentKind && e.AsIdent() == signalVariable }
	switch name, args := call.FunctionName(), call.Args(); {
	case (name == operators.Equals || name == operators.NotEquals) && (isSignal(args[0]) || isSignal(args[1])):
		return args
	case name == operators.In && isSignal(args[0]) && args[1].Kind() == ast.ListKind:
		return args[1].AsList().Elements()
	}
	return nil
}

// checkSignals refuses a spelling that the fact never has. Otherwise signal != "SIGKILL" would allow KILL.
func (l *literals) checkSignals(compared []ast.Expr) error {
	for _, e := range compared {
		if text, ok := e.AsLiteral().(types.String); ok && names.Signal(string(text)) != string(text) {
			return l.mistake(e, fmt.Sprintf(`signal is never %.80q; name it in capitals and without SIG, as in "HUP"`, string(text)))
		}
	}
	return nil
}
