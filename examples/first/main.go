// First stops the container that its argument names, and is refused when it tries to remove it.
package main

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/primitives"
)

func main() {
	// An issuer signs what a job may do.
	issuerPub, issuerKey, _ := ed25519.GenerateKey(nil)
	token := must(capability.Mint(issuerKey, capability.Spec{TTL: 10 * time.Minute, Grants: []capability.Grant{{
		Nodes: []string{"node-a"}, Containers: []string{"demo-*"}, Verbs: []capability.Verb{capability.Stop},
	}}}))

	// The service that holds the socket trusts the issuer's public key.
	fleet := must(primitives.New(primitives.Config{
		Enforcer: must(enforce.New(enforce.Config{Keys: []ed25519.PublicKey{issuerPub}})),
		Nodes:    map[string]primitives.Node{"node-a": {Host: "unix:///var/run/docker.sock"}},
	}))
	defer fleet.Close()

	// The job gets a client, and each of its methods checks the token.
	ctx := context.Background()
	client := must(fleet.Client(ctx, token, "node-a"))
	fmt.Println(must(client.Stop(ctx, os.Args[1])).Outcome) // done
	_, err := client.Remove(ctx, os.Args[1])
	fmt.Println(err) // denied (verb): remove node-a/demo-1: link 1 grant 1 allows only the verbs stop
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
