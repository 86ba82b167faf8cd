package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/capdock/capdock/examples/practice"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

// setUp starts a container to practise on: on Docker, from a tiny image that it builds, or else in memory.
func setUp(ctx context.Context, w io.Writer) (node primitives.Node, container string, cleanUp func(), err error) {
	docker, err := practice.Find(ctx)
	if err != nil {
		fmt.Fprintf(w, "Running on the in-memory engine, since Docker is not reachable:\n  %v\n\n", err)
		return setUpInMemory()
	}
	image, err := docker.MakeImage(ctx, "capdock-quickstart")
	if err != nil {
		return node, "", nil, err
	}
	lasting := context.WithoutCancel(ctx)
	container = practice.UniqueName("bench")
	id, err := docker.Run(ctx, container, fmt.Sprintf(`{"Image": %q, "Labels": {"managed": "true"}, "HostConfig": {"NetworkMode": "none"}}`, image))
	if err != nil {
		return node, "", nil, errors.Join(err, docker.RemoveImage(lasting, image))
	}
	fmt.Fprintf(w, "Started %s on the Docker engine at %s.\n\n", container, docker.Host())
	return primitives.Node{Host: docker.Host()}, container, func() {
		if err := errors.Join(docker.Remove(lasting, id), docker.RemoveImage(lasting, image)); err != nil {
			fmt.Fprintf(w, "Could not remove %s and its image: %v\n", container, err)
		}
	}, nil
}

// setUpInMemory uses the engine that package primitivestest gives to tests.
func setUpInMemory() (node primitives.Node, container string, cleanUp func(), err error) {
	bench := primitivestest.Container{Name: "bench-7", Labels: map[string]string{"managed": "true"}}
	engine, err := primitivestest.OpenEngine(primitivestest.EngineConfig{Containers: []primitivestest.Container{bench}, NoShim: true})
	if err != nil {
		return node, "", nil, err
	}
	engine.Handle([]string{"/probe", "echo"}, func(_ context.Context, p primitivestest.Process) int {
		fmt.Fprintln(p.Stdout, strings.Join(p.Argv[2:], " "))
		return 0
	})
	return primitives.Node{Dial: engine.Dial}, bench.Name, engine.Close, nil
}
