package primitives

import (
	"errors"
	"fmt"

	"github.com/capdock/capdock/internal/docker/engine"
	"github.com/capdock/capdock/internal/ledger"
	shim "github.com/capdock/capdock/internal/shim/client"
)

// A reach says how far an action got before it failed. That decides whether a retry is safe, and whether
// the attempt counts against a use or an approval.
type reach int

const (
	refused    reach = iota // the request was sent, and had no effect; the default
	unsent                  // no request was sent
	tookEffect              // some of it happened
	final                   // some of it happened, and even a call that can usually be repeated must not be
)

// A reachError is a failure that says how far its action got.
type reachError struct {
	error
	reach reach
}

func (e reachError) Unwrap() error { return e.error }

// mark notes the reach on err, unless that is nil.
func (r reach) mark(err error) error {
	if err == nil {
		return nil
	}
	return reachError{err, r}
}

func reachOf(err error) reach {
	if marked, ok := errors.AsType[reachError](err); ok {
		return marked.reach
	}
	if errors.Is(err, ErrUnreachable) || errors.Is(err, ErrNotRunning) || errors.Is(err, ErrNeedsShim) {
		return unsent
	}
	return refused
}

// callTraits is what is known of a call before its action.
type callTraits struct {
	reads      bool // its verb changes nothing
	repeatable bool // making it twice does no more than making it once
	inDoubt    bool // an earlier attempt of its operation may have taken effect
}

// A verdict is what is told to the caller, and recorded.
type verdict struct {
	outcome     Outcome
	retrySafe   bool
	nothingSent bool
	err         error
}

// settle decides what became of a call, from what its action returned. An action that fails may name the
// outcome itself. If it leaves it empty or OK, the outcome is [Unknown] where the error leaves any doubt,
// and otherwise [Failed].
func settle(a callTraits, outcome Outcome, err error) verdict {
	got := reachOf(err)
	switch {
	case err == nil:
	case outcome != "" && !outcome.OK():
	case !a.reads && mayHaveHappened(err):
		outcome = Unknown
	default:
		outcome, err = Failed, engine.Settled(err)
	}
	harmless := outcome == Failed && got < tookEffect
	v := verdict{outcome: outcome, err: err, retrySafe: harmless || a.repeatable && got != final, nothingSent: harmless && got == unsent}
	// An attempt that did nothing leaves an earlier unknown outcome unknown. The exception is a create whose
	// name another container has, which shows that no earlier attempt left one.
	if harmless && a.inDoubt && !errors.Is(err, ErrNameTaken) {
		v.outcome, v.err = Unknown, fmt.Errorf("%w: %w", ledger.ErrInDoubt, err)
	}
	return v
}

// mayHaveHappened reports whether what failed with err may have taken effect all the same.
func mayHaveHappened(err error) bool {
	return errors.Is(err, engine.ErrUncertain) || errors.Is(err, shim.ErrUnknown)
}
