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
		Secrets:  node.secret,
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

type passwordsKey struct{}

// in hands the passwords to the calls that are made with the context. They are seconds old, and in
// no vault yet.
func (p Passwords) in(ctx context.Context) context.Context {
	return context.WithValue(ctx, passwordsKey{}, p)
}

// secret answers the catalog's references.
func (n Node) secret(ctx context.Context, ref string) ([]byte, error) {
	fresh, _ := ctx.Value(passwordsKey{}).(Passwords)
	secret := map[string]string{
		"database/root": n.RootPassword,
		"fresh/admin":   fresh.Admin, "fresh/database": fresh.Database, "fresh/account": fresh.Account,
	}[ref]
	if secret == "" {
		return nil, fmt.Errorf("this job has no secret %s", ref)
	}
	return []byte(secret), nil
}
