package server

import (
	"github.com/capdock/capdock/internal/shim/files"
	"github.com/capdock/capdock/internal/shim/wire"
)

func (s *server) rearrange(c *call, request []byte) (wire.Message, error) {
	r := new(wire.Rearrangement)
	if err := wire.Decode(request, r); err != nil {
		return nil, err
	}
	if err := c.awaitGo(); err != nil {
		return nil, err
	}
	result, err := files.Rearrange(c.ctx, s.FS, r)
	return &result, err
}
