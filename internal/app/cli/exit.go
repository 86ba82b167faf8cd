package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/capdock/capdock/internal/app/calls"
)

// The exit codes. The last three are those that shells and timeout(1) use.
const (
	exitFailed     = 1
	exitInvalid    = 2
	exitDenied     = 3
	exitUnknown    = 4
	exitUnapproved = 5
	exitTimedOut   = 124
	exitCancelled  = 130
	exitBrokenPipe = 141
)

const exitCodeHelp = "Exit codes: 0 done or unchanged, 1 failed, 2 bad input, 3 denied, 4 unknown (it may have happened),\n" +
	"5 needs an approval, 124 timed out, 130 cancelled."

// An exitError ends the command with a reply. Any other error is a mistake in the user's input.
type exitError struct {
	calls.Reply

	advice  string // follows the message, for people
	printed bool   // whether stdout has its JSON already
}

func (e *exitError) Error() string { return e.Reply.Error.Message }

// failed marks an error as one that came from doing the job, and not from reading the input.
func failed(err error) error {
	if err == nil {
		return nil
	}
	return &exitError{Reply: calls.Classify(err)}
}

// failedAs is failed, with a code for an error that has none of its own.
func failedAs(code string, err error) error {
	reply := calls.Classify(err)
	if reply.Error.Code == string(calls.Failed) {
		reply.Error.Code = code
	}
	return &exitError{Reply: reply}
}

// unconfirmed is failed for what may have happened all the same.
func unconfirmed(err error) error {
	reply := calls.Classify(err)
	reply.Status, reply.Error.Denial = calls.Unknown, nil
	if reply.Error.Code == string(calls.Failed) {
		reply.Error.Code = string(calls.Unknown)
	}
	return &exitError{Reply: reply}
}

func (e *exitError) code() int {
	byStatus := map[calls.Status]int{
		calls.Invalid: exitInvalid, calls.Denied: exitDenied, calls.Unknown: exitUnknown, calls.TimedOut: exitTimedOut, calls.Cancelled: exitCancelled,
	}
	switch {
	case e.Approval() != nil:
		return exitUnapproved
	case e.Status == calls.Failed && errors.Is(e.Reply.Error, syscall.EPIPE):
		return exitBrokenPipe
	}
	return cmp.Or(byStatus[e.Status], exitFailed)
}

// exit reports what became of the command, and returns its exit code.
func (a *app) exit(err error) int {
	if unwritten := a.stdout.flush(); err == nil && unwritten != nil && a.acted {
		err = unconfirmed(fmt.Errorf("the call was made, but its result could not be written: %w", unwritten))
	} else if err == nil {
		err = failed(unwritten)
	}
	_ = a.stderr.flush() // there is nowhere to report it
	if err == nil {
		return 0
	}
	if code, own := err.(programExit); own { //nolint:errorlint // one that is wrapped comes with a failure of ours
		return int(code)
	}
	e, classified := errors.AsType[*exitError](err)
	switch {
	case classified:
	case errors.Is(err, context.Canceled):
		e = &exitError{Reply: calls.Classify(err)}
	default:
		e = &exitError{Reply: calls.Classify(&calls.InputError{Reason: err.Error()})}
	}
	if a.json && !e.printed {
		a.printJSON(e)
	}
	if e.code() != exitBrokenPipe {
		a.notef("%s%s", e.Error(), e.advice)
	}
	return e.code()
}
