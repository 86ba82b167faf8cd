package service_test

import (
	"io/fs"
	"net"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/app/config"
	"github.com/capdock/capdock/internal/app/service"
)

func TestPlainHTTPStaysOnLoopback(t *testing.T) {
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0"} {
		_, err := service.Listen(t.Context(), config.Serve{Listen: address})
		assert.ErrorContains(t, err, "set serve.tls", address)
	}
	listener, err := service.Listen(t.Context(), config.Serve{Listen: "localhost:0"})
	require.NoError(t, err)
	assert.NoError(t, listener.Close())
}

func TestAUnixSocketIsPrivateAndReplacesOnlyADeadOne(t *testing.T) {
	t.Chdir(t.TempDir()) // a socket's path is limited to about 100 bytes
	require.NoError(t, os.WriteFile("file", []byte("kept"), 0o600))
	_, err := service.Listen(t.Context(), config.Serve{Socket: "file"})
	require.Error(t, err)
	kept, err := os.ReadFile("file")
	require.NoError(t, err)
	assert.Equal(t, "kept", string(kept))

	require.NoError(t, os.Mkdir("folder", 0o700))
	_, err = service.Listen(t.Context(), config.Serve{Socket: "folder"})
	require.ErrorContains(t, err, "mount the socket's folder instead")
	assert.DirExists(t, "folder")

	for range 2 {
		listener, err := service.Listen(t.Context(), config.Serve{Socket: "sock"})
		require.NoError(t, err)
		info, err := os.Stat("sock")
		require.NoError(t, err)
		assert.Equal(t, fs.FileMode(0o600), info.Mode().Perm())
		_, err = service.Listen(t.Context(), config.Serve{Socket: "sock"})
		require.ErrorContains(t, err, "already")
		listener.(*net.UnixListener).SetUnlinkOnClose(false) // as after a crash
		require.NoError(t, listener.Close())
	}
}
