package main

import (
	"context"
	"crypto/rand"
	_ "embed"
	"fmt"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/catalog"
)

//go:embed catalog.yaml
var declared []byte

// A Worker runs the jobs of one node. It has that node's daemon and no signing key, so it does only
// what a job's token says. A job for another node is denied, and cannot pass for done.
type Worker struct{ fleet *primitives.Fleet }

// A Node is what a worker knows of its machine.
type Node struct {
	Name         string
	Docker       primitives.Node
	Shim         string // the path of capdock-shim
	RootPassword string // of the database server
}

// NewWorker returns a worker. Its enforcer needs a store, in which teardowns keep their progress.
func NewWorker(node Node, enforcer *enforce.Enforcer) (*Worker, error) {
	entries, err := catalog.Parse(declared)
	if err != nil {
		return nil, err
	}
	fleet, err := primitives.New(primitives.Config{
		Enforcer: enforcer,
		Nodes:    map[string]primitives.Node{node.Name: node.Docker},
		Catalog:  entries,
		Shim:     node.Shim,
		Secrets:  node.resolve,
	})
	if err != nil {
		return nil, err
	}
	return &Worker{fleet}, nil
}

// Close ends the jobs in progress.
func (w *Worker) Close() error { return w.fleet.Close() }

// Passwords are a bench's secrets.
type Passwords struct{ Admin, Database, Account, VPN string }

// NewPasswords makes them up.
func NewPasswords() Passwords { return Passwords{rand.Text(), rand.Text(), rand.Text(), rand.Text()} }

// secret hands one of them to a command. It is seconds old and in no vault yet, and gets into no token or record.
func secret(name, password string) primitives.Option {
	return primitives.Secret(name, []byte(password))
}

// resolve answers the catalog's one reference.
func (n Node) resolve(_ context.Context, ref string) ([]byte, error) {
	if ref != "database/root" {
		return nil, fmt.Errorf("this node has no secret %s", ref)
	}
	return []byte(n.RootPassword), nil
}
