package primitives

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/ledger"
)

// A storedResult is a result as an operation's record keeps it. A command's output is stored apart.
// Schema 1, the store's first layout, kept the bare result, with the output in it.
type storedResult struct {
	Result json.RawMessage `json:"result"`
	Window int             `json:"window,omitzero"`  // how much of each stream is kept
	Causes []string        `json:"causes,omitempty"` // what its error matched
}

// causes holds the errors that a replayed error still matches, by the names under which they are stored.
var causes = map[string]error{
	"not-found": ErrNotFound, "unreachable": ErrUnreachable, "name-taken": ErrNameTaken, "not-started": ErrNotStarted,
	"no-image": ErrNoImage, "pull-failed": ErrPullFailed, "not-running": ErrNotRunning, "needs-shim": ErrNeedsShim, "closed": ErrClosed, "not-listed": ErrNotListed,
	"no-file": ErrNoFile, "exists": ErrExists, "is-link": ErrIsLink, "stale": ErrStale, "no-match": ErrNoMatch, "ambiguous": ErrAmbiguous,
	"paused": ErrPaused, "no-health-check": ErrNoHealthCheck, "unhealthy": ErrUnhealthy,
	"engine-refused": ErrEngineRefused, "deadline": context.DeadlineExceeded, "canceled": context.Canceled, "operation-cancelled": enforce.ErrOperationCancelled,
}

// A replayedError is the error of an earlier call.
type replayedError struct {
	text   string
	causes []string
}

func (e replayedError) Error() string { return e.text }

func (e replayedError) Unwrap() (errs []error) {
	for _, name := range e.causes {
		if cause, known := causes[name]; known {
			errs = append(errs, cause)
		}
	}
	return errs
}

// encodeResult returns a [storedResult] as JSON.
func encodeResult(result outcomeHolder, window int, err error) []byte {
	if res, ok := result.(*ExecResult); ok {
		bare := *res
		bare.Output, result = Output{}, &bare
	}
	// Results hold nothing that can fail to encode.
	stored := storedResult{Window: window}
	for name, cause := range causes {
		if errors.Is(err, cause) {
			stored.Causes = append(stored.Causes, name)
		}
	}
	stored.Result, _ = json.Marshal(result)
	encoded, _ := json.Marshal(stored)
	return encoded
}

// restore fills in a result from an operation's record. For a command it includes the output from a cursor
// on, and returns the cursor at its end.
func restore(record *enforce.Operation, into outcomeHolder, from Cursor) (end Cursor, err error) {
	res, checked := into.result(), record.Request.Container
	if res.Container = (Container{ID: checked.ID, Name: checked.Name}); record.Absent {
		res.Container.State = Gone
	}
	end, err = decodeResult(record, into, from)
	res.Outcome, res.RetrySafe, res.Operation = record.Outcome, record.RetrySafe, record.ID
	if err != nil {
		res.Outcome, res.RetrySafe = Unknown, false
		return end, fmt.Errorf("the stored result of operation %s cannot be read: %w", record.ID, err)
	}
	return end, nil
}

func decodeResult(record *enforce.Operation, into outcomeHolder, from Cursor) (end Cursor, err error) {
	encoded, pieces := record.Result, inner.Of(record).Output
	if summary := inStream(pieces, ledger.Summary); len(encoded) == 0 && len(summary) > 0 {
		encoded = summary[0].Data
	}
	if len(encoded) == 0 {
		return end, nil
	}
	stored := storedResult{Result: slices.Clone(encoded)}
	if err := json.Unmarshal(encoded, &stored); err != nil {
		return end, err
	}
	res, isCommand := into.(*ExecResult)
	if err := json.Unmarshal(stored.Result, into); err != nil || !isCommand {
		return end, err
	}
	stdout, stderr := windowed(inStream(pieces, ledger.Stdout), stored.Window), windowed(inStream(pieces, ledger.Stderr), stored.Window)
	if stored.Window == 0 {
		stdout, stderr = inlined(res.Stdout, res.StdoutGap), inlined(res.Stderr, res.StderrGap)
	}
	var whole [2]bool
	res.Stdout, res.StdoutGap, whole[0] = stdout.since(from.Stdout)
	res.Stderr, res.StderrGap, whole[1] = stderr.since(from.Stderr)
	if !whole[0] || !whole[1] {
		res.Output = Output{}
		return end, errors.New("a part of its output is missing")
	}
	return Cursor{Stdout: stdout.end, Stderr: stderr.end}, nil
}

// replay answers a repeated call from its record.
func replay(record *enforce.Operation, into outcomeHolder) error {
	_, err := restore(record, into, Cursor{})
	into.result().Replayed = true
	switch {
	case err != nil || record.Running || record.Outcome.OK():
		return err
	case record.Error == "":
		return fmt.Errorf("%s: operation %s was begun and its end was never recorded; it is not safe to repeat", Unknown, record.ID)
	}
	var stored storedResult
	_ = json.Unmarshal(record.Result, &stored) // it has been decoded once, or is empty
	return replayedError{record.Error, stored.Causes}
}
