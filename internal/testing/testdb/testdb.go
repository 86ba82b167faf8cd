// Package testdb gives a test a fresh SQLite or PostgreSQL database.
//
// For PostgreSQL it uses the server that CAPDOCK_TEST_POSTGRES names. Without that it starts a private
// one, once for each test binary, which is stopped and removed when the binary ends, however it
// ends. No TestMain is needed. Where PostgreSQL is not installed the test skips, or with CI=true fails.
// Under -short it always skips.
package testdb

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"
	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite" // the driver "sqlite"
)

// A DB is the address of a database that lasts as long as its test. A child process can open it too.
type DB struct {
	Driver string // "sqlite" or "pgx"
	DSN    string
}

// Open returns a new pool with no settings of its own, and closes it at the end of the test.
func (d DB) Open(t testing.TB) *sql.DB {
	t.Helper()
	db, err := sql.Open(d.Driver, d.DSN)
	require.NoError(t, err)
	t.Cleanup(func() { db.Close() })
	return db
}

// A Runner is a [*testing.T] or a [*testing.B].
type Runner[T any] interface {
	testing.TB
	Run(name string, f func(T)) bool
}

// Each runs a test or benchmark on a fresh database of each kind.
func Each[T Runner[T]](t T, test func(T, DB)) {
	t.Helper()
	t.Run("sqlite", func(t T) { test(t, SQLite(t)) })
	t.Run("postgres", func(t T) { test(t, Postgres(t)) })
}

// SQLite returns a file that does not exist yet.
func SQLite(t testing.TB) DB {
	return DB{"sqlite", filepath.Join(t.TempDir(), "capdock.db")}
}

// shared spares each test the second that a new cluster takes.
var shared = sync.OnceValues(startCluster)

// Postgres returns an empty schema, on a server that other tests share.
func Postgres(t testing.TB) DB {
	t.Helper()
	skipIfShort(t)
	if dsn := os.Getenv("CAPDOCK_TEST_POSTGRES"); dsn != "" {
		return newSchema(t, dsn)
	}
	cluster, err := shared()
	requireInstalled(t, err)
	return newSchema(t, cluster.dsn())
}

func skipIfShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("-short leaves out the tests that need PostgreSQL")
	}
}

func requireInstalled(t testing.TB, err error) {
	t.Helper()
	if (errors.Is(err, errNoPostgres) || errors.Is(err, errNoPooler)) && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	require.NoError(t, err)
}

func newSchema(t testing.TB, dsn string) DB {
	t.Helper()
	schema := "capdock_test_" + strings.ToLower(rand.Text())
	execute(t, dsn, "CREATE SCHEMA "+schema)
	t.Cleanup(func() { execute(t, dsn, "DROP SCHEMA "+schema+" CASCADE") })
	return DB{"pgx", withSetting(dsn, "search_path="+schema)}
}

func execute(t testing.TB, dsn, statement string) {
	t.Helper()
	db, err := sql.Open("pgx", dsn)
	require.NoError(t, err)
	defer db.Close()
	_, err = db.ExecContext(context.WithoutCancel(t.Context()), statement)
	require.NoError(t, err)
}

// withSetting adds to a connection string in either of its forms.
func withSetting(dsn, setting string) string {
	switch {
	case !strings.HasPrefix(dsn, "postgres://") && !strings.HasPrefix(dsn, "postgresql://"):
		return dsn + " " + setting
	case strings.Contains(dsn, "?"):
		return dsn + "&" + setting
	}
	return dsn + "?" + setting
}

// With returns a PostgreSQL address with one more setting, such as "user=reader".
func (d DB) With(setting string) DB { return DB{d.Driver, withSetting(d.DSN, setting)} }
