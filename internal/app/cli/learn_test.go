package cli_test

import (
	"bufio"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/moby/moby/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/relay"
)

func newLearner(t *testing.T) *user {
	t.Parallel()
	u := newUser(t, playEngine(t).host)
	u.dir = relay.Folder(t)
	return u
}

func (u *user) restartThrough(host string) {
	docker, err := client.New(client.WithHost(host))
	require.NoError(u, err)
	defer docker.Close()
	_, err = docker.ContainerRestart(u.Context(), "web-1", client.ContainerRestartOptions{})
	require.NoError(u, err)
}

func (u *user) learnedRestart() {
	assert.Contains(u, readFile(u.T, filepath.Join(u.dir, "policy/capdock.yaml")), "containers: [web-1]\n        verbs: [restart]\n")
	u.run("validate", "--config", "policy/capdock.yaml")
}

func TestLearnPassesStreamsAndTheExitCodeThrough(t *testing.T) {
	u := newLearner(t)
	var stdout, stderr strings.Builder
	cmd := u.command("learn", "--out", "policy", "sh", "-c", `cat; echo own >&2; ls -l "${DOCKER_HOST#unix://}" >&2; exit 42`, "--out")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader("\x00input\x1b"), &stdout, &stderr
	require.Error(t, cmd.Run())
	assert.Equal(t, 42, cmd.ProcessState.ExitCode())
	assert.Equal(t, "\x00input\x1b", stdout.String())
	for _, want := range []string{"Nothing is enforced", "\nown\n", "srw------- "} {
		assert.Contains(t, stderr.String(), want)
	}
}

func TestLearnWritesWhatWasSeenWhateverEndsTheProgram(t *testing.T) {
	for name, c := range map[string]struct {
		script string
		signal syscall.Signal
		code   int
	}{
		"crash":       {"read line; kill -SEGV $$", 0, 139},
		"interrupted": {"exec sleep 600", syscall.SIGINT, 130},
		"trapped":     {"trap 'exit 7' TERM; while sleep 0.05; do :; done", syscall.SIGTERM, 7},
	} {
		t.Run(name, func(t *testing.T) {
			u := newLearner(t)
			cmd := u.command("learn", "--out", "policy", "--", "sh", "-c", `echo "$DOCKER_HOST"; `+c.script)
			stdin, err := cmd.StdinPipe()
			require.NoError(t, err)
			stdout, err := cmd.StdoutPipe()
			require.NoError(t, err)
			require.NoError(t, cmd.Start())
			host, err := bufio.NewReader(stdout).ReadString('\n')
			require.NoError(t, err)
			u.restartThrough(strings.TrimSpace(host))
			require.NoError(t, cmd.Process.Signal(c.signal))
			require.NoError(t, stdin.Close())
			require.Error(t, cmd.Wait())
			assert.Equal(t, c.code, cmd.ProcessState.ExitCode())
			u.learnedRestart()
		})
	}
}

func TestLearnOnASocketWaitsForAnInterrupt(t *testing.T) {
	u := newLearner(t)
	cmd := u.command("learn", "--out", "policy", "--socket", "run/docker.sock")
	stderr, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	_, err = bufio.NewReader(stderr).ReadString('\n')
	require.NoError(t, err)
	socket := filepath.Join(u.dir, "run/docker.sock")
	info, err := os.Stat(socket)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode().Perm())
	u.restartThrough("unix://" + socket)
	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	require.NoError(t, cmd.Wait())
	assert.NoFileExists(t, socket)
	u.learnedRestart()
}

func TestLearnRefusesBadInputBeforeTheProgramRuns(t *testing.T) {
	u := newLearner(t)
	require.NoError(t, os.WriteFile(filepath.Join(u.dir, "capdock.yaml"), []byte("nodes: ["), 0o600))
	for want, args := range map[string][]string{
		"give --out":     {"touch", "ran"},
		"give a program": {"--out", "policy"},
		"not both":       {"--out", "policy", "--socket", "sock", "touch", "ran"},
		"not found":      {"--out", "policy", "no-such-program"},
		"not valid YAML": {"--out", ".", "touch", "ran"},
	} {
		cmd := u.command(append([]string{"learn"}, args...)...)
		output, _ := cmd.CombinedOutput()
		assert.Contains(t, string(output), want)
		assert.Equal(t, 2, cmd.ProcessState.ExitCode())
	}
	assert.NoFileExists(t, filepath.Join(u.dir, "ran"))
	assert.NoDirExists(t, filepath.Join(u.dir, "policy"))
}
