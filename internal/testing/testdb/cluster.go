package testdb

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

var errNoPostgres = errors.New("no PostgreSQL server can be started here; install one, or set CAPDOCK_TEST_POSTGRES to a DSN")

// janitorScript waits for the end of its input, which comes even if the test binary panics or is killed.
const janitorScript = `read -r _; "$1/pg_ctl" stop -D "$2/data" -m immediate; rm -rf "$2"`

// A Cluster is a private PostgreSQL server. It listens only on a socket in a private folder.
type Cluster struct {
	bin, dir string
	account  *syscall.SysProcAttr
	janitor  *exec.Cmd
	lifeline io.Closer // the janitor's input
}

// NewCluster starts a server for this test alone, so that the test can crash it.
func NewCluster(t testing.TB) *Cluster {
	t.Helper()
	skipIfShort(t)
	c, err := startCluster()
	requireInstalled(t, err)
	t.Cleanup(func() { require.NoError(t, c.remove()) })
	return c
}

// DB returns the cluster's one database.
func (c *Cluster) DB() DB { return DB{"pgx", c.dsn()} }

// Crash stops the server with no checkpoint, so that it has to recover when it starts.
func (c *Cluster) Crash(t testing.TB) {
	t.Helper()
	require.NoError(t, c.run("pg_ctl", "stop", "-D", "data", "-m", "immediate"))
}

// Start starts the server again, and waits until it answers.
func (c *Cluster) Start(t testing.TB) {
	t.Helper()
	require.NoError(t, c.start())
}

// Demote restarts the server as a standby. To a client that is a failover which leaves it on the old primary.
func (c *Cluster) Demote(t testing.TB) {
	t.Helper()
	require.NoError(t, c.run("pg_ctl", "stop", "-D", "data", "-m", "fast"))
	require.NoError(t, c.command("touch", "data/standby.signal").Run()) // as the server's user
	c.Start(t)
}

// Promote makes a standby the primary.
func (c *Cluster) Promote(t testing.TB) {
	t.Helper()
	require.NoError(t, c.run("pg_ctl", "promote", "-w", "-D", "data"))
}

// The port only names the socket. It is given so that PGPORT cannot change it.
func (c *Cluster) dsn() string {
	return fmt.Sprintf("host='%s' port=5432 user=capdock dbname=postgres sslmode=disable", c.dir)
}

func (c *Cluster) start() error {
	options := fmt.Sprintf("-p 5432 -k '%s' -c listen_addresses= -c max_connections=200 -c shared_buffers=32MB", c.dir)
	return c.run("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", options)
}

func startCluster() (c *Cluster, err error) {
	c = new(Cluster)
	if c.bin, err = findPrograms(); err != nil {
		return nil, err
	}
	if c.dir, err = os.MkdirTemp("", "capdock-pg-"); err != nil {
		return nil, err
	}
	if err := c.startJanitor(); err != nil {
		return nil, errors.Join(err, os.RemoveAll(c.dir))
	}
	err = c.run("initdb", "-D", "data", "-U", "capdock", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
	if err == nil {
		err = c.start()
	}
	if err != nil {
		return nil, errors.Join(err, c.remove())
	}
	return c, nil
}

func (c *Cluster) startJanitor() (err error) {
	if c.account, err = serverAccount(c.dir); err != nil {
		return err
	}
	c.janitor = c.command("/bin/sh", "-c", janitorScript, "janitor", c.bin, c.dir)
	if c.lifeline, err = c.janitor.StdinPipe(); err != nil {
		return err
	}
	return c.janitor.Start()
}

func (c *Cluster) remove() error { return errors.Join(c.lifeline.Close(), c.janitor.Wait()) }

func (c *Cluster) command(path string, args ...string) *exec.Cmd {
	cmd := exec.Command(path, args...)
	cmd.Dir, cmd.SysProcAttr = c.dir, c.account
	return cmd
}

func (c *Cluster) run(program string, args ...string) error {
	if output, err := c.command(filepath.Join(c.bin, program), args...).CombinedOutput(); err != nil {
		log, _ := os.ReadFile(filepath.Join(c.dir, "log")) // there is none before the first start
		return fmt.Errorf("%s: %w\n%s%s", program, err, output, log)
	}
	return nil
}

// findPrograms returns the folder of the server's programs, which Debian keeps off the PATH.
func findPrograms() (string, error) {
	if path, err := exec.LookPath("pg_ctl"); err == nil {
		return filepath.Dir(path), nil
	}
	paths, err := filepath.Glob("/usr/lib/postgresql/*/bin/pg_ctl")
	if err != nil || len(paths) == 0 {
		return "", errNoPostgres
	}
	return filepath.Dir(paths[len(paths)-1]), nil
}
