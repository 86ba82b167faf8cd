package linux

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/capdock/capdock/internal/shim/wire"
)

// retry repeats a system call that a signal interrupted.
func retry[T any](call func() (T, error)) (T, error) {
	for {
		if v, err := call(); !errors.Is(err, unix.EINTR) {
			return v, err
		}
	}
}

// refusal gives a system call's error its reason.
func refusal(err error) error {
	errno, ok := errors.AsType[unix.Errno](err)
	if !ok {
		return err
	}
	reason := wire.Failed
	switch errno {
	case unix.ENOENT:
		return wire.NotFound
	case unix.EEXIST:
		return wire.Exists
	case unix.ELOOP:
		return wire.IsLink
	case unix.ENOTDIR:
		return wire.NotDirectory
	case unix.EISDIR, unix.ENXIO:
		return wire.NotRegular
	case unix.EACCES, unix.EPERM:
		return wire.Permission
	case unix.EXDEV:
		return wire.Crossing
	case unix.EROFS:
		reason = wire.Permission
	case unix.ENAMETOOLONG, unix.EFBIG:
		reason = wire.TooLarge
	case unix.EAGAIN:
		return wire.Refuse(wire.NoResources, "", "no process can be started; wait, or raise the pids limit")
	case unix.ENOSPC, unix.EDQUOT, unix.ENOMEM, unix.EMFILE, unix.ENFILE:
		reason = wire.NoResources
	}
	return wire.Refuse(reason, "", "%v", errno)
}

// startFailure says why the program or directory at path kept a command from starting.
func startFailure(path string, err error) error {
	if err := refusal(err); errors.Is(err, wire.NoResources) {
		return err
	}
	return wire.Refuse(wire.CannotStart, path, "%v", err)
}
