package server

import "github.com/capdock/capdock/internal/shim/wire"

func (s *server) drop(c *call, request []byte) error {
	var kept wire.Stayer
	if err := wire.Decode(request, &kept); err != nil {
		return err
	}
	if s.Drop == nil {
		return wire.Invalid
	}
	if err := c.awaitGo(); err != nil {
		return err
	}
	return s.Drop(kept.ID)
}
