package engine

import (
	"context"
	"fmt"
	"net/http"
	"path"
	"strings"
)

// The exit codes that Podman gives an exec. A program can exit with them too.
const (
	podmanFailed  = 125
	cannotInvoke  = 126
	cannotBeFound = 127
)

// cannotStart looks for the program and the folder. Podman forgets an exec's pid when it exits, and
// its complaint is text that a program could print, so afterwards nothing shows whether it ran.
func (p podman) cannotStart(ctx context.Context, c *Container, process Process) bool {
	missing := func(at string) bool {
		if !path.IsAbs(at) || within(at, "/proc") { // what is there depends on who looks
			return false
		}
		_, err := p.e.mode(ctx, c.ID, at)
		return hasStatus(err, http.StatusNotFound)
	}
	return len(process.Argv) > 0 && missing(process.Argv[0]) || missing(process.Dir)
}

func (podman) exitError(_ context.Context, _ *Container, exit execExit) error {
	switch {
	case exit.code < 0:
		return errMayBeRunning
	case exit.foreseen && (exit.code == cannotInvoke || exit.code == cannotBeFound):
		return ErrNotStarted
	}
	return nil
}

// attachError knows that Podman starts a process only once it has agreed to the attachment. It
// looks up the user before that. Docker's client keeps only the status of the refusal.
func (p podman) attachError(ctx context.Context, execID string, err error) error {
	if !strings.Contains(err.Error(), "received 500") {
		return err
	}
	if state, failure := p.e.execState(ctx, execID); failure != nil || state.Running || state.ExitCode == nil || *state.ExitCode != podmanFailed {
		return err
	}
	return fmt.Errorf("%w: Podman refused it; check that its user and group exist", ErrNotStarted)
}
