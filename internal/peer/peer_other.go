//go:build !linux

package peer

import "net"

func credentials(*net.UnixConn) string { return "" }
