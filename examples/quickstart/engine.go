package main

import (
	"context"
	"fmt"
	"io"

	"github.com/capdock/capdock/internal/realengine"
	"github.com/capdock/capdock/primitives"
)

// setUp starts a container to practise on, from a tiny image that it builds.
func setUp(ctx context.Context, w io.Writer) (node primitives.Node, container string, cleanUp func(), err error) {
	docker, err := realengine.Find(ctx)
	if err != nil {
		return node, "", nil, err
	}
	made, err := docker.Run(ctx, realengine.UniqueName("bench"), `{"Labels": {"managed": "true"}}`)
	if err != nil {
		return node, "", nil, err
	}
	fmt.Fprintf(w, "Started %s on the Docker engine at %s.\n\n", made.Name, docker.Host())
	return primitives.Node{Host: docker.Host()}, made.Name, func() {
		if err := docker.Remove(context.WithoutCancel(ctx), made.ID); err != nil {
			fmt.Fprintf(w, "Could not remove %s: %v\n", made.Name, err)
		}
	}, nil
}
