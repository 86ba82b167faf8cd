// Quickstart mints a token, uses it, and shows what it cannot do.
package main

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/catalog"
)

// The operator declares what may run. Callers pick from it, and never send a command line.
const declared = `
commands:
  site.migrate:
    argv: [/probe, echo, migrated, "{site}"]
    effect: write
    params: {site: {type: name}}
`

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, w io.Writer) error {
	node, bench, cleanUp, err := setUp(ctx, w)
	if err != nil {
		return err
	}
	defer cleanUp()

	// An issuer mints a token: these verbs, on these containers, on this node, for ten minutes.
	issuerPub, issuerKey, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	token, err := capability.Mint(issuerKey, capability.Spec{
		Subject: "quickstart",
		TTL:     10 * time.Minute,
		Grants: []capability.Grant{{
			Nodes:      []string{"node-a"},
			Containers: []string{"bench-*"},
			Labels:     map[string]string{"managed": "true"},
			Verbs:      []capability.Verb{capability.Stop, capability.Remove, capability.Exec},
			Commands:   []string{"site.migrate"},
			Values:     map[string][]string{"site": {"crm.example.com"}},
		}},
	})
	if err != nil {
		return err
	}
	// Whoever has it can narrow it, offline.
	cautious, err := token.Attenuate(capability.Spec{Caveats: []string{`now - container.created > duration("15m")`}})
	if err != nil {
		return err
	}

	// The service that holds the socket trusts the issuer's public key.
	enforcer, err := enforce.New(enforce.Config{Keys: []ed25519.PublicKey{issuerPub}})
	if err != nil {
		return err
	}
	commands, err := catalog.Parse([]byte(declared))
	if err != nil {
		return err
	}
	fleet, err := primitives.New(primitives.Config{
		Enforcer: enforcer,
		Nodes:    map[string]primitives.Node{"node-a": node},
		Catalog:  commands,
	})
	if err != nil {
		return err
	}
	defer fleet.Close()

	client, err := fleet.Client(ctx, token, "node-a")
	if err != nil {
		return err
	}
	cautiousClient, err := fleet.Client(ctx, cautious, "node-a")
	if err != nil {
		return err
	}

	out, err := client.Exec(ctx, bench, "site.migrate", primitives.Args{"site": "crm.example.com"})
	if err != nil {
		return err
	}
	fmt.Fprintf(w, "exec:   %s, exit code %d, %s\n", out.Outcome, out.ExitCode, out.Stdout)

	for _, attempt := range []struct {
		what string
		err  error
	}{
		{"another node", errorOf(fleet.Client(ctx, token, "node-b"))},
		{"another container", errorOf(client.Stop(ctx, "mariadb"))},
		{"another verb", errorOf(client.Restart(ctx, bench))},
		{"a failed caveat", errorOf(cautiousClient.Stop(ctx, bench))},
		{"a smuggled argument", errorOf(client.Exec(ctx, bench, "site.migrate", primitives.Args{"site": "x; rm -rf /"}))},
		{"an unsigned value", errorOf(client.Exec(ctx, bench, "site.migrate", primitives.Args{"site": "hr.example.com"}))},
	} {
		if !errors.Is(attempt.err, enforce.ErrDenied) {
			return errors.Join(fmt.Errorf("%s was not denied", attempt.what), attempt.err)
		}
		fmt.Fprintf(w, "%s\n  %v\n", attempt.what, attempt.err)
	}

	stopped, err := client.Stop(ctx, bench)
	if err != nil {
		return err
	}
	fmt.Fprintf(w, "\nstop:   %s, now %s\n", stopped.Outcome, stopped.Container.State)
	for range 2 {
		removed, err := client.Remove(ctx, bench)
		if err != nil {
			return err
		}
		fmt.Fprintf(w, "remove: %s, now %s\n", removed.Outcome, removed.Container.State)
	}
	return nil
}

func errorOf[T any](_ T, err error) error { return err }
