package learn_test

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/app/config"
	"github.com/capdock/capdock/internal/app/learn"
	"github.com/capdock/capdock/internal/testing/relay"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/gateway"
	"github.com/capdock/capdock/primitives/primitivestest"
)

// A request is one call of Docker's API.
type request struct{ method, path, body string }

func post(path string) request { return request{http.MethodPost, path, ""} }
func get(path string) request  { return request{http.MethodGet, path, ""} }

func quoted(words ...string) string {
	text, _ := json.Marshal(words)
	return string(text)
}

// execIn is an exec with more keys, which begin with a comma.
func execIn(container, more string, argv ...string) request {
	return request{http.MethodPost, "/containers/" + container + "/exec", `{"Cmd": ` + quoted(argv...) + more + "}"}
}

func exec(argv ...string) request { return execIn("web", "", argv...) }

func create(name, more string) request {
	return request{http.MethodPost, "/containers/create?name=" + name, `{"Image": "app:1"` + more + "}"}
}

// A school learns from requests to an engine in memory, and tries them on the draft.
type school struct {
	require.TestingT
	engine  *primitivestest.Engine
	options learn.Options
	socket  string
	report  *learn.Report
}

func newSchool(t *testing.T) *school {
	e := primitivestest.NewEngine(t, primitivestest.EngineConfig{Folders: []string{"/work"}, Containers: []primitivestest.Container{
		{Name: "web", Labels: map[string]string{"team": "blue"}}, {Name: "db"}, {Name: "cache"}, {Name: "job-9999"},
		{Name: "monitor", Hazards: []capability.Hazard{capability.Privileged}},
	}})
	return &school{TestingT: t, engine: e, socket: filepath.Join(relay.Folder(t), "sock"), options: learn.Options{
		Dir: relay.Folder(t), Name: "app", Head: fmt.Sprintf("nodes: {local: %q}\n", relay.Host(t, e.Dial)),
	}}
}

func (s *school) path() string { return filepath.Join(s.options.Dir, config.DefaultName) }

func (s *school) draft() string {
	text, err := os.ReadFile(s.path())
	require.NoError(s, err)
	return string(text)
}

// live returns the draft without its comments.
func (s *school) live() string {
	var lines []string
	for line := range strings.Lines(s.draft()) {
		line, _, _ = strings.Cut(line, "# ")
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

func (s *school) edit(from, to string) {
	require.Contains(s, s.draft(), from)
	require.NoError(s, os.WriteFile(s.path(), []byte(strings.ReplaceAll(s.draft(), from, to)), 0o600))
}

// told returns the report's findings of one kind.
func (s *school) told(kind learn.Kind) (text string) {
	for _, f := range s.report.Findings {
		if f.Kind == kind {
			text += f.Text + "\n"
		}
	}
	return text
}

// watch runs a program that sends requests with send, which returns each reply's body.
func (s *school) watch(program func(send func(request) string)) {
	listener, err := net.Listen("unix", s.socket)
	require.NoError(s, err)
	watcher, err := learn.Watch(listener, s.options)
	require.NoError(s, err)
	transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", s.socket) }}
	defer transport.CloseIdleConnections()
	program(func(r request) string {
		out, err := http.NewRequest(r.method, "http://docker/v1.41"+r.path, strings.NewReader(r.body))
		require.NoError(s, err)
		out.Header.Set("Content-Type", "application/json")
		reply, err := transport.RoundTrip(out)
		require.NoError(s, err)
		defer reply.Body.Close()
		body, err := io.ReadAll(reply.Body)
		require.NoError(s, err)
		return string(body)
	})
	s.report, err = watcher.Finish()
	require.NoError(s, err)
}

// learn also removes the containers that the requests made.
func (s *school) learn(requests ...request) {
	defer s.restore()()
	s.watch(func(send func(request) string) {
		for _, r := range requests {
			send(r)
		}
	})
}

func (s *school) restore() func() {
	had := map[string]bool{}
	for _, c := range s.engine.Containers() {
		had[c.Name] = true
	}
	return func() {
		for _, c := range s.engine.Containers() {
			if !had[c.Name] {
				s.engine.Remove(c.Name)
			}
		}
	}
}

// try sends requests to a gateway that serves the draft, and returns the replies.
func (s *school) try(requests ...request) (replies []*httptest.ResponseRecorder) {
	defer s.restore()()
	c, err := config.Load(s.path())
	require.NoError(s, err, s.draft())
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(s, err)
	enforcer, err := enforce.New(enforce.Config{Keys: []ed25519.PublicKey{public}})
	require.NoError(s, err)
	fleet, err := primitives.New(primitives.Config{Enforcer: enforcer, Catalog: c.Catalog, Nodes: map[string]primitives.Node{"local": {Dial: s.engine.Dial}}})
	require.NoError(s, err)
	defer fleet.Close()
	token, err := capability.Mint(private, capability.Spec{TTL: time.Hour, Grants: c.Gateways["app"].Allow, Caveats: c.Gateways["app"].Caveats})
	require.NoError(s, err)
	client, err := fleet.Client(context.Background(), token, "local")
	require.NoError(s, err)
	handler := gateway.New(client, gateway.Options{})
	for _, r := range requests {
		replies = append(replies, httptest.NewRecorder())
		handler.ServeHTTP(replies[len(replies)-1], httptest.NewRequest(r.method, r.path, strings.NewReader(r.body)))
	}
	return replies
}

func (s *school) allows(requests ...request) {
	for i, reply := range s.try(requests...) {
		require.NotContains(s, []int{http.StatusForbidden, http.StatusBadRequest, http.StatusInternalServerError}, reply.Code, "%v: %s\n%s", requests[i], reply.Body, s.draft())
	}
}

func (s *school) denies(requests ...request) {
	before := len(s.engine.Changes())
	for i, reply := range s.try(requests...) {
		require.Equal(s, http.StatusForbidden, reply.Code, "%v: %s\n%s", requests[i], reply.Body, s.draft())
	}
	require.Len(s, s.engine.Changes(), before)
}
