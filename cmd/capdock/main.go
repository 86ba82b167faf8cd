// Command capdock mints tokens, makes guarded Docker calls with them, and serves those calls over MCP.
// See docs/cli.md.
package main

import (
	"os"
	_ "time/tzdata" // caveats may name a time zone, and a small image has no zone files

	"github.com/capdock/capdock/internal/app/cli"
)

func main() { os.Exit(cli.Main()) }
