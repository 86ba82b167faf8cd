//go:build !linux

package realtest

import "os/exec"

func onNetworkOf(string, func() error) error { return errNotLinux }

func endWithTests(*exec.Cmd) {}

func raiseLoopback() error { return errNotLinux }
