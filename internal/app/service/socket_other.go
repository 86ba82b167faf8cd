//go:build !linux

package service

import "syscall"

// restrictSocket does nothing: only Linux lets a socket have a mode before it has a file.
func restrictSocket(_, _ string, _ syscall.RawConn) error { return nil }
