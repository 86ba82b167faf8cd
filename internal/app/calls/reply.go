package calls

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/primitives"
)

// A Status says what became of a call: one of the library's outcomes, or why it has none.
type Status string

// The statuses. The first four come without an error.
const (
	Done             = Status(enforce.Done)
	Unchanged        = Status(enforce.Unchanged)
	Allowed   Status = "allowed" // a dry run passed
	Running   Status = "running" // it goes on in the background
	Invalid   Status = "invalid" // the input could not be read, and nothing was asked
	Denied    Status = "denied"
	Failed           = Status(enforce.Failed)
	TimedOut         = Status(enforce.TimedOut)
	Cancelled        = Status(enforce.Cancelled)
	Unknown          = Status(enforce.Unknown)
)

// A Reply is the answer to a call, ready to be encoded as JSON.
type Reply struct {
	Status Status `json:"status"`

	// Result is a struct of this package or of package primitives. A command that failed has one too.
	Result any      `json:"result,omitzero"`
	Error  *Problem `json:"error,omitzero"`

	// Warning says that a repeated call did not apply its secrets, which its status alone would hide.
	Warning string `json:"warning,omitzero"`

	// Pending is set if the call waits in the queue for approvals.
	Pending *Pending `json:"pending,omitzero"`
}

// Pending names a request in the queue, and says how far it has come.
type Pending struct {
	Digest  string    `json:"digest"`
	Signed  int       `json:"signed"`
	Quorum  int       `json:"quorum"`
	Expires time.Time `json:"expires"`
}

// A List is the result of each call that finds several things.
type List[T any] struct {
	Items []T `json:"items"`

	// Truncated says that the search ended at its limit, so there may be more.
	Truncated bool `json:"truncated,omitzero"`

	// Skipped are the files that a search left out: unreadable, binary, or with a name that is not UTF-8.
	Skipped []string `json:"skipped,omitempty"`

	// Ignored counts what a search left out as git would, and Note says so in words.
	Ignored int    `json:"ignored,omitzero"`
	Note    string `json:"note,omitzero"`
}

// listOf makes JSON say [] and not null.
func listOf[T any](items []T) List[T] { return List[T]{Items: append([]T{}, items...)} }

func convert[From, To any](items []From, one func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = one(item)
	}
	return converted
}

// A Problem is a classified error.
type Problem struct {
	// Code is a denial's code, a name such as not-found for another cause, or else the status.
	Code    string `json:"code"`
	Message string `json:"message"`

	// Retryable says of a denial that the same call may pass later or with an approval, and of any
	// other error that making the call again can do no harm.
	Retryable bool `json:"retryable"`

	Denial *enforce.Denial `json:"denial,omitzero"`

	cause error
}

func (p *Problem) Error() string { return p.Message }

func (p *Problem) Unwrap() error { return p.cause }

// Approval returns what to have approved, if that is all that the call lacks.
func (r Reply) Approval() *enforce.ApprovalRequest {
	if r.Error == nil || r.Error.Denial == nil {
		return nil
	}
	return r.Error.Denial.Approval
}

// Admitted reports whether the call is known to have passed the gate, which is where approvals are spent.
func (r Reply) Admitted() bool {
	change, _ := outcomeOf(r.Result)
	return r.Error == nil || change.Container.ID != ""
}

// An InputError says that input does not fit a call's fields.
type InputError struct {
	Field  string // empty if it is about none
	Reason string
}

func (e *InputError) Error() string {
	if e.Field == "" {
		return e.Reason
	}
	return e.Field + " " + e.Reason
}

// Classify returns the reply for an error that came before any change, such as one from Fleet.Client.
func Classify(err error) Reply {
	p := &Problem{Message: err.Error(), Retryable: true, cause: err}
	r := Reply{Status: Failed, Error: p}
	denial, denied := errors.AsType[*enforce.Denial](err)
	_, invalid := errors.AsType[*InputError](err)
	switch {
	case denied && denial.Code == enforce.CodeCancelled: // no rule refused: the caller gave up
		r.Status, p.Message = Cancelled, strings.Replace(p.Message, denial.Error(), denial.Reason, 1)
		if errors.Is(denial.Cause, context.DeadlineExceeded) {
			r.Status = TimedOut
		}
	case denied:
		r.Status, p.Code, p.Retryable, p.Denial = Denied, string(denial.Code), denial.Retryable, denial
	case invalid:
		r.Status, p.Retryable = Invalid, false
	case errors.Is(err, context.Canceled):
		r.Status = Cancelled
	case errors.Is(err, context.DeadlineExceeded):
		r.Status = TimedOut
	}
	if p.Code == "" {
		p.Code = codeOf(err, r.Status, nil)
	}
	return r
}

// outcomeOf returns the outcome that is part of a result, if its call could change something.
func outcomeOf(result any) (primitives.Result, bool) {
	switch r := result.(type) {
	case primitives.Result:
		return r, true
	case primitives.FileResult:
		return r.Result, true
	case primitives.TreeResult:
		return r.Result, true
	case Execution:
		return r.Result, true
	}
	return primitives.Result{}, false
}

func (in *invocation) reply(result any, err error) Reply {
	change, changes := outcomeOf(result)
	outcome := Status(change.Outcome)
	switch {
	case err == nil && in.DryRun:
		return Reply{Status: Allowed}
	case err == nil:
		return Reply{Status: cmp.Or(in.status, outcome, Done), Result: result}
	}
	r := Classify(err)
	switch {
	case !changes || outcome == Failed && errors.Is(err, enforce.ErrDenied):
	case change.Outcome.OK():
		// It happened, and could not be put on record. To say denied or failed would invite a repeat.
		r.Status, r.Result, r.Error.Retryable, r.Error.Denial, r.Error.Code = Unknown, result, change.RetrySafe, nil, "unrecorded"
	default:
		r.Status, r.Result, r.Error.Retryable, r.Error.Denial = outcome, result, change.RetrySafe, nil
		r.Error.Code = codeOf(err, outcome, result)
	}
	return r
}
