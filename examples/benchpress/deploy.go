package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strconv"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/primitives"
)

// networks is how many bridges a node spreads its benches over.
const networks = 16

// networkNumbers lists them for a token to sign, since benches share each one.
func networkNumbers() (numbers []string) {
	for n := range networks {
		numbers = append(numbers, strconv.Itoa(n))
	}
	return numbers
}

// Deploy makes a bench and its database, and writes the site's installation to log as it goes. If
// it fails, what it made is left for a teardown or the sweep, and the container is returned as well.
func (w *Worker) Deploy(ctx context.Context, token capability.Token, b Bench, passwords Passwords, log io.Writer) (primitives.Container, error) {
	client, err := w.fleet.Client(ctx, token, b.Node)
	if err != nil {
		return primitives.Container{}, err
	}
	container, err := place(ctx, client, b, log)
	if err != nil {
		return container, err
	}
	b.ID = container.ID
	d := deployment{client, b, passwords, log}
	for _, step := range []func(context.Context) error{d.site, d.account, d.vpn, d.ide, d.web, d.route} {
		if err := step(ctx); err != nil {
			return container, err
		}
	}
	return container, nil
}

// Wipe removes a deployed bench and its volume, so that the next [Worker.Deploy] begins on a fresh one.
func (w *Worker) Wipe(ctx context.Context, token capability.Token, b Bench) error {
	client, err := w.fleet.Client(ctx, token, b.Node)
	if err != nil {
		return err
	}
	// The name finds the volume even if the container is gone. With the operation ID, a job that is
	// delivered twice does not remove the new bench.
	_, err = client.Remove(ctx, b.Name, primitives.Force(), primitives.Volumes(), primitives.OperationID("wipe-"+b.ID))
	return err
}

// place starts the bench on the first network that has room for it.
func place(ctx context.Context, client *primitives.Client, b Bench, log io.Writer) (primitives.Container, error) {
	var refusal error
	for network := range networks {
		made, err := client.Create(ctx, b.Name, "bench", primitives.Args{"bench": b.Name, "node": b.Node, "image": b.Image, "network": network})
		if err != nil {
			return primitives.Container{}, err
		}
		started, err := client.Start(ctx, made.Container.ID, primitives.WaitAddress(), primitives.WaitHealthy())
		if err == nil {
			return started.Container, nil
		}
		// Another network helps only if the daemon refused to start it.
		if started.Outcome != primitives.Failed || started.Container.State != primitives.Created {
			return made.Container, err
		}
		fmt.Fprintf(log, "network %d: %v\n", network, err)
		refusal = err
		// Its volume stays, for the next container of this name.
		if _, err := client.Remove(ctx, made.Container.ID); err != nil {
			return made.Container, err
		}
	}
	return primitives.Container{}, fmt.Errorf("%s starts on none of the %d networks: %w", b.Name, networks, refusal)
}

// A deployment sets up a bench that is running.
type deployment struct {
	client *primitives.Client
	Bench
	passwords Passwords
	log       io.Writer
}

func (d deployment) site(ctx context.Context) error {
	if _, err := d.client.Exec(ctx, databaseServer, "db.create-user", primitives.Args{"db": d.Database}, secret("PASSWORD", d.passwords.Database)); err != nil {
		return err
	}
	config, err := json.Marshal(map[string]string{"db_host": databaseServer, "db_name": d.Database})
	if err != nil {
		return err
	}
	if err := d.write(ctx, "sites", "common_site_config.json", string(config)); err != nil {
		return err
	}
	// The volume may have outlived an earlier container.
	exists, err := d.client.Exec(ctx, d.ID, "site.exists", primitives.Args{"site": d.Site})
	if err != nil || exists.ExitCode == 0 {
		return err
	}
	return d.run(ctx, "site.setup", primitives.Args{"site": d.Site, "apps": d.Apps},
		secret("ADMIN_PASSWORD", d.passwords.Admin), secret("DB_PASSWORD", d.passwords.Database))
}

func (d deployment) account(ctx context.Context) error {
	o := d.Owner
	if err := d.run(ctx, "user.provision", primitives.Args{"account": o.Account, "email": o.Email, "title": o.Title, "address": o.Address}); err != nil {
		return err
	}
	return d.run(ctx, "user.set-password", d.asOwner(), secret("PASSWORD", d.passwords.Account))
}

func (d deployment) vpn(ctx context.Context) error {
	config := fmt.Sprintf("[Interface]\nAddress = %s\nPrivateKey = %s\n", d.Owner.Address, d.passwords.VPN)
	if err := d.write(ctx, "wireguard", "wg0.conf", config); err != nil {
		return err
	}
	if _, err := d.client.Exec(ctx, d.ID, "vpn.down", nil); err != nil {
		return err
	}
	return d.run(ctx, "vpn.up", nil)
}

func (d deployment) ide(ctx context.Context) error {
	config := "password: " + d.passwords.Account + "\n"
	if err := d.write(ctx, "home", ".config/code-server/config.yaml", config, primitives.RootArgs(d.asOwner())); err != nil {
		return err
	}
	return d.run(ctx, "ide.own-config", d.asOwner())
}

func (d deployment) web(ctx context.Context) error { return d.run(ctx, "web.start", d.asOwner()) }

func (d deployment) route(ctx context.Context) error {
	route, err := json.Marshal(map[string]string{"host": d.Site, "upstream": d.Name})
	if err == nil {
		_, err = d.client.WriteFile(ctx, gateway, "routes", d.routeFile(), route)
	}
	return err
}

func (d deployment) asOwner() primitives.Args { return primitives.Args{"account": d.Owner.Account} }

func (d deployment) run(ctx context.Context, command string, args primitives.Args, secrets ...primitives.Option) error {
	_, err := d.client.Exec(ctx, d.ID, command, args, append(secrets, primitives.Stdout(d.log), primitives.Stderr(d.log))...)
	if err != nil {
		return fmt.Errorf("%s: %w", command, err)
	}
	return nil
}

func (d deployment) write(ctx context.Context, root, name, text string, opts ...primitives.Option) error {
	_, err := d.client.WriteFile(ctx, d.ID, root, name, []byte(text), opts...)
	return err
}
