package service_test

import (
	"bufio"
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/internal/app/config"
	"github.com/capdock/capdock/internal/app/service"
	"github.com/capdock/capdock/internal/testing/relay"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

const (
	// patience is for what takes milliseconds on an idle machine.
	patience, poll = 60 * time.Second, 10 * time.Millisecond

	// Each node is replaced with the site's engine in memory.
	oneNode  = "nodes: {local: unix://./played.sock}\nshim: none\naudit: audit.jsonl\n"
	trusting = "keys: [issuer.key.pub]\n"
	stored   = "store: {sqlite: capdock.db}\napprovers: [approver.pub]\n"
	declared = `
commands:
  hello: {argv: [hello], effect: read}
  hold: {argv: [hold], effect: write}
  flood: {argv: [flood], effect: read, output: raw}
  drop: {argv: [hello, drop], effect: destructive, confirm: true}
`
)

// allowing returns a gateway section whose entry app has these verbs, and every command, on these containers.
func allowing(containers, verbs string) string {
	return "gateway:\n  app:\n    socket: run/app/docker.sock\n    allow: [{containers: [" + containers + "], verbs: [" + verbs + "], commands: ['*']}]\n"
}

// A site is a server in a folder of its own, in front of an engine in memory.
type site struct {
	*testing.T
	*service.Service
	dir              string
	issuer, approver ed25519.PrivateKey
	engine           *primitivestest.Engine
	system           *config.System
	address          string // of the HTTP listener
	stop             func() error

	// The command hold says that it has begun, and runs until it is let go.
	begun chan struct{}
	letGo func()
}

func newSite(t *testing.T, containers ...primitivestest.Container) *site {
	t.Helper()
	dir := relay.Folder(t)
	if containers == nil {
		containers = []primitivestest.Container{{Name: "web-1"}, {Name: "web-2"}, {Name: "db"}}
	}
	released := make(chan struct{})
	s := &site{T: t, dir: dir, begun: make(chan struct{}, 16), letGo: sync.OnceFunc(func() { close(released) })}
	s.issuer, s.approver = s.keygen("issuer.key.pub"), s.keygen("approver.pub")
	s.engine = primitivestest.NewEngine(t, primitivestest.EngineConfig{Containers: containers})
	s.engine.Handle([]string{"hello"}, primitivestest.Reply("hello\n", "", 0))
	s.engine.Handle([]string{"hold"}, func(ctx context.Context, _ primitivestest.Process) int {
		s.begun <- struct{}{}
		select {
		case <-released:
		case <-ctx.Done():
		}
		return 0
	})
	s.engine.Handle([]string{"flood"}, func(ctx context.Context, p primitivestest.Process) int {
		s.begun <- struct{}{}
		for chunk := make([]byte, 32<<10); ctx.Err() == nil; {
			if _, err := p.Stdout.Write(chunk); err != nil {
				break
			}
		}
		return 0
	})
	return s
}

func serve(t *testing.T, yaml string) *site {
	t.Helper()
	t.Parallel()
	return newSite(t).serve(yaml, service.Options{})
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

func (s *site) write(name, text string) {
	require.NoError(s, os.WriteFile(s.path("new"), []byte(text), 0o600))
	require.NoError(s, os.Rename(s.path("new"), s.path(name)))
}

func (s *site) read(name string) string {
	data, err := os.ReadFile(s.path(name))
	require.NoError(s, err)
	return string(data)
}

func (s *site) keygen(file string) ed25519.PrivateKey {
	public, key, err := ed25519.GenerateKey(nil)
	require.NoError(s, err)
	der, err := x509.MarshalPKIXPublicKey(public)
	require.NoError(s, err)
	s.write(file, string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})))
	return key
}

func (s *site) load(yaml string) (*config.Config, error) {
	s.write("capdock.yaml", yaml)
	c, err := config.Load(s.path("capdock.yaml"))
	if err == nil {
		for name := range c.Nodes {
			c.Nodes[name] = primitives.Node{Dial: s.engine.Dial}
		}
	}
	return c, err
}

func (s *site) reload(yaml string) error {
	return s.Reload(func() (*config.Config, error) { return s.load(yaml) })
}

func (s *site) serve(yaml string, options service.Options) *site {
	s.Helper()
	c, err := s.load(yaml)
	require.NoError(s, err)
	s.system, err = c.Open(s.Context())
	require.NoError(s, err)
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	s.Service = service.New(s.system, options)
	listener, err := service.Listen(s.Context(), config.Serve{Listen: "127.0.0.1:0"})
	require.NoError(s, err)
	require.NoError(s, s.OpenGateways(s.Context()))
	ctx, cancel := context.WithCancel(context.Background())
	other := service.Mount{Pattern: "POST /mcp", EncodeRefusal: func(calls.Problem) []byte { return nil }}
	ended := async(func() error { return s.Serve(ctx, listener, other) })
	s.address, s.stop = listener.Addr().String(), sync.OnceValue(func() error { cancel(); return <-ended })
	s.Cleanup(func() { s.Close(); assert.NoError(s, s.stop()); assert.NoError(s, s.system.Close()) })
	return s
}

func (s *site) mint(ttl time.Duration, containers string, verbs ...capability.Verb) capability.Token {
	token, err := capability.Mint(s.issuer, capability.Spec{Subject: "app", TTL: ttl, Grants: []capability.Grant{
		{Nodes: []string{"*"}, Containers: []string{containers}, Verbs: verbs, Commands: []string{"*"}},
	}})
	require.NoError(s, err)
	return token
}

// records returns those of the audit file that are of this event.
func (s *site) records(event string) (found []enforce.Record) {
	for line := range strings.Lines(s.read("audit.jsonl")) {
		var record enforce.Record
		if json.Unmarshal([]byte(line), &record) == nil && string(record.Event) == event {
			found = append(found, record)
		}
	}
	return found
}

func (s *site) metrics() string {
	_, body := s.bearer(nil).get("/metrics")
	return body
}

func (s *site) eventually(condition func() bool, what string) {
	s.Helper()
	require.Eventually(s, condition, patience, poll, what)
}

func async[T any](do func() T) <-chan T {
	result := make(chan T, 1)
	go func() { result <- do() }()
	return result
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		require.FailNow(t, "nothing came")
	}
	return value
}

// A program is a client of the gateway.
type program struct {
	*client.Client
	t       *testing.T
	http    *http.Client
	headers map[string]string
}

// entry connects to the socket run/NAME/docker.sock.
func (s *site) entry(name string) *program {
	return s.connect("unix", s.path("run/"+name+"/docker.sock"), nil)
}

func (s *site) bearer(headers map[string]string) *program {
	return s.connect("tcp", s.address, headers)
}

func bearing(token capability.Token) map[string]string {
	return map[string]string{"Authorization": "Bearer " + token.Encode()}
}

func (s *site) connect(network, address string, headers map[string]string) *program {
	docker, err := client.New(client.WithHost(network+"://"+address), client.WithHTTPHeaders(headers))
	require.NoError(s, err)
	p := &program{Client: docker, t: s.T, headers: headers, http: &http.Client{Transport: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, address)
		},
	}}}
	s.Cleanup(func() { _ = docker.Close(); p.http.CloseIdleConnections() })
	return p
}

func (p *program) open(method, path, body string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(p.t.Context(), method, "http://localhost"+path, strings.NewReader(body))
	require.NoError(p.t, err)
	for name, value := range p.headers {
		request.Header.Set(name, value)
	}
	return p.http.Do(request)
}

// send returns the status 0 if there is no answer.
func (p *program) send(method, path, body string) (status int, answer string) {
	response, err := p.open(method, path, body)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	data, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(data)
}

func (p *program) get(path string) (int, string) { return p.send(http.MethodGet, path, "") }

// ask creates an exec, and does not start it.
func (p *program) ask(container string, argv ...string) (int, string) {
	body, _ := json.Marshal(map[string][]string{"Cmd": argv})
	return p.send(http.MethodPost, "/v1.44/containers/"+container+"/exec", string(body))
}

func (p *program) status(container string, argv ...string) int {
	status, _ := p.ask(container, argv...)
	return status
}

type ran struct {
	output string // with any error
	code   int
}

func (p *program) start(container string, argv ...string) (string, client.ExecAttachResult, error) {
	made, err := p.ExecCreate(p.t.Context(), container, client.ExecCreateOptions{Cmd: argv, AttachStdout: true, AttachStderr: true})
	if err != nil {
		return "", client.ExecAttachResult{}, err
	}
	attached, err := p.ExecAttach(p.t.Context(), made.ID, client.ExecAttachOptions{})
	return made.ID, attached, err
}

// exec returns the code -1 if it gets none.
func (p *program) exec(container string, argv ...string) ran {
	id, attached, err := p.start(container, argv...)
	if err != nil {
		return ran{err.Error(), -1}
	}
	defer attached.Close()
	var output strings.Builder
	if _, err := stdcopy.StdCopy(&output, &output, attached.Reader); err != nil {
		output.WriteString(err.Error())
		_, _ = io.Copy(io.Discard, attached.Reader)
	}
	state, err := p.ExecInspect(p.t.Context(), id, client.ExecInspectOptions{})
	if err != nil {
		return ran{output.String() + err.Error(), -1}
	}
	return ran{output.String(), state.ExitCode}
}

// events yields each event as "action container", and is closed when the stream ends.
func (p *program) events() <-chan string {
	response, err := p.open(http.MethodGet, "/events", "") //nolint:bodyclose // the reader below closes it
	require.NoError(p.t, err)
	require.Equal(p.t, http.StatusOK, response.StatusCode)
	events := make(chan string, 256)
	go func() {
		defer close(events)
		defer response.Body.Close()
		for lines := bufio.NewScanner(response.Body); lines.Scan(); {
			var event struct {
				Action string
				Actor  struct{ Attributes map[string]string }
			}
			if json.Unmarshal(lines.Bytes(), &event) == nil && event.Action != "" {
				events <- event.Action + " " + event.Actor.Attributes["name"]
			}
		}
	}()
	return events
}
