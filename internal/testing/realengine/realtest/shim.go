package realtest

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/shimbuild"
)

// shimBinary holds bytes and not a file, since nothing would remove a file when the tests end.
var shimBinary = sync.OnceValues(func() ([]byte, error) {
	dir, err := os.MkdirTemp("", "capdock-shim")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	binary, err := shimbuild.Into(context.Background(), dir)
	if err != nil {
		return nil, err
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
