package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/primitives"
)

// StartDatabase gives the node its database server, and pulls the image if the node lacks it. It is safe
// to run at each start of a worker. From then on the engine restarts the server, also after a reboot.
func (w *Worker) StartDatabase(ctx context.Context, token capability.Token, node, image string, log io.Writer) error {
	client, err := w.fleet.Client(ctx, token, node)
	if err != nil {
		return err
	}
	_, err = client.Create(ctx, databaseServer, "database", primitives.Args{"image": image}, primitives.OnPull(func(p primitives.PullProgress) {
		if p.Done {
			fmt.Fprintf(log, "%s: pulled %s\n", node, p.Image)
		}
	}))
	// If the name is taken by a container without the server's label, the token does not allow starting it.
	if err != nil && !errors.Is(err, primitives.ErrNameTaken) {
		return err
	}
	started, err := client.Start(ctx, databaseServer, primitives.WaitHealthy())
	if err == nil {
		fmt.Fprintf(log, "%s: %s is %s\n", node, databaseServer, started.Container.Health)
	}
	return err
}
