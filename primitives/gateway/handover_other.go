//go:build !linux

package gateway

import "net"

const seesUnread = false

func hasUnread(net.Conn) bool { return false }
