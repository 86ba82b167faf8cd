//go:build !linux

package main

import "errors"

func run([]string) error {
	return errors.New("it runs inside Linux containers; build it with CGO_ENABLED=0 GOOS=linux")
}
