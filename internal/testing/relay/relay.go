// Package relay puts an engine that is in memory behind a unix socket, for programs that need an address.
package relay

import (
	"context"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// Folder returns a temporary folder in which a socket's path fits. That is limited to about 100 bytes.
func Folder(t testing.TB) string {
	dir, err := os.MkdirTemp("", "sockets") //nolint:usetesting // its path is too long
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// Host returns a DOCKER_HOST whose connections go to dial, until the test ends.
func Host(t testing.TB, dial func(ctx context.Context, network, addr string) (net.Conn, error)) string {
	listener, err := net.Listen("unix", filepath.Join(Folder(t), "sock"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for outer, err := listener.Accept(); err == nil; outer, err = listener.Accept() {
			go func() {
				defer outer.Close()
				if inner, err := dial(context.Background(), "", ""); err == nil {
					join(outer, inner)
				}
			}()
		}
	}()
	return "unix://" + listener.Addr().String()
}

func join(outer, inner net.Conn) {
	defer inner.Close()
	go func() {
		_, _ = io.Copy(inner, outer)
		_ = inner.(interface{ CloseWrite() error }).CloseWrite()
	}()
	_, _ = io.Copy(outer, inner)
}
