package primitives

import (
	"context"
	"fmt"

	"github.com/capdock/capdock/internal/bound"
)

// keepOrDrop lets what a command started stay only if the whole call has succeeded. The shim goes by the exit
// code, and cannot know that the output was bad or that a verify command failed.
func (t *target) keepOrDrop(ctx context.Context, command *bound.Command, res *ExecResult, outcome Outcome, err error) (Outcome, error) {
	switch {
	case err == nil || !command.KeepChildren:
		return outcome, err
	case !res.Supervised && res.ExitCode >= 0:
		return outcome, fmt.Errorf("%w; without the shim, what it started may still be running", err)
	case t.dropKept == nil:
		return outcome, err
	}
	// A call that was cancelled must clear up too.
	if failure := t.dropKept(context.WithoutCancel(ctx)); failure != nil {
		return Unknown, final.mark(fmt.Errorf("%w; what it started may still be running: %s", err, failure.Error()))
	}
	res.Killed.add(res.Kept)
	res.Kept = Leftovers{}
	return outcome, err
}
