// Probe is the only program in the test image. Package program lists its subcommands.
package main

import (
	"context"
	"os"

	"github.com/capdock/capdock/internal/testing/probe/program"
)

func main() { os.Exit(program.Self().Run(context.Background())) }
