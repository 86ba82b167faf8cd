package main

import (
	"context"
	"sync"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/primitives"
)

// grant is all that a napper needs. It reaches only containers that have opted in with the label.
var grant = capability.Grant{
	Nodes:      []string{"node-a"},
	Containers: []string{"app-*"},
	Labels:     map[string]string{"naps": "true"},
	Verbs:      []capability.Verb{capability.Inspect, capability.Events, capability.Start, capability.Stop, capability.Pause},
}

// A napper keeps a container asleep, except while somebody uses it.
type napper struct {
	client    *primitives.Client
	container string

	mu    sync.Mutex
	users int
}

// use wakes the container, calls work, and has the last user put it back to sleep: paused, which wakes at
// once, or if deeply is set stopped, which frees its memory.
func (n *napper) use(ctx context.Context, deeply bool, work func()) error {
	if err := n.wake(ctx); err != nil {
		return err
	}
	work()
	return n.sleep(ctx, deeply)
}

func (n *napper) wake(ctx context.Context) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	found, err := n.client.Inspect(ctx, n.container)
	switch {
	case err != nil:
		return err
	case found.State == primitives.Paused:
		_, err = n.client.Unpause(ctx, found.ID)
	case found.State != primitives.Running:
		_, err = n.client.Start(ctx, found.ID)
	}
	if err == nil {
		n.users++
	}
	return err
}

func (n *napper) sleep(ctx context.Context, deeply bool) (err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch n.users--; {
	case n.users > 0:
	case deeply:
		_, err = n.client.Stop(ctx, n.container)
	default:
		_, err = n.client.Pause(ctx, n.container)
	}
	return err
}
