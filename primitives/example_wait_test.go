package primitives_test

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

func ExampleClient_WaitExit() {
	daemon := must(primitivestest.OpenEngine(primitivestest.EngineConfig{
		Containers: []primitivestest.Container{{Name: "job", State: primitives.Created, Command: []string{"report"}, AutoRemove: true}},
	}))
	defer daemon.Close()
	daemon.Handle([]string{"report"}, primitivestest.Reply("", "no data\n", 3))
	issuerPub, issuerKey, _ := ed25519.GenerateKey(nil)
	token := must(capability.Mint(issuerKey, capability.Spec{TTL: time.Minute, Grants: []capability.Grant{{
		Nodes: []string{"node-a"}, Containers: []string{"job"}, Verbs: []capability.Verb{capability.Inspect, capability.Start},
	}}}))
	fleet := must(primitives.New(primitives.Config{
		Enforcer: must(enforce.New(enforce.Config{Keys: []ed25519.PublicKey{issuerPub}})),
		Nodes:    map[string]primitives.Node{"node-a": {Dial: daemon.Dial}},
	}))
	defer fleet.Close()
	client := must(fleet.Client(context.Background(), token, "node-a"))

	ctx, giveUp := context.WithCancelCause(context.Background())
	defer giveUp(nil)
	code, err := client.WaitExit(ctx, "job", primitives.OnWaiting(func() {
		if _, err := client.Start(ctx, "job"); err != nil {
			giveUp(err)
		}
	}))
	fmt.Println(code, err)
	// Output: 3 <nil>
}
