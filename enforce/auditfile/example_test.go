package auditfile_test

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"os"
	"path/filepath"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/enforce/auditfile"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func Example() {
	dir := must(os.MkdirTemp("", "example"))
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "audit.jsonl")
	issuer, _, _ := ed25519.GenerateKey(nil)

	log := must(auditfile.Open(path))
	enforcer := must(enforce.New(enforce.Config{Keys: []ed25519.PublicKey{issuer}, Audit: log.Append}))

	// Denials are recorded too.
	err := enforcer.Authorize(context.Background(), capability.Token{}, enforce.Request{Node: "node-a", Verb: capability.List})
	fmt.Println("denied:", err != nil)

	file := must(os.Open(path))
	defer file.Close()
	summary := must(auditfile.Verify(file)) // keep summary.Head on another machine, and pass it next time
	fmt.Println("records:", summary.Records)
	// Output:
	// denied: true
	// records: 1
}
