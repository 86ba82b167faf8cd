package primitives_test

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/catalog"
	"github.com/capdock/capdock/primitives/primitivestest"
)

func Example() {
	ctx := context.Background()
	daemon := must(primitivestest.OpenEngine(primitivestest.EngineConfig{ // a Docker engine in memory
		Containers: []primitivestest.Container{{Name: "bench-7"}, {Name: "mariadb"}},
	}))
	defer daemon.Close()

	issuerPub, issuerKey, _ := ed25519.GenerateKey(nil)
	token := must(capability.Mint(issuerKey, capability.Spec{
		Subject: "reaper",
		TTL:     10 * time.Minute,
		Grants: []capability.Grant{{
			Nodes:      []string{"node-a"},
			Containers: []string{"bench-*"},
			Verbs:      []capability.Verb{capability.Stop},
		}},
	}))

	fleet := must(primitives.New(primitives.Config{
		Enforcer: must(enforce.New(enforce.Config{Keys: []ed25519.PublicKey{issuerPub}})),
		Nodes:    map[string]primitives.Node{"node-a": {Dial: daemon.Dial}}, // or Host: "unix:///var/run/docker.sock"
	}))
	defer fleet.Close()
	client := must(fleet.Client(ctx, token, "node-a"))

	for _, name := range []string{"bench-7", "bench-7", "mariadb"} {
		res, err := client.Stop(ctx, name)
		fmt.Println(name, res.Outcome, errors.Is(err, enforce.ErrDenied))
	}
	// Output:
	// bench-7 done false
	// bench-7 unchanged false
	// mariadb failed true
}

func ExampleClient_Exec() {
	ctx := context.Background()
	client, done := exampleClient() // its token signs the site crm.example.com
	defer done()

	out, err := client.Exec(ctx, "bench-7", "site.migrate", primitives.Args{"site": "crm.example.com"})
	fmt.Println(out.Outcome, out.ExitCode, out.Lines(), err)

	_, err = client.Exec(ctx, "bench-7", "site.migrate", primitives.Args{"site": "hr.example.com"})
	if denial, ok := errors.AsType[*enforce.Denial](err); ok {
		fmt.Println("denied:", denial.Code)
	}
	// Output:
	// done 0 [migrated] <nil>
	// denied: argument
}

func ExampleClient_List() {
	client, done := exampleClient() // its token covers bench-*, and not mariadb
	defer done()

	for _, c := range must(client.List(context.Background())) {
		fmt.Println(c.Name, c.State)
	}
	// Output: bench-7 running
}

func ExampleClient_Offers() {
	client, done := exampleClient()
	defer done()

	for _, offer := range must(client.Offers(context.Background())) {
		fmt.Printf("%s %q: %s\n", offer.Verb, offer.Name, offer.Effect)
	}
	// Unordered output:
	// list "": read
	// exec "site.migrate": write
}

func exampleClient() (client *primitives.Client, done func()) {
	daemon := must(primitivestest.OpenEngine(primitivestest.EngineConfig{
		Containers: []primitivestest.Container{{Name: "bench-7"}, {Name: "mariadb"}},
	}))
	daemon.Handle([]string{"bench"}, primitivestest.Reply("migrated\n", "", 0))
	issuerPub, issuerKey, _ := ed25519.GenerateKey(nil)
	token := must(capability.Mint(issuerKey, capability.Spec{TTL: time.Minute, Grants: []capability.Grant{{
		Nodes: []string{"node-a"}, Containers: []string{"bench-*"}, Verbs: []capability.Verb{capability.List, capability.Exec},
		Commands: []string{"site.migrate"}, Values: map[string][]string{"site": {"crm.example.com"}},
	}}}))
	fleet := must(primitives.New(primitives.Config{
		Enforcer: must(enforce.New(enforce.Config{Keys: []ed25519.PublicKey{issuerPub}})),
		Nodes:    map[string]primitives.Node{"node-a": {Dial: daemon.Dial}},
		Catalog: must(catalog.Parse([]byte(`
commands:
  site.migrate: {argv: [bench, --site, "{site}", migrate], effect: write, params: {site: {type: name}}}`))),
	}))
	return must(fleet.Client(context.Background(), token, "node-a")), func() { fleet.Close(); daemon.Close() }
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
