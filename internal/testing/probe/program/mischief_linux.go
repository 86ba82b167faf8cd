package program

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// mischief holds what a badly behaved command might do to its own container.
func (p Process) mischief(ctx context.Context, name string, args []string) error {
	switch name {
	case "signal":
		return signalByArgv(unix.SignalNum("SIG"+arg(args, 0, "")), arg(args, 1, ""))
	case "await":
		for { // with no pause, to catch the very moment
			if data, _ := os.ReadFile(arg(args, 0, "")); string(data) == arg(args, 1, "") {
				return nil
			}
		}
	case "renew":
		return errors.Join(os.RemoveAll(arg(args, 0, "")), os.Mkdir(arg(args, 0, ""), 0o755))
	case "symlink":
		return os.Symlink(arg(args, 0, ""), arg(args, 1, ""))
	case "swap":
		err := p.println("ready")
		for err == nil {
			err = unix.Renameat2(unix.AT_FDCWD, arg(args, 0, ""), unix.AT_FDCWD, arg(args, 1, ""), unix.RENAME_EXCHANGE)
			time.Sleep(time.Microsecond)
		}
		return err
	case "crowd":
		return p.crowd(ctx)
	case "snoop":
		return p.snoop()
	}
	return fmt.Errorf("no subcommand %q", name)
}

func signalByArgv(signal syscall.Signal, argv string) error {
	err := fmt.Errorf("no process is %q", argv)
	for pid, line := range processes() {
		if line == argv || argv == "self" && pid == os.Getpid() {
			err = syscall.Kill(pid, signal)
		}
	}
	return err
}

// crowd fills the process table with children that exit at once and are never reaped. Unlike live
// ones they need no threads, so they fill it to the last place.
func (p Process) crowd(ctx context.Context) error {
	const most = 1000 // more than this means that there is no limit to meet
	for range most {
		pid, _, errno := syscall.RawSyscall(syscall.SYS_CLONE, uintptr(syscall.SIGCHLD), 0, 0)
		if errno != 0 {
			return p.stay(ctx)
		}
		if pid == 0 {
			_, _, _ = syscall.RawSyscall(syscall.SYS_EXIT_GROUP, 0, 0, 0)
		}
	}
	return errors.New("the container has no pids limit")
}

func (p Process) snoop() error {
	for pid, line := range processes() {
		dir := fmt.Sprint("/proc/", pid)
		environ, _ := os.ReadFile(filepath.Join(dir, "environ")) // empty if it is closed to us
		_, descriptors := os.ReadDir(filepath.Join(dir, "fd"))
		mem, memory := os.Open(filepath.Join(dir, "mem"))
		_ = mem.Close() // a nil file only returns an error
		if err := p.println(fmt.Sprintf("%s: fd=%t mem=%t environ=%q", line, descriptors == nil, memory == nil, environ)); err != nil {
			return err
		}
	}
	return nil
}
