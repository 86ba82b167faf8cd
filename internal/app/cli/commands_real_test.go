package cli_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/realengine/realtest"
)

const shellCatalog = `
commands:
  serve: {argv: [sh, -c, "sleep 600 & until grep -qx sleep /proc/$!/comm; do :; done; echo started"], effect: write}
  install: {argv: [sh, -c, "cat > /tmp/new && mv /tmp/new /tmp/db"], effect: write, stdin_data: true}
  files: {argv: [ls, /tmp], effect: read}
`

func shellUser(t *testing.T, shim string) (u *user, container string) {
	docker := realtest.Local(t)
	u = newUser(t, docker.Host())
	u.declare("shim: " + shim + shellCatalog)
	return u, docker.Run(t, "web", fmt.Sprintf(`{"Image": %q}`, docker.ShellImage(t))).Name
}

func TestExecSaysWhatItKilled(t *testing.T) {
	t.Parallel()
	u, web := shellUser(t, realtest.Shim(t))
	const note = `processes that outlived the command were killed: 1, named ["sleep"]`
	for _, args := range [][]string{{"exec", web, "serve", "--operation", "it"}, {"op", "wait", "it"}} {
		said, err := u.command(args...).CombinedOutput()
		require.NoError(t, err, "%s", said)
		assert.Contains(t, string(said), note)
	}
	assert.Contains(t, u.run("exec", web, "serve", "--json"), `"killed":{"count":1,"programs":["sleep"]}`)
	said, err := u.command("exec", web, "files").CombinedOutput()
	require.NoError(t, err)
	assert.NotContains(t, string(said), "killed")
}

func TestWithoutTheShimCtrlCDuringTheInputInstallsNothing(t *testing.T) {
	t.Parallel()
	u, web := shellUser(t, "none")
	cmd := u.command("exec", web, "install", "-i")
	input, err := cmd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	_, err = input.Write(make([]byte, 4<<20)) // more than a pipe holds, so the command has begun to read
	require.NoError(t, err)
	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	assert.NotZero(t, exitCodeOf(cmd.Wait()))
	assert.Empty(t, u.run("exec", web, "files"))

	cmd = u.command("exec", web, "install", "-i")
	cmd.Stdin = strings.NewReader("whole")
	require.NoError(t, cmd.Run())
	assert.Equal(t, "db\n", u.run("exec", web, "files"))
}
