// Package shimbuild compiles capdock-shim for examples, tests and benchmarks.
package shimbuild

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	shim "github.com/capdock/capdock/internal/shim/client"
)

// Into builds the shim in dir with the command that users are told to run, and returns its path.
// Variables in env, such as GOARCH=arm64, override the command's own. The working directory must be
// in this module, or in one that requires it.
func Into(ctx context.Context, dir string, env ...string) (string, error) {
	binary := filepath.Join(dir, "capdock-shim")
	variables, command, _ := strings.Cut(shim.BuildCommand(runtime.GOARCH), " go ")
	args := strings.Fields(command)
	// The last -o wins. A stamp would make each commit a new build, with a new volume on the engine.
	args = slices.Insert(args, len(args)-1, "-o", binary, "-buildvcs=false")
	build := exec.CommandContext(ctx, "go", args...)
	build.Env = slices.Concat(os.Environ(), strings.Fields(variables), env)
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%s: %w: %s", build, err, out)
	}
	return binary, nil
}
