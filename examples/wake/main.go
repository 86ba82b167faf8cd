// Wake keeps a container asleep until it is needed, as a proxy for rarely used apps would. Its tokens last
// two seconds and their key changes half way, and yet one client and one stream of events serve throughout.
package main

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"sync/atomic"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/examples/practice"
	"github.com/capdock/capdock/primitives"
)

func main() {
	if err := practise(context.Background(), os.Stdout, 2*time.Second); err != nil {
		log.Fatal(err)
	}
}

// practise runs the tour on a container of its own.
func practise(ctx context.Context, w io.Writer, ttl time.Duration) (err error) {
	docker, err := practice.Find(ctx)
	if err != nil {
		return err
	}
	image, err := docker.MakeImage(ctx, "capdock-wake")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, docker.RemoveImage(ctx, image)) }()
	name := practice.UniqueName("app")
	id, err := docker.Run(ctx, name, fmt.Sprintf(`{"Image": %q, "Labels": {"naps": "true"}, "HostConfig": {"NetworkMode": "none"}}`, image))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, docker.Remove(ctx, id)) }()
	return tour(ctx, w, primitives.Node{Host: docker.Host()}, name, ttl)
}

func tour(ctx context.Context, w io.Writer, node primitives.Node, container string, ttl time.Duration) error {
	oldPub, oldKey, _ := ed25519.GenerateKey(nil)
	newPub, newKey, _ := ed25519.GenerateKey(nil)
	enforcer, err := enforce.New(enforce.Config{Keys: []ed25519.PublicKey{oldPub}})
	if err != nil {
		return err
	}
	fleet, err := primitives.New(primitives.Config{Enforcer: enforcer, Nodes: map[string]primitives.Node{"node-a": node}})
	if err != nil {
		return err
	}
	defer fleet.Close()

	var key atomic.Pointer[ed25519.PrivateKey]
	key.Store(&oldKey)
	source := func(context.Context) (capability.Token, error) {
		return capability.Mint(*key.Load(), capability.Spec{Subject: "napper", TTL: ttl, Grants: []capability.Grant{grant}})
	}
	client, err := fleet.ClientFrom(ctx, source, "node-a")
	if err != nil {
		return err
	}

	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	asleep := make(chan string)
	since := time.Now()
	go func() { stop(watch(ctx, client, container, since, asleep)) }()

	n := &napper{client: client, container: container}
	for visit, deeply := range []bool{false, true, false, true} {
		switch visit {
		case 1: // trust both keys, and sign with the new one
			err = enforcer.SetKeys([]ed25519.PublicKey{oldPub, newPub})
			key.Store(&newKey)
		case 3: // the old one's tokens have expired
			err = enforcer.SetKeys([]ed25519.PublicKey{newPub})
		}
		if err == nil {
			err = n.use(ctx, deeply, func() { time.Sleep(ttl) }) // so each visit outlasts a token
		}
		if err != nil {
			return err
		}
		select {
		case events := <-asleep:
			fmt.Fprintf(w, "visit %d:%s\n", visit+1, events)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// watch tells what has happened to the container, each time that it falls asleep.
func watch(ctx context.Context, client *primitives.Client, container string, since time.Time, asleep chan<- string) error {
	events := ""
	return client.Events(ctx, func(e primitives.Event) error {
		if e.Container.Name != container {
			return nil
		}
		switch e.Action {
		case primitives.ActionStart, primitives.ActionUnpause:
			events += " " + string(e.Action)
		case primitives.ActionPause, primitives.ActionDie:
			select {
			case asleep <- events + " " + string(e.Action):
				events = ""
			case <-ctx.Done():
			}
		}
		return nil
	}, primitives.Since(since))
}
