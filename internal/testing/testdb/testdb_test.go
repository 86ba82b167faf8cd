package testdb_test

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/testdb"
)

func TestEachDatabaseIsFreshAndSharedByItsPools(t *testing.T) {
	for range 2 {
		testdb.Each(t, func(t *testing.T, db testdb.DB) {
			_, err := db.Open(t).Exec("CREATE TABLE notes (n INTEGER)")
			require.NoError(t, err)
			_, err = db.Open(t).Exec("INSERT INTO notes VALUES (1)")
			require.NoError(t, err)
		})
	}
}

func TestTheEnvironmentCanNameAServer(t *testing.T) {
	server := testdb.NewCluster(t).DB()
	var socket string
	require.NoError(t, server.Open(t).QueryRow("SHOW unix_socket_directories").Scan(&socket))
	for _, dsn := range []string{server.DSN, "postgres://capdock@/postgres?port=5432&host=" + socket} {
		t.Setenv("CAPDOCK_TEST_POSTGRES", dsn)
		var schema, reached string
		row := testdb.Postgres(t).Open(t).QueryRow("SELECT current_schema(), current_setting('unix_socket_directories')")
		require.NoError(t, row.Scan(&schema, &reached))
		require.Contains(t, schema, "capdock_test_")
		require.Equal(t, socket, reached)
	}
}

func TestAClusterIsRemovedEvenIfItsTestBinaryDies(t *testing.T) {
	if os.Getenv("CAPDOCK_TEST_DIE") != "" {
		os.Stdout.WriteString(testdb.NewCluster(t).DB().DSN)
		os.Exit(3)
	}
	child := exec.Command(os.Args[0], "-test.v", "-test.short="+strconv.FormatBool(testing.Short()), "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), "CAPDOCK_TEST_DIE=1")
	output, err := child.Output()
	if strings.Contains(string(output), "--- SKIP") {
		t.Skip(string(output))
	}
	require.EqualError(t, err, "exit status 3", "%s", output)
	dir := strings.Split(string(output), "'")[1]
	require.Contains(t, dir, "capdock-pg-")
	require.Eventually(t, func() bool {
		_, err := os.Stat(dir)
		return os.IsNotExist(err)
	}, 30*time.Second, 20*time.Millisecond)
}
