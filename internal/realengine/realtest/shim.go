package realtest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

const shimPackage = "github.com/capdock/capdock/cmd/capdock-shim"

// shimBinary holds bytes and not a file, since nothing would remove a file when the tests end.
var shimBinary = sync.OnceValues(func() ([]byte, error) {
	dir, err := os.MkdirTemp("", "capdock-shim")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	binary := filepath.Join(dir, "capdock-shim")
	build := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", binary, shimPackage)
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux")
	if out, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%s: %w: %s", build, err, out)
	}
	return os.ReadFile(binary)
})

// Shim returns the path of a static capdock-shim for Linux on this machine's architecture. It is
// built once for each test binary, and the file lasts as long as the test.
func Shim(t testing.TB) string {
	t.Helper()
	binary, err := shimBinary()
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "capdock-shim")
	require.NoError(t, os.WriteFile(path, binary, 0o755))
	return path
}
