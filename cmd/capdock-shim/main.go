// Command capdock-shim supervises commands, reads and writes files, and relays egress inside a
// container, for the capdock library at the other end of its standard input and output.
//
// Build it static, for the node's architecture:
//
//	CGO_ENABLED=0 GOOS=linux GOARCH=amd64 go build -trimpath -ldflags=-s ./cmd/capdock-shim
package main

import (
	"fmt"
	"os"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "capdock-shim:", err)
		os.Exit(1)
	}
}
