package primitives

import (
	"context"
	"io"

	"github.com/capdock/capdock/capability"
)

// UncheckedClient skips Fleet.Client, so that a test can show that each method checks for itself.
func UncheckedClient(f *Fleet, token capability.Token, node string) *Client {
	return &Client{fleet: f, token: token, node: node, engine: f.engines[node]}
}

// Careless has the methods that a careless change might add to Client.
type Careless struct{ Client *Client }

// Kill passes no gate.
func (c Careless) Kill(ctx context.Context, container string) error {
	found, err := c.Client.engine.Inspect(ctx, container)
	if err == nil {
		_, err = c.Client.engine.Stop(ctx, found, nil)
	}
	return err
}

// KillIfGenuine checks the token, and not its scope.
func (c Careless) KillIfGenuine(ctx context.Context, container string) error {
	if err := c.Client.fleet.enforcer.Admit(ctx, c.Client.token, c.Client.node); err != nil {
		return err
	}
	return c.Kill(ctx, container)
}

// NewCapture returns the writer of a capture's standard output, and its reader.
func NewCapture(limit int) (io.Writer, func() Output) {
	c := newCapture(limit)
	return &c.stdout, c.output
}
