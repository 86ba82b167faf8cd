package primitives

import "github.com/capdock/capdock/internal/docker/engine"

// ErrEngineRefused matches, with [errors.Is], any error status that the daemon answered with. The error's
// text has the daemon's reason. Test for the more exact errors, such as [ErrNotFound], first.
var ErrEngineRefused = engine.ErrRefused

// Validate returns the error that [New] would give for the node's address. It connects to nothing.
func (n Node) Validate() error {
	_, err := engine.New(engine.Endpoint(n))
	return err
}
