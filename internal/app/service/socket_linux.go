package service

import "syscall"

// restrictSocket sets the mode that the socket's file will be made with, so that it is never looser.
func restrictSocket(_, _ string, socket syscall.RawConn) (err error) {
	if failed := socket.Control(func(fd uintptr) { err = syscall.Fchmod(int(fd), socketMode) }); failed != nil {
		return failed
	}
	return err
}
