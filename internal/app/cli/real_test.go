package cli_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/realengine/realtest"
)

const realCatalog = `
commands:
  tree: {argv: [/probe, tree], effect: write}
  wait: {argv: [/probe, echo, ready, --then, sleep], effect: write}
  endless: {argv: [/probe, lines, "1000000", 1ms], effect: read}
  ps: {argv: [/probe, ps], effect: read}
  copy: {argv: [/probe, cat], effect: read, stdin_data: true, output: raw}
roots:
  work: {path: /work}
`

func TestOnARealEngine(t *testing.T) {
	t.Parallel()
	docker := realtest.Local(t)
	web := docker.Run(t, "web", "").Name
	supervised := "shim: " + realtest.Shim(t) + realCatalog
	newUserWith := func(t *testing.T, yaml string) *user {
		u := newUser(t, docker.Host())
		u.declare(yaml)
		return u
	}

	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGHUP, syscall.SIGQUIT} {
		t.Run(signal.String()+" kills the command and all of its children", func(t *testing.T) {
			u := newUserWith(t, supervised)
			cmd, _, stderr := u.start("exec", web, "tree")
			require.Contains(t, u.run("exec", web, "ps"), "tree")
			require.NoError(t, cmd.Process.Signal(signal))
			assert.Equal(t, 130, exitCodeOf(cmd.Wait()), stderr)
			assert.NotContains(t, u.run("exec", web, "ps"), "tree")
			assert.Contains(t, readFile(t, filepath.Join(u.dir, "audit.jsonl")), `"outcome":"cancelled"`)
		})
	}
	t.Run("a reader that leaves ends the command, on record", func(t *testing.T) {
		u := newUserWith(t, supervised)
		cmd, stdout, stderr := u.start("exec", web, "endless")
		require.NoError(t, stdout.Close())
		assert.Contains(t, []int{4, 141}, exitCodeOf(cmd.Wait()), stderr)
		assert.Contains(t, readFile(t, filepath.Join(u.dir, "audit.jsonl")), `"event":"outcome"`)
		assert.NotContains(t, u.run("exec", web, "ps"), "lines")
	})
	t.Run("bytes pass untouched", func(t *testing.T) {
		u, data := newUserWith(t, supervised), strings.Repeat("\x00\xff\x1b\r\n", 1<<19)
		pipe := func(args ...string) string {
			cmd := u.command(args...)
			cmd.Stdin = strings.NewReader(data)
			stdout, err := cmd.Output()
			require.NoError(t, err)
			return string(stdout)
		}
		assert.True(t, data == pipe("exec", web, "copy", "-i"))
		pipe("file", "write", web, "work", "data")
		assert.True(t, data == u.run("file", "read", web, "work", "data"))
	})
	t.Run("without the shim Ctrl-C is unknown", func(t *testing.T) {
		cmd, _, stderr := newUserWith(t, "shim: none"+realCatalog).start("exec", web, "wait")
		require.NoError(t, cmd.Process.Signal(os.Interrupt))
		assert.Equal(t, 4, exitCodeOf(cmd.Wait()), stderr)
	})
}

func TestFiveCommandsLeadFromNothingToACommandInAContainer(t *testing.T) {
	if testing.Short() {
		t.Skip("installs the programs")
	}
	t.Parallel()
	docker, bin := realtest.Local(t), t.TempDir()
	web := docker.Run(t, "web", fmt.Sprintf(`{"Image": %q}`, docker.ShellImage(t))).Name
	install := func(program string, env ...string) {
		cmd := exec.CommandContext(t.Context(), "go", "install", "../../../cmd/"+program)
		cmd.Env = append(append(os.Environ(), env...), "GOBIN="+bin)
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
	}
	firstRun := func() *user {
		u := newUser(t, docker.Host())
		u.program = filepath.Join(bin, "capdock")
		u.run("init")
		u.env = append(u.env, "CAPDOCK_TOKEN="+u.run("mint", "--key", "issuer.key", "--container", web, "--verb", "exec", "--command", "hello", "--ttl", "10m"))
		assert.Equal(t, "hello from capdock\n", u.run("exec", web, "hello"))
		return u
	}
	install("capdock")
	install("capdock-shim", "CGO_ENABLED=0", "GOFLAGS="+os.Getenv("GOFLAGS")+" -ldflags=-s")
	if u := firstRun(); runtime.GOOS == "linux" {
		assert.Contains(t, u.run("exec", web, "hello", "--json"), `"supervised":true`)
	}

	// With cgo, the shim may need a C library. Then init turns it off, and the first run still works.
	install("capdock-shim")
	firstRun()
}
