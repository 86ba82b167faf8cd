//go:build !unix

package testdb

import "syscall"

func serverAccount(string) (*syscall.SysProcAttr, error) { return nil, errNoPostgres }
