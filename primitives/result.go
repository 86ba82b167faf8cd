package primitives

import (
	"errors"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/docker/engine"
)

// Errors to test for with [errors.Is], beside [enforce.ErrDenied].
var (
	ErrNotFound       = enforce.ErrNoContainer // the daemon answered, and has no such container
	ErrUnreachable    = engine.ErrUnreachable  // the daemon did not get the request
	ErrNameTaken      = engine.ErrNameTaken
	ErrNotStarted     = engine.ErrNotStarted     // no such program, directory or user
	ErrNoImage        = engine.ErrNoImage        // the node does not have the profile's image
	ErrLogsUnreadable = engine.ErrLogsUnreadable // as under the log driver "none"
	ErrNotRunning     = errors.New("the container is not running")
	ErrNeedsShim      = errors.New("this needs the shim")
	ErrClosed         = errors.New("the fleet is closed")
)

// An Outcome says what became of a call.
type Outcome = enforce.Outcome

// The outcomes. Only the first two come without an error.
const (
	Done      = enforce.Done
	Unchanged = enforce.Unchanged // it was so already: stopped, running, gone
	Failed    = enforce.Failed    // it did not happen, or the command's exit code says that it failed
	TimedOut  = enforce.TimedOut  // it was ended, and nothing of it still runs
	Cancelled = enforce.Cancelled // likewise
	Unknown   = enforce.Unknown   // it may have happened, or may still be running
)

// A Result says what became of a call. It is filled in whether or not there is an error.
type Result struct {
	// Outcome is empty only after a [DryRun] that passes, and while an operation runs.
	Outcome Outcome `json:"outcome,omitzero"`

	// RetrySafe says that making the same call again can do no harm.
	RetrySafe bool `json:"retry_safe"`

	// Container is the container afterwards, as far as that is known. It is empty in a denial.
	Container Container `json:"container,omitzero"`

	// Operation is the call's [OperationID]. Replayed says that this is its record, and nothing ran.
	Operation string `json:"operation,omitzero"`
	Replayed  bool   `json:"replayed,omitzero"`

	// SecretsNotApplied names each [Secret] of a call that an earlier attempt of its operation made needless. The
	// value in force is that attempt's, which may be another.
	SecretsNotApplied []string `json:"secrets_not_applied,omitempty"`
}

func (r *Result) result() *Result { return r }
