// Command capdock mints tokens, makes guarded Docker calls with them, and serves those calls over MCP.
// See docs/cli.md.
package main

import (
	"os"

	"github.com/capdock/capdock/internal/app/cli"
)

func main() { os.Exit(cli.Main()) }
