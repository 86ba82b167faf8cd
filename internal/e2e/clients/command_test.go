package clients_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/capdock/capdock/internal/testing/realengine"
)

func needDocker(t *testing.T) { need(t, "docker.io", "docker", "--version") }

func (w *world) docker(host string, args ...string) ran {
	w.t.Helper()
	return w.run(host, "", append([]string{"docker"}, args...)...)
}

func TestDockerCommandReadsAsOnTheEngine(t *testing.T) {
	needDocker(t)
	w := newWorld(t)
	web := w.startService()
	terminal := w.start("terminal", `{"Tty": true, "Cmd": ["/probe", "lines", "2", "--then", "exit", "7"], "Labels": {"team": "$TEAM"}}`)
	assert.Equal(t, "7\n", w.ok(w.same("", "docker", "wait", terminal.Name)))

	ps := "ps --filter label=team=" + w.team + " --format {{.ID}},{{.Names}},{{.Image}},{{.State}},{{.Ports}},{{.Networks}},{{.CreatedAt}}"
	for line, want := range map[string]string{
		ps:                               "127.0.0.1:",
		ps + " --all":                    terminal.Name,
		ps + " --filter status=exited":   terminal.Name,
		ps + " --filter name=web$":       web.Name,
		"logs " + web.Name:               "line 1\nline 2\nline 3\n",
		"logs --timestamps " + web.ID:    "Z line 1\n",
		"logs --tail 2 " + web.ID[:12]:   "line 3\n",
		"logs --follow " + terminal.Name: "line 1\r\nline 2\r\n",
		"port " + web.Name:               "80/tcp -> 127.0.0.1:",
		"inspect -f {{.Id}} " + web.Name: web.ID,
		"inspect -f {{.NetworkSettings.IPAddress}} " + web.Name:    ".",
		"stats --no-stream --format {{.Name}},{{.ID}} " + web.Name: web.Name,
	} {
		assert.Contains(t, w.ok(w.same("", strings.Fields("docker "+line)...)), want, line)
	}
	for _, verb := range []string{"logs", "stop", "container inspect"} {
		assert.Contains(t, w.same("", strings.Fields("docker "+verb+" "+w.team+"-absent")...).Stderr, "No such container")
	}
	assert.Contains(t, w.same("", "docker", "inspect", w.team+"-absent").Stderr, "o such object")

	inspect := func(host string) string {
		return strings.Trim(w.ok(w.docker(host, "inspect", web.Name)), "[]\n")
	}
	sameButWithheld(t, "inspect", inspect(w.raw), inspect(w.unix))
	assert.Contains(t, inspect(w.raw), "hunter2")
	assert.NotContains(t, inspect(w.unix), "hunter2")

	assert.Contains(t, w.ok(w.docker(w.unix, "version")), "capdock gateway")
	assert.Contains(t, w.ok(w.docker(w.unix, "info")), "capdock gateway")
	assert.Contains(t, w.ok(w.docker(w.unix, "stats", "--no-stream")), web.Name)
	assert.Contains(t, w.ok(w.docker(w.unix, "network", "ls")), "bridge")
}

func TestDockerCommandExecsAsOnTheEngine(t *testing.T) {
	needDocker(t)
	w := newWorld(t)
	box := w.start("box", plain)
	exec := func(stdin, line string) ran {
		return w.same(stdin, strings.Fields("docker exec "+strings.Replace(line, "BOX", box.Name, 1))...)
	}
	assert.Equal(t, ran{"hello\n", "careful\n", 0}, exec("", "BOX /probe echo hello --then stderr careful"))
	assert.Equal(t, ran{"", "oops\n", 3}, exec("", "BOX /probe exit 3 oops"))
	assert.Equal(t, ran{}, exec("", "--detach BOX /probe exit 3 oops"))
	assert.Len(t, exec("", "BOX /probe emit 3000000").Stdout, 3000000)
	input := strings.Repeat("\x00binary\xff\r\n", 30000)
	assert.Equal(t, ran{Stdout: input}, exec(input, "--interactive BOX /probe cat"))

	w.refused(w.docker(w.unix, "exec", box.Name, "/probe", "write", "/tmp/mark", "x"), "declare")
	assert.Contains(t, w.docker(w.raw, "exec", box.Name, "/probe", "read", "/tmp/mark").Stderr, "no such file")
	w.refused(w.docker(w.unix, "exec", "--tty", box.Name, "/probe", "emit", "1"), "leave out -t")
}

func TestDockerCommandChangesOnlyItsOwnContainers(t *testing.T) {
	needDocker(t)
	w := newWorld(t)
	own, stranger := w.start("box", plain), w.startStranger()
	assert.Equal(t, own.Name+"\n", w.ok(w.docker(w.unix, "ps", "--all", "--format", "{{.Names}}")))
	for _, step := range []struct{ line, state string }{
		{"pause", "paused"}, {"unpause", "running"}, {"stop -t 30", "exited"}, {"stop", "exited"}, {"start", "running"},
		{"restart", "running"}, {"kill", "exited"}, {"start", "running"}, {"rm --force", realengine.Gone},
	} {
		w.refused(w.docker(w.unix, strings.Fields(step.line+" "+stranger.Name)...), "denied")
		assert.Equal(t, "running", w.state(stranger), step.line)
		assert.Equal(t, ran{Stdout: own.Name + "\n"}, w.docker(w.unix, strings.Fields(step.line+" "+own.Name)...), step.line)
		assert.Equal(t, step.state, w.state(own), step.line)
	}
}
