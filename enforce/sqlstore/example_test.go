package sqlstore_test

import (
	"context"
	"crypto/ed25519"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	_ "modernc.org/sqlite"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/enforce/sqlstore"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func Example() {
	ctx := context.Background()
	dir := must(os.MkdirTemp("", "example"))
	defer os.RemoveAll(dir)
	issuer, issuerKey, _ := ed25519.GenerateKey(nil)
	approver, approverKey, _ := ed25519.GenerateKey(nil)

	db := must(sql.Open("sqlite", filepath.Join(dir, "capdock.db")))
	defer db.Close()
	enforcer := must(enforce.New(enforce.Config{
		Keys:      []ed25519.PublicKey{issuer},
		Approvers: []ed25519.PublicKey{approver},
		Store:     must(sqlstore.New(ctx, db)),
	}))

	token := must(capability.Mint(issuerKey, capability.Spec{
		Subject: "reaper",
		TTL:     time.Hour,
		Grants:  []capability.Grant{{Nodes: []string{"node-a"}, Containers: []string{"bench-*"}, Verbs: []capability.Verb{capability.Remove}}},
		Uses:    1,
		Approve: &capability.ApprovalRule{Effects: []capability.Effect{capability.Destructive}},
	}))

	remove := func(operation string, approvals ...enforce.Approval) error {
		permit, err := enforcer.Begin(ctx, token, enforce.Request{
			Node: "node-a", Verb: capability.Remove, Container: enforce.Container{Name: "bench-7"},
			Operation: operation, Approvals: approvals,
		}, func(context.Context) (enforce.Container, error) {
			return enforce.Container{Name: "bench-7", ID: fmt.Sprintf("%064x", 7)}, nil // ask the engine here
		})
		if err != nil {
			return err
		}
		if record := permit.Recorded(); record != nil {
			fmt.Println("on record:", record.Outcome)
			return permit.Finish(record.Report)
		}
		fmt.Println("removing", permit.Container().Name)
		return permit.Finish(enforce.Report{Outcome: enforce.Done})
	}

	// The denial carries the call. Show it to a person, who signs it.
	denied, _ := errors.AsType[*enforce.Denial](remove("teardown-7"))
	fmt.Println(denied)
	approval := must(enforce.Approve(approverKey, denied.Approval, time.Time{}, 0))
	fmt.Println(remove("teardown-7", approval))

	// A repeat runs nothing and spends nothing. A new operation finds the token's one use gone.
	fmt.Println(remove("teardown-7"))
	fmt.Println(remove("teardown-8", approval))

	fmt.Println(enforcer.Revoke(ctx, token.ID()))
	fmt.Println(remove("teardown-7"))
	// Output:
	// denied (approval): remove node-a/bench-7: link 1 demands an approval of this call; it has 0 of 1
	// removing bench-7
	// <nil>
	// on record: done
	// <nil>
	// denied (used-up): remove node-a/bench-7: link 1 has had its 1 use(s); get a new token
	// <nil>
	// denied (revoked): remove node-a/bench-7: link 1 is revoked
}
