package engines_test

import (
	"context"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/internal/testing/treetest"
	"github.com/capdock/capdock/primitives/gateway"
)

type printed struct {
	stdout, stderr string
	code           int
}

// dockerCommand returns a function that runs the docker command against a gateway.
func (w *world) dockerCommand(s setup) func(args ...string) printed {
	t := w.t
	program, err := exec.LookPath("docker")
	if err != nil {
		realtest.Unavailable(t, err)
	}
	dir, err := os.MkdirTemp("", "gateway") // a socket's path is limited to about 100 bytes
	require.NoError(t, err)
	listener, err := net.Listen("unix", filepath.Join(dir, "docker.sock"))
	require.NoError(t, err)
	server := &http.Server{Handler: gateway.New(w.client(s), gateway.Options{})}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _, _ = server.Close(), os.RemoveAll(dir) })
	return func(args ...string) printed {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		var stdout, stderr strings.Builder
		cmd := exec.CommandContext(ctx, program, args...)
		cmd.Env = []string{"DOCKER_HOST=unix://" + listener.Addr().String(), "DOCKER_CONFIG=" + dir}
		cmd.Stdout, cmd.Stderr = &stdout, &stderr
		_ = cmd.Run() // the exit code tells
		return printed{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
	}
}

func (contract) DockerRunGetsAllOutputAndTheExitCode(t *testing.T, w *world) {
	image, docker := w.daemon.Image(t), w.dockerCommand(setup{catalog: `
profiles:
  fail: {image: $IMAGE, argv: [/probe, exit, "3", oops], auto_remove: true, shim: false}
  flood: {image: $IMAGE, argv: [/probe, emit, "5000000"], auto_remove: true, shim: false}
  greet: {image: $IMAGE, argv: [/probe, echo, hello], shim: false}
`})
	for range 3 {
		assert.Equal(t, printed{"", "oops\n", 3}, docker("run", "--rm", image, "/probe", "exit", "3", "oops"))
	}
	flood := docker("run", "--rm", "--name", w.name("flood"), "-m", "512m", "--network", "none", image, "/probe", "emit", "5000000")
	assert.Equal(t, printed{}, printed{"", flood.stderr, flood.code})
	assert.Equal(t, 5000000, len(flood.stdout))
	assert.False(t, w.exists("/containers/"+w.name("flood")+"/json"))

	refused := docker("run", "--name", w.name("a"), "--privileged", image, "/probe", "echo", "hello")
	assert.Equal(t, 125, refused.code)
	assert.Contains(t, refused.stderr, "greet differs in privileged")
	assert.False(t, w.exists("/containers/"+w.name("a")+"/json"))

	require.Empty(t, docker("create", "--name", w.name("a"), image, "/probe", "echo", "hello").stderr)
	for range 5 {
		assert.Equal(t, printed{stdout: "hello\n"}, docker("start", "-a", w.name("a")))
	}
}

func (contract) DockerCpCopiesUnderRoots(t *testing.T, w *world) {
	docker := w.dockerCommand(setup{shim: true, catalog: `
profiles: {box: {image: $IMAGE, tmpfs: [/work]}}
roots: {work: {path: /work}}
`})
	started := docker("run", "-d", w.daemon.Image(t))
	require.Equal(t, printed{stdout: started.stdout}, started)
	c := strings.TrimSpace(started.stdout)
	tree := treetest.Tree{"run": "#!/bin/sh", "src/a.txt": "one", "empty/": "", "latest": "-> src/a.txt"}
	from, to := tree.Write(t, t.TempDir()), t.TempDir()
	for _, ends := range [][2]string{
		{from, c + ":/work/app"}, {from + "/src/.", c + ":/work"}, {from + "/src/a.txt", c + ":/work/b.txt"},
		{c + ":/work/app", to + "/whole"}, {c + ":/work/app/.", to + "/inside"}, {c + ":/work/a.txt", to}, {c + ":/work/b.txt", to + "/c.txt"},
	} {
		require.Equal(t, printed{}, docker("cp", ends[0], ends[1]), ends)
	}
	want := treetest.Tree{"a.txt": "one", "c.txt": "one"}
	for name, content := range tree {
		want["whole/"+name], want["inside/"+name] = content, content
	}
	assert.Contains(t, docker("cp", c+":/etc/passwd", to).stderr, "under roots:")
	assert.Equal(t, want, treetest.OfFolder(t, to))
}
