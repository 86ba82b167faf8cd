package testdb

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var errNoPooler = errors.New("PgBouncer is not installed")

const (
	// poolerConfig has PgBouncer's defaults for all that a client could notice, but the mode. The pool is
	// small and taken in turn, so that a client's next transaction is likely to get another connection.
	poolerConfig = `[databases]
postgres = host=%[1]s port=5432 user=capdock
[pgbouncer]
listen_addr =
listen_port = 6432
unix_socket_dir = %[1]s
auth_type = any
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
logfile = pooler.log
`
	// poolerScript ends PgBouncer at the end of its input, which comes even if the test binary is killed.
	poolerScript = `"$1" -q pooler.ini & read -r _; kill -KILL $!; wait`

	// poolerPatience is how long PgBouncer may take to start, on a busy machine.
	poolerPatience = 30 * time.Second
)

// Pooled returns an empty database behind a PgBouncer in transaction mode. Both are this test's own.
// Where PgBouncer is not installed the test skips, or with CI=true fails.
func Pooled(t testing.TB) DB {
	t.Helper()
	skipIfShort(t)
	program, err := findPooler()
	requireInstalled(t, err)
	c := NewCluster(t)
	require.NoError(t, os.WriteFile(filepath.Join(c.dir, "pooler.ini"), fmt.Appendf(nil, poolerConfig, c.dir), 0o644))
	pooler := c.command("/bin/sh", "-c", poolerScript, "pooler", program)
	lifeline, err := pooler.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, pooler.Start())
	t.Cleanup(func() { require.NoError(t, errors.Join(lifeline.Close(), pooler.Wait())) })

	for end := time.Now().Add(poolerPatience); ; time.Sleep(10 * time.Millisecond) {
		conn, err := new(net.Dialer).DialContext(t.Context(), "unix", filepath.Join(c.dir, ".s.PGSQL.6432"))
		if err == nil {
			require.NoError(t, conn.Close())
			return c.DB().With("port=6432")
		}
		if time.Now().After(end) {
			log, _ := os.ReadFile(filepath.Join(c.dir, "pooler.log")) // there is none if it could not read its config
			require.NoError(t, err, "%s", log)
		}
	}
}

// findPooler also looks where Debian puts it, which is off a user's PATH.
func findPooler() (string, error) {
	for _, name := range []string{"pgbouncer", "/usr/sbin/pgbouncer"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errNoPooler
}
