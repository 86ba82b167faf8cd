package cli

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/term"
)

// exitSignalled is what a shell adds to the number of the signal that ended a program.
const exitSignalled = 128

// A programExit is the code of a program that has said for itself what went wrong.
type programExit int

func (code programExit) Error() string { return fmt.Sprint("the program exited with ", int(code)) }

// runProgram runs a program on our own streams, with Docker's clients pointed at host, and passes signals on to it.
func (a *app) runProgram(argv []string, host string) error {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = a.stdin, a.stdout.file, a.stderr.file
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return slices.Contains([]string{"DOCKER_CONTEXT", "DOCKER_TLS", "DOCKER_TLS_VERIFY", "DOCKER_CERT_PATH"}, name)
	}), "DOCKER_HOST="+host)

	// They stay caught afterwards, so that a second Ctrl-C does not cost the draft.
	signals := make(chan os.Signal, len(passedSignals))
	for _, s := range passedSignals {
		if !signal.Ignored(s) {
			signal.Notify(signals, s)
		}
	}
	if err := cmd.Start(); err != nil {
		return failed(err)
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	onTerminal := term.IsTerminal(int(a.stdin.Fd())) || a.stderr.terminal
	for {
		select {
		case s := <-signals:
			// A terminal sends its keys' signals to the program too, and many take a second one for "give up".
			if !onTerminal || s != os.Interrupt && s != syscall.SIGQUIT {
				_ = cmd.Process.Signal(s) // it may just have ended
			}
		case err := <-ended:
			exit, exited := errors.AsType[*exec.ExitError](err)
			if !exited {
				return failed(err)
			}
			if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signaled() {
				return programExit(exitSignalled + int(status.Signal()))
			}
			return programExit(exit.ExitCode())
		}
	}
}
