// Benchpress is a small hosting service, with no Docker client and no shell string of its own. It
// keeps one "bench" for each customer in a container, beside a database server that all share.
//
// Read catalog.yaml for what it may do, issuer.go for the token of each job, and then database.go,
// deploy.go, sweep.go and teardown.go. This file plays a day in its life, on two nodes.
//
// The containers are real. The programs in them, the database's included, are the stand-ins of
// package stage, which also plays the registry, so nothing comes from the internet. It needs Go,
// busybox-static, and a Docker engine on this machine's own network.
package main

import (
	"context"
	"crypto/ed25519"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"path/filepath"
	"sync/atomic"
	"time"

	_ "modernc.org/sqlite"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/enforce/sqlstore"
	"github.com/capdock/capdock/examples/benchpress/stage"
	"github.com/capdock/capdock/primitives"
)

func main() {
	registry, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err = run(ctx, os.Stdout, registry)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, registry net.Listener) (err error) {
	defer registry.Close()
	dir, err := os.MkdirTemp("", "benchpress")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	machine, err := stage.Local(ctx, registry)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, machine.Close(context.WithoutCancel(ctx))) }()
	shim, err := machine.BuildShim(ctx, dir)
	if err != nil {
		return err
	}
	if err := machine.FillNetwork(ctx, "benchpress-0"); err != nil {
		return err
	}

	db, err := sql.Open("sqlite", filepath.Join(dir, "capdock.db"))
	if err != nil {
		return err
	}
	defer db.Close()
	store, err := sqlstore.New(ctx, db)
	if err != nil {
		return err
	}
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	d := &day{out: out, issuer: Issuer{private}, image: machine.Image, workers: map[string]*Worker{}}
	enforcer, err := enforce.New(enforce.Config{Keys: []ed25519.PublicKey{public}, Store: store, Now: d.now})
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "Both nodes are played by the Docker engine at %s. Its first network is full.\n", machine.Host)
	for _, name := range []string{"node-a", "node-b"} {
		node := Node{Name: name, Docker: primitives.Node{Host: machine.Host}, Shim: shim, RootPassword: machine.RootPassword}
		if d.workers[name], err = NewWorker(node, enforcer); err != nil {
			return err
		}
		defer d.workers[name].Close()
		token, err := d.issuer.Database(name, machine.DatabaseImage)
		if err != nil {
			return err
		}
		if err := d.workers[name].StartDatabase(ctx, token, name, machine.DatabaseImage, out); err != nil {
			return err
		}
	}
	return d.play(ctx)
}

// A day stands in for the service's queue and its records.
type day struct {
	out     io.Writer
	issuer  Issuer
	image   string
	workers map[string]*Worker
	skipped atomic.Int64 // time
}

func (d *day) now() time.Time { return time.Now().Add(time.Duration(d.skipped.Load())) }

func (d *day) play(ctx context.Context) error {
	crm := Bench{
		Name: "bench-example-crm", Node: "node-a", Image: d.image,
		Site: "crm.example.com", Database: "_00000000000000c1", Apps: []string{"erpnext", "crm"},
		Owner: Owner{"sales", "sales@example.com", `Q1's "CRM" lab $(id) 测试`, netip.MustParseAddr("10.8.0.2")},
	}
	trial := Bench{
		Name: "bench-example-trial", Node: "node-b", Image: d.image, Site: "trial.example.com", Database: "_00000000000000c2",
		Owner: Owner{"guest", "guest@example.com", "A trial", netip.MustParseAddr("10.8.0.3")},
	}
	for _, b := range []*Bench{&crm, &trial} {
		if err := d.deploy(ctx, b); err != nil {
			return err
		}
	}
	if err := d.redeploy(ctx, &crm); err != nil {
		return err
	}

	fmt.Fprintf(d.out, "\nThe record of %s is lost. Sweep both nodes, now and in 20 minutes.\n", trial.Name)
	for range 2 {
		for _, node := range []string{"node-a", "node-b"} {
			if err := d.sweep(ctx, node, crm); err != nil {
				return err
			}
		}
		d.skipped.Store(int64(20 * time.Minute))
	}
	return d.tearDown(ctx, crm)
}

func (d *day) deploy(ctx context.Context, b *Bench) error {
	fmt.Fprintf(d.out, "\nDeploy %s on %s.\n", b.Name, b.Node)
	token, err := d.issuer.Deploy(*b)
	if err != nil {
		return err
	}
	container, err := d.workers[b.Node].Deploy(ctx, token, *b, NewPasswords(), d.out)
	if err != nil {
		return err
	}
	b.ID = container.ID
	for network, address := range container.Addresses {
		fmt.Fprintf(d.out, "%s is %s, at %s on %s\n", b.Name, container.Health, address, network)
	}
	return nil
}

func (d *day) redeploy(ctx context.Context, b *Bench) error {
	fmt.Fprintf(d.out, "\nWipe %s, to redeploy it onto a fresh volume with new passwords.\n", b.Name)
	token, err := d.issuer.Wipe(*b)
	if err != nil {
		return err
	}
	if err := d.workers[b.Node].Wipe(ctx, token, *b); err != nil {
		return err
	}
	return d.deploy(ctx, b)
}

func (d *day) sweep(ctx context.Context, node string, onRecord ...Bench) error {
	token, err := d.issuer.Sweep(node)
	if err != nil {
		return err
	}
	removed, err := d.workers[node].Sweep(ctx, token, node, onRecord)
	fmt.Fprintf(d.out, "%s %s removed %v\n", d.now().Format("15:04"), node, removed)
	return err
}

func (d *day) tearDown(ctx context.Context, b Bench) error {
	fmt.Fprintf(d.out, "\nTear %s down. The queue delivers the job three times, first to the wrong worker.\n", b.Name)
	token, err := d.issuer.Teardown(b)
	if err != nil {
		return err
	}
	for _, node := range []string{"node-b", "node-a", "node-a"} {
		switch err := d.workers[node].Teardown(ctx, token, b); {
		case err == nil:
			fmt.Fprintf(d.out, "%s: torn down\n", node)
		case errors.Is(err, enforce.ErrDenied) && node != b.Node:
			fmt.Fprintf(d.out, "%s: %v\n", node, err)
		default:
			return err
		}
	}
	return nil
}
