//go:build linux && !race

package limits_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/forge"
	"github.com/capdock/capdock/internal/testing/relay"
	"github.com/capdock/capdock/primitives/primitivestest"
)

// A lesson is a program under `capdock learn`, on an engine with the container "box".
type lesson struct {
	*primitivestest.Engine
	t        *testing.T
	dir      string
	requests []*http.Request

	draft, report string
}

func newLesson(t *testing.T) *lesson {
	e := primitivestest.NewEngine(t, primitivestest.EngineConfig{Containers: []primitivestest.Container{{Name: "box"}}})
	return &lesson{Engine: e, t: t, dir: relay.Folder(t)}
}

func (l *lesson) post(target, body string) {
	r := must(http.NewRequestWithContext(l.t.Context(), http.MethodPost, "http://docker"+target, strings.NewReader(body)))
	r.Header.Set("Content-Type", "application/json")
	l.requests = append(l.requests, r)
}

func (l *lesson) exec(env []string, argv ...string) {
	l.post("/containers/box/exec", forge.JSON(map[string][]string{"Cmd": argv, "Env": env}))
}

// learn sends the requests, each of which must reach the engine and succeed. If the report has findings, it is the error.
func (l *lesson) learn() error {
	// The program only says where the socket is, and waits.
	pipe := filepath.Join(l.t.TempDir(), "pipe")
	require.NoError(l.t, syscall.Mkfifo(pipe, 0o600))
	sent := make(chan error, 1)
	go func() {
		socket := strings.TrimSpace(strings.TrimPrefix(string(must(os.ReadFile(pipe))), "unix://"))
		sent <- errors.Join(l.send(socket), os.WriteFile(pipe, nil, 0o600))
	}()
	var err error
	l.report, err = output(l.t, "learn", "--out", l.dir, "--host", relay.Host(l.t, l.Dial), "sh", "-c", `echo "$DOCKER_HOST" >"$0"; cat "$0"`, pipe)
	l.draft = string(must(os.ReadFile(filepath.Join(l.dir, "capdock.yaml"))))
	if err != nil {
		return err
	}
	require.NoError(l.t, <-sent)
	if strings.Contains(l.report, "\n  - ") {
		return errors.New(l.report)
	}
	return nil
}

func (l *lesson) send(socket string) error {
	transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", socket) }}
	defer transport.CloseIdleConnections()
	for _, r := range l.requests {
		reply, err := transport.RoundTrip(r)
		if err != nil {
			return err
		}
		body, err := io.ReadAll(reply.Body)
		if err = errors.Join(err, reply.Body.Close()); err != nil {
			return err
		}
		if reply.StatusCode >= http.StatusBadRequest {
			return fmt.Errorf("%s: %.200s", r.URL.Path, body)
		}
	}
	return nil
}

// wrote returns how often the draft has some text.
func (l *lesson) wrote(text string) int { return strings.Count(l.draft, text) }

// learnsOnlyIfQuiet checks that the draft has the text if, and only if, nothing is reported.
func (l *lesson) learnsOnlyIfQuiet(text string) error {
	err := l.learn()
	require.Equal(l.t, err == nil, l.wrote(text) > 0, "the report: %v", err)
	return err
}

// remembered passes values in variables that are not kept, and then the first of them as a plain word.
func remembered(t *testing.T, values []string, perCall int) error {
	l := newLesson(t)
	for i := 0; i < len(values); i += perCall {
		var env []string
		for j, value := range values[i:min(i+perCall, len(values))] {
			env = append(env, fmt.Sprintf("V%d=%s", j%8, value))
		}
		l.exec(env, "work")
	}
	l.exec(nil, "login", values[0])
	err := l.learn()
	require.Zero(t, l.wrote(values[0]), "a password was written")
	if strings.Contains(l.report, "can be remembered") {
		return err
	}
	return nil
}

func TestLearn(t *testing.T) {
	check(t, []limit{
		{name: "different calls", at: 2048, refusal: "2048 execs and creates", cpu: 15 * time.Second, try: func(t *testing.T, n int) error {
			l := newLesson(t)
			for i := range n {
				l.exec(nil, "sleep", fmt.Sprint(i+1))
			}
			l.exec(nil, "sleep", "1") // which takes no more room
			err := l.learn()
			require.Equal(t, 1, l.wrote("min: 1, max: 2048}"))
			return err
		}},
		// What is kept beside a container's label is under 1 KiB.
		{name: "KiB of labels on each of 16 containers", at: 1023, refusal: "16 MiB", mib: 384, try: func(t *testing.T, n int) error {
			l := newLesson(t)
			for _, name := range each(16, "web-%02d") {
				l.Add(primitivestest.Container{Name: name, Labels: map[string]string{"a": x(n * KiB)}})
				l.post("/containers/"+name+"/restart", "")
			}
			err := l.learnsOnlyIfQuiet("web-15")
			require.GreaterOrEqual(t, l.wrote("web-"), 15)
			return err
		}},
		// What an entry has beside its word is under 1 KiB, so 3 MiB hold 24 of these.
		{name: "entries of 127 KiB", at: 24, refusal: "3 MiB", mib: 384, cpu: 30 * time.Second, try: func(t *testing.T, n int) error {
			l := newLesson(t)
			for _, program := range each(n, "p%d") {
				l.exec(nil, program, strings.Repeat("/", 127*KiB))
			}
			err := l.learn()
			require.Equal(t, 24, l.wrote("argv: "))
			require.NoError(t, run(t, "validate", "--config", filepath.Join(l.dir, "capdock.yaml")))
			return err
		}},
		{name: "widened draft", at: 4 * MiB, refusal: "larger than 4 MiB, so it was left as it is", mib: 384, cpu: 10 * time.Second, try: func(t *testing.T, n int) error {
			l := newLesson(t)
			head := fmt.Sprintf("nodes: {a: %q}\n\ngateway:\n  app:\n    socket: run/docker.sock\n    allow:\n      - {containers: [box], verbs: [stop]} # ", relay.Host(t, l.Dial))
			before := fill(n-len(", restart"), head, "x", "\n")
			require.NoError(t, os.WriteFile(filepath.Join(l.dir, "capdock.yaml"), []byte(before), 0o600))
			l.post("/containers/box/restart", "")
			err := l.learnsOnlyIfQuiet("[stop, restart]")
			require.Equal(t, err != nil, l.draft == before)
			return err
		}},
		{name: "grants", at: 64, refusal: "65 grants; a link holds at most 64", try: func(t *testing.T, n int) error {
			l := newLesson(t)
			for _, name := range each(n, "c%d") {
				l.Add(primitivestest.Container{Name: name})
				l.post("/containers/"+name+"/exec", `{"Cmd": ["`+name+`"]}`)
			}
			err := l.learn()
			require.Equal(t, n, l.wrote("- containers: "))
			return err
		}},
		{name: "body", at: 256 * KiB, far: huge, refusal: "larger than 256 KiB", try: func(t *testing.T, n int) error {
			l := newLesson(t)
			l.post("/containers/box/exec", fill(n, `{"Cmd":["look"]`, " ", "}"))
			return l.learnsOnlyIfQuiet("argv: [look]")
		}},
		{name: "query", at: 64 * KiB, far: 512 * KiB, refusal: "longer than 64 KiB", try: func(t *testing.T, n int) error {
			l := newLesson(t)
			l.post("/containers/box/restart?t="+strings.Repeat("0", n-len("t=")), "")
			return l.learnsOnlyIfQuiet("verbs: [restart]")
		}},
		{name: "passwords", at: 1024, refusal: "1024, or 1 MiB", try: func(t *testing.T, n int) error {
			return remembered(t, each(n, "value-%04d"), 8)
		}},
		{name: "passwords in bytes", at: MiB, refusal: "1024, or 1 MiB", try: func(t *testing.T, n int) error {
			const first = "value-first"
			return remembered(t, append([]string{first, x(n - 7*128*KiB - len(first))}, each(7, "%d"+x(128*KiB-1))...), 1)
		}},
		{name: "shortest value that is withheld", at: 8, past: 7, refusal: cut, try: func(t *testing.T, n int) error {
			l := newLesson(t)
			l.exec([]string{"V=" + x(n)}, "work")
			l.exec(nil, "login", "as:"+x(n))
			require.ErrorContains(t, l.learn(), "--keep-env V")
			return cutIf(l.wrote(x(n)) > 0)
		}},
		{name: "shortest password that is withheld as a word", at: 5, past: 4, refusal: cut, try: func(t *testing.T, n int) error {
			l := newLesson(t)
			l.exec([]string{"PASSWORD=" + x(n)}, "work")
			l.exec(nil, "login", x(n))
			require.ErrorContains(t, l.learn(), "will refuse the password")
			return cutIf(l.wrote(x(n)) > 0)
		}},
		{name: "shortest secret", at: 12, past: 11, refusal: "at least 12 characters", try: func(t *testing.T, n int) error {
			l := newLesson(t)
			l.exec([]string{"PASSWORD=" + x(n)}, "work")
			err := l.learn()
			require.Equal(t, 1, l.wrote("PASSWORD: {from: caller}"))
			return err
		}},
		{name: "fewest digits of an ID", at: 12, past: 11, refusal: "at least 12", try: func(t *testing.T, n int) error {
			l := newLesson(t)
			l.post("/containers/"+l.Add(primitivestest.Container{Name: "web"})[:n]+"/restart", "")
			err := l.learn()
			require.Equal(t, 1, l.wrote("containers: [web]"))
			return err
		}},
		{name: "sets of combinations", at: 4, refusal: cut, try: func(t *testing.T, n int) error {
			l := newLesson(t)
			for _, path := range each(n, "/%d") {
				l.exec(nil, "cp", path, path+".old")
			}
			require.NoError(t, l.learn())
			joined := l.wrote("combinations of values that were not seen") == 1
			require.Equal(t, map[bool]int{false: n, true: 1}[joined], l.wrote("argv: "))
			return cutIf(joined)
		}},
		{name: "names with one beginning", at: 8, refusal: cut, try: func(t *testing.T, n int) error {
			l := newLesson(t)
			for i := range n {
				l.post(fmt.Sprintf("/containers/create?name=job-%c", 'a'+i), `{"Image": "app:1"}`)
			}
			require.NoError(t, l.learn())
			joined := l.wrote("containers: [job-*]") == 1
			require.Equal(t, map[bool]int{false: n, true: 1}[joined], l.wrote("job-"))
			return cutIf(joined)
		}},
		{name: "word in an entry's name", at: 32, refusal: cut, try: func(t *testing.T, n int) error {
			l := newLesson(t)
			l.exec(nil, x(n))
			require.NoError(t, l.learn())
			require.Equal(t, []int{1, 1}, []int{l.wrote("argv: [" + x(n) + "]"), l.wrote("commands: [" + x(32) + "]")})
			return cutIf(l.wrote(" "+x(n)+":") == 0)
		}},
		{name: "findings under one heading", at: 40, refusal: "and more, which --json lists", try: func(t *testing.T, n int) error {
			l := newLesson(t)
			for _, key := range each(n, "key%d") {
				l.post("/containers/box/restart?"+key+"=1", "")
			}
			err := l.learn()
			require.Equal(t, 40, strings.Count(l.report, "is not supported"))
			if strings.Contains(l.report, "and more") {
				return err
			}
			return nil
		}},
	})
}
