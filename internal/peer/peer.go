// Package peer names the other end of a call for audit records, from what the system says of it.
package peer

import (
	"fmt"
	"net"
	"os"
)

// Self names this process.
func Self() string { return process(os.Getuid(), os.Getpid()) }

// Parent names the process that started this one, and the user that it started it as.
func Parent() string { return process(os.Getuid(), os.Getppid()) }

// Of returns the remote address of a connection, or for a unix socket the process that connected. It is
// empty where the system does not say.
func Of(conn net.Conn) string {
	if secured, ok := conn.(interface{ NetConn() net.Conn }); ok {
		conn = secured.NetConn()
	}
	if local, ok := conn.(*net.UnixConn); ok {
		return credentials(local)
	}
	return conn.RemoteAddr().String()
}

func process(uid, pid int) string { return fmt.Sprintf("uid=%d,pid=%d", uid, pid) }
