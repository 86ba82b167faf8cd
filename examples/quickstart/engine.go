package main

import (
	"context"
	"fmt"
	"io"

	fakeengine "github.com/capdock/capdock/internal/fake/engine"
	"github.com/capdock/capdock/internal/testing/memprobe"
	"github.com/capdock/capdock/internal/testing/realengine"
	"github.com/capdock/capdock/primitives"
)

// setUp starts a container to practise on: on Docker, from a tiny image that it builds, or else in memory.
func setUp(ctx context.Context, w io.Writer) (node primitives.Node, container string, cleanUp func(), err error) {
	docker, err := realengine.Find(ctx)
	if err != nil {
		fmt.Fprintf(w, "Running on the in-memory engine, since Docker is not reachable:\n  %v\n\n", err)
		return setUpInMemory()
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

// setUpInMemory uses the engine that package primitivestest gives to tests.
func setUpInMemory() (node primitives.Node, container string, cleanUp func(), err error) {
	engine := fakeengine.New(fakeengine.Config{})
	memprobe.Install(engine)
	bench := fakeengine.Container{Name: "bench-7", Image: memprobe.Image, Labels: map[string]string{"managed": "true"}}
	_, err = engine.Add(bench)
	return primitives.Node{Dial: engine.Dial}, bench.Name, engine.Close, err
}
