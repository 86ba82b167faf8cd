package auditfile

import (
	"errors"
	"math"
	"os"
	"syscall"
	"unsafe"
)

const (
	lockFailImmediately = 1
	lockExclusive       = 2

	errLockViolation = syscall.Errno(33)
)

// lockedByte lies far past the end of any file, because a lock on Windows also keeps readers out.
func lockedByte() *syscall.Overlapped { return &syscall.Overlapped{OffsetHigh: math.MaxInt32} }

func kernel32(name string) *syscall.LazyProc { return syscall.NewLazyDLL("kernel32.dll").NewProc(name) }

func tryLock(file *os.File) (locked bool, err error) {
	ok, _, err := kernel32("LockFileEx").Call(file.Fd(), lockExclusive|lockFailImmediately, 0, 1, 0, uintptr(unsafe.Pointer(lockedByte())))
	if ok != 0 || errors.Is(err, errLockViolation) {
		return ok != 0, nil
	}
	return false, os.NewSyscallError("LockFileEx", err)
}

// unlock can ignore a failure, since the file is about to be closed.
func unlock(file *os.File) {
	_, _, _ = kernel32("UnlockFileEx").Call(file.Fd(), 0, 1, 0, uintptr(unsafe.Pointer(lockedByte())))
}

// syncFolder does nothing, since Windows cannot flush a folder that is open for reading.
func syncFolder(string) error { return nil }
