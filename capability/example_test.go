package capability_test

import (
	"crypto/ed25519"
	"fmt"
	"log"
	"time"

	"github.com/capdock/capdock/capability"
)

func Example() {
	_, issuerKey, _ := ed25519.GenerateKey(nil)
	token, err := capability.Mint(issuerKey, capability.Spec{
		Subject: "reaper",
		TTL:     10 * time.Minute,
		Grants: []capability.Grant{{
			Nodes:      []string{"node-a"},
			Containers: []string{"bench-*"},
			Verbs:      []capability.Verb{capability.Stop, capability.Remove},
		}},
	})
	if err != nil {
		log.Fatal(err)
	}

	// Narrowing needs no key. Send token.Encode() to the worker.
	token, err = token.Attenuate(capability.Spec{Subject: "worker", TTL: time.Minute, Caveats: []string{`verb != "remove"`}})
	if err != nil {
		log.Fatal(err)
	}
	contents, err := token.Contents()
	if err != nil {
		log.Fatal(err)
	}
	for _, link := range contents.Links {
		fmt.Println(link.Subject, link.Expires.Sub(link.NotBefore), link.Caveats)
	}

	_, err = token.Attenuate(capability.Spec{Caveats: []string{`!forced`}})
	fmt.Println(err)
	// Output:
	// reaper 10m0s []
	// worker 1m0s [verb != "remove"]
	// attenuate: caveat 1: 1:2: undeclared reference to 'forced'
}

func ExampleToken_Present() {
	issuerPublic, issuerKey, _ := ed25519.GenerateKey(nil)
	holderPublic, holderKey, _ := ed25519.GenerateKey(nil)
	token, err := capability.Mint(issuerKey, capability.Spec{
		TTL:    time.Hour,
		Holder: holderPublic,
		Grants: []capability.Grant{{Nodes: []string{"*"}, Containers: []string{"web"}, Verbs: []capability.Verb{capability.Logs}}},
	})
	if err != nil {
		log.Fatal(err)
	}
	presentation, err := token.Present(holderKey, "node-a", capability.Spec{})
	if err != nil {
		log.Fatal(err)
	}

	verifier, err := capability.NewVerifier([]ed25519.PublicKey{issuerPublic})
	if err != nil {
		log.Fatal(err)
	}
	_, err = verifier.Verify(token)
	fmt.Println(err)
	_, err = verifier.Verify(presentation)
	fmt.Println(err)
	// Output:
	// link 1: the token is bound to a holder, who must present or delegate it
	// <nil>
}
