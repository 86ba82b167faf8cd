// Command capdock-shim supervises commands, reads and writes files, and relays egress inside a
// container, for the capdock library at the other end of its standard input and output.
//
// It must be static, and for the node's architecture. docs/shim.md has the command that builds it.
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
