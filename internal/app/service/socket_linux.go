package service

import (
	"syscall"

	"github.com/capdock/capdock/internal/app/config"
)

// restrictSocket sets the mode that the socket's file will be made with, so that it is never looser.
func restrictSocket(_, _ string, socket syscall.RawConn) (err error) {
	if failed := socket.Control(func(fd uintptr) { err = syscall.Fchmod(int(fd), uint32(config.PrivateMode)) }); failed != nil {
		return failed
	}
	return err
}
