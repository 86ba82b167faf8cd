//go:build unix

package cli

import (
	"os"
	"syscall"
)

// passedSignals are those that learn passes on to its program.
var passedSignals = []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGHUP, syscall.SIGUSR1, syscall.SIGUSR2}
