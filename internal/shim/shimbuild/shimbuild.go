// Package shimbuild compiles capdock-shim for examples, tests and benchmarks.
package shimbuild

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

const mainPackage = "github.com/capdock/capdock/cmd/capdock-shim"

// Into builds a static shim for Linux in dir, and returns its path. Variables in env, such as
// GOARCH=arm64, override the build's own. The working directory must be in this module, or in one
// that requires it.
func Into(ctx context.Context, dir string, env ...string) (string, error) {
	binary := filepath.Join(dir, "capdock-shim")
	build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", binary, mainPackage)
	build.Env = append(append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux"), env...)
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%s: %w: %s", build, err, out)
	}
	return binary, nil
}
