package gateway

import (
	"fmt"
	"net"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

const seesUnread = true

// hasUnread reports whether the other end is known to have left something unread.
func hasUnread(conn net.Conn) bool {
	if local, ok := conn.(*net.UnixConn); ok {
		return queued(local) > 0
	}
	// TCP's send queue empties when the other system has the data, and not its reader. On loopback the reader's own
	// queue can be seen.
	ours, isTCP := conn.LocalAddr().(*net.TCPAddr)
	theirs, ok := conn.RemoteAddr().(*net.TCPAddr)
	if !isTCP || !ok || !theirs.IP.IsLoopback() {
		return false
	}
	table := "/proc/self/net/tcp"
	if theirs.IP.To4() == nil {
		table += "6"
	}
	sockets, _ := os.ReadFile(table) // without it, nothing is known
	from, to := fmt.Sprintf(":%04X", theirs.Port), fmt.Sprintf(":%04X", ours.Port)
	for line := range strings.Lines(string(sockets)) {
		if !strings.Contains(line, from) {
			continue
		}
		// The columns are a number, two addresses, a state, and the queues as "send:receive".
		if f := strings.Fields(line); len(f) > 4 && strings.HasSuffix(f[1], from) && strings.HasSuffix(f[2], to) {
			return !strings.HasSuffix(f[4], ":00000000")
		}
	}
	return false
}

// queued returns the size of a unix socket's send queue, which holds what it wrote until that is read.
func queued(conn *net.UnixConn) (size int) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { size, _ = unix.IoctlGetInt(int(fd), unix.SIOCOUTQ) }) // a closed one holds nothing
	}
	return size
}
