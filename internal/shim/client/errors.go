package shim

import (
	"errors"
	"fmt"
)

// Every error from a call is exactly one of these two or a *[wire.Refusal].
var (
	// ErrNotDone marks a call that had no effect and will have none. It wraps the cause, such as
	// [ErrLost] or the context's error.
	ErrNotDone = errors.New("nothing was done")
	// ErrUnknown marks a call that may have had an effect, or may still be running.
	ErrUnknown = errors.New("outcome unknown")
)

// ErrLost is the cause of a failure when the session has ended. Open another.
var ErrLost = errors.New("the shim is lost")

func notDone(cause error) error { return fmt.Errorf("%w: %w", ErrNotDone, cause) }
