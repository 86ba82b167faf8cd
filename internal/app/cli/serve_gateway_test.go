package cli_test

import (
	"bufio"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/moby/moby/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/relay"
)

func TestAConfigWithNoKeysIsValidatedAndServesOnlyItsSockets(t *testing.T) {
	t.Parallel()
	host := playEngine(t).host
	u := newUser(t, host)
	dir := relay.Folder(t)
	u.dir = dir
	require.NoError(t, os.WriteFile(filepath.Join(dir, "capdock.yaml"), []byte("nodes: {local: '"+host+`'}
shim: none
commands: {hello: {argv: [echo, hello], effect: read}}
gateway:
  app: {socket: run/docker.sock, allow: [{containers: [web-1], verbs: [exec], commands: [hello, helo]}]}
`), 0o600))
	socket := filepath.Join(dir, "run/docker.sock")
	shown := u.run("validate")
	assert.Contains(t, shown, "app at "+socket+" (mode 0600), for local")
	assert.Contains(t, shown, "exec on web-1; commands hello, helo")
	assert.Contains(t, shown, `the config has no command "helo"; did you mean "hello"?`)
	assert.NoDirExists(t, filepath.Dir(socket))

	cmd := u.command("serve")
	stderr, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	log := bufio.NewScanner(stderr)
	next := func() string { require.True(t, log.Scan()); return log.Text() }
	require.Contains(t, next(), `msg="gateway listening" gateway=app`)

	docker, err := client.New(client.WithHost("unix://" + socket))
	require.NoError(t, err)
	defer docker.Close()
	_, err = docker.ExecCreate(t.Context(), "web-1", client.ExecCreateOptions{Cmd: []string{"echo", "hello"}})
	assert.NoError(t, err)
	_, err = docker.ExecCreate(t.Context(), "db", client.ExecCreateOptions{Cmd: []string{"echo", "hello"}})
	assert.ErrorContains(t, err, "denied (container)")

	require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
	assert.Contains(t, next(), "draining", "it opened no port")
	assert.NoError(t, cmd.Wait())
	assert.NoFileExists(t, socket)
}
