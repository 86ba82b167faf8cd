package clients_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/realengine"
)

const project = `
services:
  web:
    image: %q
    command: [/probe, lines, "3", --then, stderr, ready, --then, sleep]
    volumes: ["data:/data"]
volumes:
  data: {}
`

func TestComposeWorksOnAProjectThatIsUp(t *testing.T) {
	needDocker(t)
	need(t, "docker-compose", "docker-compose", "--version")
	w := newWorld(t)
	file := filepath.Join(w.home, "compose.yaml")
	require.NoError(t, os.WriteFile(file, fmt.Appendf(nil, project, w.engine.Image(t)), 0o600))
	compose := func(line string) []string {
		return append([]string{"docker-compose", "--project-name", w.team, "--file", file}, strings.Fields(line)...)
	}
	t.Cleanup(func() { w.ok(w.run(w.raw, "", compose("down --volumes")...)) })
	w.ok(w.run(w.raw, "", compose("up --detach")...))
	web := realengine.Container{ID: strings.TrimSpace(w.ok(w.same("", compose("ps --quiet")...)))}
	w.awaitReady(web.ID)

	// The table's widths depend on the command, which is withheld.
	assert.Regexp(t, w.team+`.web.1 +Up`, w.ok(w.run(w.unix, "", compose("ps")...)))
	assert.Contains(t, w.ok(w.same("", compose("logs --no-color --timestamps")...)), "Z line 3\n")
	assert.Equal(t, ran{"hello\n", "careful\n", 0}, w.same("", compose("exec -T web /probe echo hello --then stderr careful")...))
	assert.Equal(t, ran{Stdout: "input"}, w.run(w.unix, "input", compose("exec -T web /probe cat")...))
	assert.Equal(t, ran{"", "oops\n", 3}, w.run(w.unix, "", compose("exec -T web /probe exit 3 oops")...))

	started := func() string { return w.ok(w.docker(w.raw, "inspect", "-f", "{{.State.StartedAt}}", web.ID)) }
	before := started()
	w.ok(w.run(w.unix, "", compose("restart")...))
	assert.NotEqual(t, before, started())
	assert.Equal(t, "running", w.state(web))
	w.ok(w.run(w.tcp, "", compose("stop")...))
	assert.Equal(t, "exited", w.state(web))
	assert.Contains(t, w.ok(w.run(w.unix, "", compose("ps")...)), "Exit ")
}
