package shim

import (
	"context"
	"errors"

	"github.com/capdock/capdock/internal/shim/wire"
)

// Drop kills what a command of this session has kept running. A nil error means that none of it is left.
func (s *Session) Drop(ctx context.Context, kept wire.Stayer) error {
	c, err := s.begin(ctx, placeWait, wire.Drop, &kept)
	if err != nil {
		return err
	}
	defer c.close()
	defer background(func(waiting context.Context) {
		// The shim may wait for the reaper, for its death and for the tree's, one after another.
		if sleep(waiting, 2*answerWait) {
			c.abort(errors.New("the shim did not confirm their end"))
		}
	})()
	return c.expect(wire.Done, nil)
}
