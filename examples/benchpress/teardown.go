package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/primitives"
)

// stopGrace is how long a bench has to finish its requests.
const stopGrace = 10 * time.Second

// ErrUndecided means that a step may have happened, and is not safe to repeat. A person must look;
// [primitives.Client.Operations] lists such steps.
var ErrUndecided = errors.New("the teardown needs a person")

// Teardown removes a bench, its data, its route and its place on the VPN. Once it returns nil, the service may
// forget the bench. After a crash or an error, run it again.
//
// It keeps no state. With an operation ID, a step that is done is answered from its record,
// and one that was cut short is finished where that is safe.
func (w *Worker) Teardown(ctx context.Context, token capability.Token, b Bench) error {
	client, err := w.fleet.Client(ctx, token, b.Node)
	if err != nil {
		return err
	}
	step := func(name string) primitives.Option { return primitives.OperationID(name + "-" + b.ID) }

	if _, err := client.Stop(ctx, b.ID, primitives.Grace(stopGrace), step("stop")); err != nil {
		return err
	}
	// The data goes only once the container is known to be gone.
	if _, err := client.Remove(ctx, b.ID, primitives.Force(), primitives.Volumes(), step("remove")); err != nil {
		return err
	}
	if _, err := client.Exec(ctx, databaseServer, "db.drop", primitives.Args{"db": b.Database}, step("drop")); err != nil {
		return err
	}
	// This needs no record: nothing else ever has the file's name, and a missing file is no error.
	if _, err := client.DeleteFile(ctx, gateway, "routes", b.routeFile()); err != nil {
		return err
	}
	released, err := client.Exec(ctx, gateway, "vpn.release", primitives.Args{"address": b.Owner.Address}, step("release"))
	if err != nil && !released.RetrySafe {
		return fmt.Errorf("%w: %w", ErrUndecided, err)
	}
	return err
}
