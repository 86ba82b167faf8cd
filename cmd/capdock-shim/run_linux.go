package main

import (
	"errors"

	"github.com/capdock/capdock/internal/shim/linux"
)

func run(args []string) error {
	switch {
	case len(args) == 0:
		return linux.Serve()
	case len(args) == 1 && args[0] == linux.ReaperArg:
		return linux.Reap()
	}
	return errors.New("it takes no arguments; the capdock library starts it inside a container")
}
