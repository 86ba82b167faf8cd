package primitives

import (
	"context"
	"io"
	"reflect"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/docker/engine"
	"github.com/capdock/capdock/internal/inner"
)

// UncheckedClient skips Fleet.Client, so that a test can show that each method checks for itself.
func UncheckedClient(f *Fleet, token capability.Token, node string) *Client {
	return &Client{fleet: f, token: token, node: node, gate: f.gates[node]}
}

// Careless has the methods that a careless change might add to Client.
type Careless struct{ Client *Client }

// engine breaks into the gate, since nothing else gives an engine without a permit.
func (c Careless) engine() *engine.Engine {
	return (*engine.Engine)(reflect.ValueOf(c.Client.gate).Elem().FieldByName("engine").UnsafePointer())
}

// Kill passes no gate.
func (c Careless) Kill(ctx context.Context, container string) error {
	found, err := c.engine().Inspect(ctx, container)
	if err == nil {
		_, err = c.engine().Stop(ctx, found, nil)
	}
	return err
}

// KillIfGenuine checks the token, and not its scope.
func (c Careless) KillIfGenuine(ctx context.Context, container string) error {
	if err := inner.Of(c.Client.fleet.enforcer).Admit(ctx, c.Client.token, c.Client.node); err != nil {
		return err
	}
	return c.Kill(ctx, container)
}

// NewCapture returns the writer of a capture's standard output, and its reader.
func NewCapture(limit int) (io.Writer, func() Output) {
	c := newCapture(limit)
	return &c.stdout, c.output
}
