package enforce

// An Outcome says what became of a call. What cannot be known is [Unknown], never a success.
type Outcome string

// The outcomes. Only the first two come without an error.
const (
	Done      Outcome = "done"
	Unchanged Outcome = "unchanged" // it was so already
	Failed    Outcome = "failed"    // it did not happen, or the command's exit code says that it failed
	TimedOut  Outcome = "timed-out" // it was ended, and nothing of it still runs
	Cancelled Outcome = "cancelled" // likewise
	Unknown   Outcome = "unknown"   // it may have happened, or may still be running
)

// OK reports whether the call did its job, or found it done.
func (o Outcome) OK() bool { return o == Done || o == Unchanged }

func (o Outcome) defined() bool {
	return o.OK() || o == Failed || o == TimedOut || o == Cancelled || o == Unknown
}

// A Report is a primitive's account of a call that it made. It must hold no secret.
type Report struct {
	Outcome Outcome `json:"outcome,omitzero"`

	// RetrySafe says that making the call again is safe.
	RetrySafe bool   `json:"retry_safe"`
	Error     string `json:"error,omitzero"`

	// NothingSent says that the attempt failed before it asked for anything, so that it does not count
	// against what a use or an approval pays for.
	NothingSent bool `json:"-"`

	// Result is the primitive's own encoding of its result. It is kept only under an operation ID.
	Result []byte `json:"-"`
}
