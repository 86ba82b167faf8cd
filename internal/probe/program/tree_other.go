//go:build !linux

package program

import (
	"context"
	"errors"
)

func (Process) tree(context.Context, string) error { return errors.New("tree needs Linux") }
