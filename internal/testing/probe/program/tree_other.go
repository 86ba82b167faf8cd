//go:build !linux

package program

import (
	"context"
	"errors"
)

func (Process) tree(context.Context, string) error { return errors.New("tree needs Linux") }

func (Process) mischief(_ context.Context, name string, _ []string) error {
	return errors.New("no subcommand " + name + " on this system")
}
