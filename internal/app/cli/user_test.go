package cli_test

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A user runs programs in an empty folder, with an engine's address in the environment.
type user struct {
	*testing.T
	dir, program string
	env          []string
}

func newUser(t *testing.T, host string) *user {
	return &user{T: t, dir: t.TempDir(), program: "capdock", env: []string{"PATH=" + os.Getenv("PATH"), "DOCKER_HOST=" + host, "GORACE=atexit_sleep_ms=0"}}
}

func (u *user) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(u.Context(), u.program, args...)
	cmd.Dir, cmd.Env = u.dir, u.env
	return cmd
}

// run returns the stdout of a command that must succeed.
func (u *user) run(args ...string) string {
	u.Helper()
	var stderr strings.Builder
	cmd := u.command(args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	require.NoError(u, err, "%v: %s", args, &stderr)
	return string(stdout)
}

// start returns once the command has printed a line.
func (u *user) start(args ...string) (cmd *exec.Cmd, stdout io.Closer, stderr *strings.Builder) {
	u.Helper()
	cmd, stderr = u.command(args...), new(strings.Builder)
	cmd.Stderr = stderr
	pipe, err := cmd.StdoutPipe()
	require.NoError(u, err)
	require.NoError(u, cmd.Start())
	if _, err := bufio.NewReader(pipe).ReadString('\n'); err != nil {
		require.Fail(u, "it printed nothing", "%v: %s", cmd.Wait(), stderr)
	}
	return cmd, pipe, stderr
}

// declare runs init with this in place of its sample command, and takes a token that allows much.
func (u *user) declare(yaml string) {
	u.Helper()
	u.run("init")
	path := filepath.Join(u.dir, "capdock.yaml")
	head, _, _ := strings.Cut(readFile(u.T, path), "commands:")
	require.NoError(u, os.WriteFile(path, []byte(head+yaml), 0o600))
	u.env = append(u.env, "CAPDOCK_TOKEN="+u.run("mint", "--key", "issuer.key", "--ttl", "10m",
		"--container", "web-*", "--verb", "exec,logs,inspect,file-read,file-write", "--command", "*", "--root", "*", "--hazard", "host-network"))
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}
