package peer

import (
	"net"
	"syscall"
)

func credentials(conn *net.UnixConn) (named string) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return ""
	}
	// This fails only for a connection that is closed, which makes no call.
	_ = raw.Control(func(fd uintptr) {
		if other, err := syscall.GetsockoptUcred(int(fd), syscall.SOL_SOCKET, syscall.SO_PEERCRED); err == nil {
			named = process(int(other.Uid), int(other.Pid))
		}
	})
	return named
}
