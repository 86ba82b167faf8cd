package enforce_test

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
)

// setUp returns an enforcer, and a token that may list and stop the blue team's bench-* on node-a.
func setUp(audit enforce.Audit) (*enforce.Enforcer, capability.Token) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		log.Fatal(err)
	}
	token, err := capability.Mint(private, capability.Spec{
		Subject: "reaper",
		TTL:     10 * time.Minute,
		Grants: []capability.Grant{{
			Nodes:      []string{"node-a"},
			Containers: []string{"bench-*"},
			Verbs:      []capability.Verb{capability.List, capability.Stop},
		}},
		Caveats: []string{`container.labels["team"] == "blue"`},
	})
	if err != nil {
		log.Fatal(err)
	}
	enforcer, err := enforce.New(enforce.Config{Keys: []ed25519.PublicKey{public}, Audit: audit})
	if err != nil {
		log.Fatal(err)
	}
	return enforcer, token
}

func ExampleEnforcer_Authorize() {
	enforcer, token := setUp(nil)
	request := enforce.Request{Node: "node-a", Verb: capability.Stop,
		Container: enforce.Container{Name: "bench-7", Labels: map[string]string{"team": "blue"}}}
	fmt.Println(enforcer.Authorize(context.Background(), token, request))

	request.Verb = capability.Remove
	fmt.Println(enforcer.Authorize(context.Background(), token, request))
	// Output:
	// <nil>
	// denied (verb): remove node-a/bench-7: link 1 grant 1 allows only the verbs list, stop
}

func ExampleDenial() {
	enforcer, token := setUp(nil)
	err := enforcer.Check(context.Background(), token, enforce.Request{Node: "node-a", Verb: capability.Stop,
		Container: enforce.Container{Name: "bench-7", Labels: map[string]string{"team": "red"}}})

	if denial, ok := errors.AsType[*enforce.Denial](err); ok {
		fmt.Println(denial.Code, denial.Link, denial.Caveat, denial.Retryable)
	}
	// Output: caveat 1 container.labels["team"] == "blue" false
}

// A service guards a primitive of its own.
func ExampleEnforcer_Begin() {
	enforcer, token := setUp(func(_ context.Context, r enforce.Record) error {
		fmt.Printf("audit: %s, %s by %s %q\n", r.Event, r.Verb, r.Links[0].Subject, r.Outcome)
		return nil
	})
	inspect := func(context.Context) (enforce.Container, error) {
		return enforce.Container{ID: "4f2a", Name: "bench-7", Labels: map[string]string{"team": "blue"}}, nil
	}
	permit, err := enforcer.Begin(context.Background(), token,
		enforce.Request{Node: "node-a", Verb: capability.Stop, Container: enforce.Container{Name: "bench-7"}}, inspect)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("stopping", permit.Container().ID)
	if err := permit.Finish(enforce.Report{Outcome: enforce.Done}); err != nil {
		log.Fatal(err)
	}
	// Output:
	// audit: allowed, stop by reaper ""
	// stopping 4f2a
	// audit: outcome, stop by reaper "done"
}

func ExamplePermit_Allows() {
	enforcer, token := setUp(nil)
	permit, err := enforcer.Begin(context.Background(), token, enforce.Request{Node: "node-a", Verb: capability.List}, nil)
	if err != nil {
		log.Fatal(err)
	}
	for _, container := range []enforce.Container{
		{Name: "bench-7", Labels: map[string]string{"team": "blue"}},
		{Name: "bench-8", Labels: map[string]string{"team": "red"}},
		{Name: "db", Labels: map[string]string{"team": "blue"}},
	} {
		if permit.Allows(container) {
			fmt.Println(container.Name)
		}
	}
	if err := permit.Finish(enforce.Report{Outcome: enforce.Done}); err != nil {
		log.Fatal(err)
	}
	// Output: bench-7
}
