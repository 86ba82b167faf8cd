package clients_test

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/capdock/capdock/internal/testing/realengine"
)

// python is the one that Debian's packages are installed for.
const python = "/usr/bin/python3"

var (
	fastExecs = flag.Int("clients.execs", 2000, "how many execs docker-py makes on each listener")
	longRuns  = flag.Int("clients.runs", 3, "how many containers with long logs docker-py runs on each listener")
)

func needDockerPy(t *testing.T) { need(t, "python3-docker", python, "-c", "import docker") }

func script(name string, args ...string) []string {
	return append([]string{python, "testdata/" + name + ".py"}, args...)
}

func TestDockerPyWorksAsOnTheEngine(t *testing.T) {
	needDocker(t)
	needDockerPy(t)
	w := newWorld(t)
	web := w.startService()
	inspect := func(host string) string { return w.ok(w.run(host, "", script("describe", web.Name)...)) }
	sameButWithheld(t, "inspect", inspect(w.raw), inspect(w.unix))

	told := w.ok(w.same("", script("tour", w.team)...))
	for _, want := range []string{
		web.Name, `logs b'line 1\nline 2\nline 3\n'`, `exec 0 (b'hello\n', b'careful\n')`, `failure 3 b'oops\n'`, "streamed 300000",
		"pause paused", "unpause running", "stop exited", "start running", "restart running", "kill 137", "absent 404",
	} {
		assert.Contains(t, told, want)
	}
}

func TestDockerPyRunsContainersAsOnTheEngine(t *testing.T) {
	needDockerPy(t)
	w := newWorld(t)
	t.Cleanup(func() {
		for _, id := range w.containers() {
			w.engine.RemoveLater(t, id)
		}
	})
	assert.Equal(t, ran{Stdout: `b'line 1\nline 2\n'
failed 3 b'oops\n'
detached running b'a'
copied b'some text'
`}, w.same("", script("run", w.engine.Image(t), w.team)...))

	for _, host := range w.gateways() { // on its own socket, Docker 20.10 sometimes drops most of them
		assert.Equal(t, strings.Repeat("20000\n", *longRuns), w.ok(w.run(host, "", script("run_long", w.engine.Image(t), w.team, fmt.Sprint(*longRuns))...)))
	}

	w.refused(w.run(w.unix, "", script("run_privileged", w.engine.Image(t), w.team)...), "greeter differs in privileged")
	assert.Empty(t, w.containers())
}

// docker-py silently drops output that arrives together with the reply's header, and the shim is fast enough for that.
func TestDockerPyGetsEveryByteOfFastExecs(t *testing.T) {
	needDockerPy(t)
	w := newWorld(t)
	box := w.start("box", plain)
	for _, host := range w.gateways() {
		assert.Equal(t, ran{Stdout: fmt.Sprintln(*fastExecs, "whole")}, w.run(host, "", script("execs", box.Name, fmt.Sprint(*fastExecs))...), host)
	}
	for _, e := range w.engine.Events(t, box.ID) {
		assert.NotContains(t, e.Action, "/probe emit", "the command went past the shim")
	}
}

func TestTeardownThatSwallowsNotFoundFailsOnAnotherTeamsContainer(t *testing.T) {
	needDockerPy(t)
	w := newWorld(t)
	own, stranger := w.start("box", plain), w.startStranger()
	for _, reference := range []string{stranger.Name, stranger.ID, stranger.ID[:12], stranger.ID[:8]} {
		r := w.run(w.unix, "", script("teardown", reference)...)
		w.refused(r, "403")
		assert.Empty(t, r.Stdout)
	}
	assert.Equal(t, "running", w.state(stranger))

	assert.Equal(t, ran{Stdout: "removed\n"}, w.run(w.unix, "", script("teardown", own.Name)...))
	assert.Equal(t, realengine.Gone, w.state(own))
	assert.Equal(t, ran{Stdout: "gone already\n"}, w.run(w.unix, "", script("teardown", own.Name)...))
}
