package realtest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
)

func canIsolate() error {
	if _, err := exec.LookPath("nsenter"); err != nil {
		return err
	}
	if err := isolated(nil, []string{"true"}).Run(); err != nil {
		return fmt.Errorf("a network namespace needs root: %w", err)
	}
	return nil
}

// isolated returns a command that runs in netns, or in a new network namespace if that is nil, and
// that ends if the test binary dies.
func isolated(netns *os.File, argv []string) *exec.Cmd {
	attr := &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	if netns == nil {
		attr.Cloneflags = syscall.CLONE_NEWNET
	} else {
		argv = append([]string{"nsenter", fmt.Sprintf("--net=/proc/%d/fd/%d", os.Getpid(), netns.Fd())}, argv...)
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.SysProcAttr = attr
	return cmd
}

func unmountUnder(dir string) error {
	table, err := os.ReadFile("/proc/self/mounts")
	for _, line := range slices.Backward(strings.Split(string(table), "\n")) {
		if fields := strings.Fields(line); len(fields) > 1 && strings.HasPrefix(fields[1], dir+"/") {
			err = errors.Join(err, syscall.Unmount(fields[1], syscall.MNT_DETACH))
		}
	}
	return err
}
