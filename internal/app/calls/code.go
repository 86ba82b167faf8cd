package calls

import (
	"errors"
	"strings"

	"github.com/capdock/capdock/enforce"
	shim "github.com/capdock/capdock/internal/shim/client"
	"github.com/capdock/capdock/internal/shim/wire"
	"github.com/capdock/capdock/primitives"
)

// causes gives each error of the library its code. The first that matches counts. Programs test for
// the codes, so none may change.
var causes = []struct {
	err  error
	code string
}{
	{primitives.ErrIncomplete, "incomplete"},
	{primitives.ErrNotFound, "not-found"},
	{primitives.ErrUnreachable, "unreachable"},
	{primitives.ErrNameTaken, "name-taken"},
	{primitives.ErrPullFailed, "pull-failed"},
	{primitives.ErrNoImage, "no-image"},
	{primitives.ErrLogsUnreadable, "logs-unreadable"},
	{primitives.ErrNotStarted, "not-started"},
	{primitives.ErrNotRunning, "not-running"},
	{primitives.ErrPaused, "paused"},
	{primitives.ErrNoHealthCheck, "no-health-check"},
	{primitives.ErrUnhealthy, "unhealthy"},
	{primitives.ErrNeedsShim, "needs-shim"},
	{primitives.ErrClosed, "closed"},
	{primitives.ErrNotListed, "not-listed"},
	{enforce.ErrNoOperation, "no-operation"},
	{enforce.ErrOperationTaken, "operation-taken"},
	{enforce.ErrNoStore, string(enforce.CodeNoStore)},

	{wire.NotFound, "no-file"},
	{wire.IsLink, "is-link"},
	{wire.Stale, "stale"},
	{wire.NoMatch, "no-match"},
	{wire.Ambiguous, "ambiguous"},
	{wire.Invalid, "bad-change"},
	{wire.Exists, "exists"},
	{wire.Irreplaceable, "irreplaceable"},
	{wire.Crossing, "other-mount"},
	{wire.Permission, "permission"},
	{wire.NotRegular, "not-file"},
	{wire.NotDirectory, "not-folder"},
	{wire.TooLarge, "too-large"},
	{wire.Busy, "locked"},
	{wire.NoResources, "no-resources"},
	{wire.CannotStart, "not-started"},
	{wire.PinMismatch, "pin-mismatch"},
	{wire.Abandoned, string(Cancelled)},
	{wire.Failed, "system-error"},
	{shim.ErrLost, "shim-lost"},
}

// codeOf names the cause of an error that is no denial. Where only the outcome is known, that is the code.
func codeOf(err error, status Status, result any) string {
	if named, ok := errors.AsType[*Problem](err); ok && named.Code != "" {
		return named.Code
	}
	for _, known := range causes {
		if errors.Is(err, known.err) {
			return known.code
		}
	}
	// A denial promises that nothing changed, so one that ends a change half way comes only as text.
	for _, code := range []enforce.Code{enforce.CodeRevoked, enforce.CodeExpired, enforce.CodeStore, enforce.CodeAudit} {
		if status != Invalid && strings.Contains(err.Error(), "denied ("+string(code)+"): ") {
			return string(code)
		}
	}
	if status != Failed {
		return string(status)
	}
	if errors.Is(err, primitives.ErrEngineRefused) {
		return "engine-refused"
	}
	switch ran, _ := result.(Execution); {
	case ran.Signal != 0:
		return "killed"
	case ran.ExitCode > 0:
		return "exit-code"
	case !ran.Finished.IsZero() && ran.ExitCode == 0:
		return "bad-result" // its output or its verify command is not as declared
	}
	return string(Failed)
}

// Problem returns the error of an operation that did not end well.
func (op Operation) Problem() *Problem {
	p := &Problem{Message: op.Error, Retryable: op.Result.RetrySafe}
	if p.Message == "" {
		p.Message = "the operation's outcome is " + string(op.Status)
	}
	p.Code = codeOf(p, op.Status, op.Result)
	return p
}
