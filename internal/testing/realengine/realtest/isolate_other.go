//go:build !linux

package realtest

import (
	"errors"
	"os"
	"os/exec"
)

var errNotLinux = errors.New("network namespaces need Linux")

func canIsolate() error { return errNotLinux }

func isolated(*os.File, []string) *exec.Cmd { return &exec.Cmd{Err: errNotLinux} }

func unmountUnder(string) error { return errNotLinux }
