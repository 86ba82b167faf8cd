package capdock_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/realengine/realtest"
)

func TestAnotherModuleGetsCapdockFromGitAndRunsTheReadmesProgram(t *testing.T) {
	if testing.Short() {
		t.Skip("builds a second module")
	}
	docker := realtest.Local(t)
	if docker.Socket != "/var/run/docker.sock" {
		t.Skip("the program names the default socket, and DOCKER_HOST names another")
	}
	repository, user := t.TempDir(), t.TempDir()
	checkout, err := os.Getwd()
	require.NoError(t, err)
	run := func(dir string, argv ...string) string {
		t.Helper()
		command := exec.Command(argv[0], argv[1:]...)
		command.Dir = dir
		// Fixed dates give the same files the same version, so the module cache does not grow with each run.
		command.Env = append(os.Environ(),
			"GIT_AUTHOR_DATE=2026-01-01T00:00:00Z", "GIT_COMMITTER_DATE=2026-01-01T00:00:00Z",
			"GOPRIVATE="+module, "GIT_CONFIG_COUNT=1",
			"GIT_CONFIG_KEY_0=url.file://"+repository+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module)
		var stderr strings.Builder
		command.Stderr = &stderr
		out, err := command.Output()
		require.NoError(t, err, "%v: %s", argv, &stderr)
		return strings.TrimSpace(string(out))
	}

	run(repository, "git", "init", "--quiet")
	run(repository, "git", "--work-tree", checkout, "add", "--all")
	run(repository, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--quiet", "--message", "Snapshot")

	program := samples(read(t, "README.md"), "go")[0]
	require.NoError(t, os.WriteFile(filepath.Join(user, "main.go"), []byte(program), 0o600))
	run(user, "go", "mod", "init", "example.com/user")
	run(user, "go", "get", module+"/primitives@"+run(repository, "git", "rev-parse", "HEAD"))

	demo := docker.Run(t, "demo", "")
	assert.Equal(t, "done\ndenied (verb): remove node-a/"+demo.Name+": link 1 grant 1 allows only the verbs stop",
		run(user, "go", "run", ".", demo.Name))
	assert.Equal(t, "exited", docker.State(t, demo.ID))
}
