package mcpserver_test

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/internal/app/config"
	mcpserver "github.com/capdock/capdock/internal/app/mcp"
	"github.com/capdock/capdock/internal/app/queue"
	"github.com/capdock/capdock/internal/app/service"
	"github.com/capdock/capdock/internal/testing/memprobe"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

const (
	patience, poll = 15 * time.Second, 10 * time.Millisecond

	// played is the host of a node that the fixture replaces with an engine in memory.
	played = "unix:///nonexistent/played.sock"

	keysAndAudit = "keys: [issuer.pub]\napprovers: [approver.pub]\naudit: audit.jsonl\n"
	onSQLite     = "store: {sqlite: capdock.db}\n"
	twoNodes     = "nodes: {a: " + played + ", b: " + played + "}\nshim: none\n"
	declared     = `
roots: {work: {path: /work}}
commands:
  say.hello: {argv: [/probe, echo, hello], effect: read, description: Greet}
  site.show: {argv: [/probe, echo, "{site}", "{node}"], effect: read, params: {site: {type: name}, node: {type: int, max: 9, default: 1}}}
  emit: {argv: [/probe, emit, "{n}"], effect: read, max_output: 64k, params: {n: {type: int, max: 1000000}}}
  hold: {argv: [hold], effect: write}
  db.drop: {argv: [/probe, echo, dropped], effect: destructive}
  backup: {argv: [/probe, cat], effect: read, output: raw}
`
	usual = keysAndAudit + onSQLite + twoNodes + declared
)

// A site is a folder with keys and a config file, and the engines behind it.
type site struct {
	*testing.T
	dir              string
	issuer, approver ed25519.PrivateKey
	engines          map[string]*primitivestest.Engine

	// The command hold says that it has begun, and runs until it is let go or killed.
	begun, killed chan struct{}
	letGo         func()
}

func newSite(t *testing.T, yaml string) *site {
	t.Helper()
	s := &site{T: t, dir: t.TempDir(), engines: map[string]*primitivestest.Engine{}, begun: make(chan struct{}, 64), killed: make(chan struct{}, 64)}
	s.issuer, s.approver = s.keygen("issuer.pub"), s.keygen("approver.pub")
	s.write("capdock.yaml", yaml)
	released := make(chan struct{})
	s.letGo = sync.OnceFunc(func() { close(released) })
	for _, node := range []string{"a", "b"} {
		e := primitivestest.NewEngine(t, primitivestest.EngineConfig{Folders: []string{"/work"}, Containers: []primitivestest.Container{{Name: "web-1"}, {Name: "db"}}})
		memprobe.Install(e)
		e.Handle([]string{"hold"}, func(ctx context.Context, p primitivestest.Process) int {
			_, _ = io.WriteString(p.Stdout, "step 1\nstep \x1b2\n")
			s.begun <- struct{}{}
			select {
			case <-released:
			case <-ctx.Done():
				s.killed <- struct{}{}
			}
			return 0
		})
		s.engines[node] = e
	}
	return s
}

func (s *site) write(name, text string) {
	require.NoError(s, os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600))
}

func (s *site) audit() string { return readFile(s.T, filepath.Join(s.dir, "audit.jsonl")) }

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func (s *site) keygen(file string) ed25519.PrivateKey {
	_, key, err := ed25519.GenerateKey(nil)
	require.NoError(s, err)
	s.trust(file, key)
	return key
}

func (s *site) trust(file string, key ed25519.PrivateKey) {
	der, err := x509.MarshalPKIXPublicKey(key.Public())
	require.NoError(s, err)
	s.write(file, string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})))
}

func (s *site) load() (*config.Config, error) {
	c, err := config.Load(filepath.Join(s.dir, "capdock.yaml"))
	if err != nil {
		return nil, err
	}
	for name, node := range c.Nodes {
		if node.Host == played {
			c.Nodes[name] = primitives.Node{Dial: s.engines[name].Dial}
		}
	}
	return c, nil
}

// everything allows every verb on the web containers of node a.
func everything() capability.Grant {
	all := []string{"*"}
	return capability.Grant{
		Nodes: []string{"a"}, Containers: []string{"web-*"}, Verbs: capability.Verbs(), Commands: all, Profiles: all, Roots: all,
		Values: map[string][]string{"site": {"crm", "shop"}},
	}
}

func only(commands ...string) capability.Grant {
	return capability.Grant{Nodes: []string{"a"}, Containers: []string{"web-*"}, Verbs: []capability.Verb{capability.Exec}, Commands: commands}
}

func (s *site) mint(spec capability.Spec) capability.Token {
	s.Helper()
	if spec.TTL == 0 {
		spec.TTL = time.Hour
	}
	if spec.Grants == nil {
		spec.Grants = []capability.Grant{everything()}
	}
	token, err := capability.Mint(s.issuer, spec)
	require.NoError(s, err)
	return token
}

func (s *site) token(grants ...capability.Grant) capability.Token {
	return s.mint(capability.Spec{Grants: grants})
}

func (s *site) narrow(token capability.Token, caveats ...string) capability.Token {
	child, err := token.Attenuate(capability.Spec{Caveats: caveats})
	require.NoError(s, err)
	return child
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

func async[T any](do func() T) <-chan T {
	result := make(chan T, 1)
	go func() { result <- do() }()
	return result
}

// A replica is a server on a site.
type replica struct {
	*site
	*service.Service
	*mcpserver.Server
	system *config.System
	client *http.Client
	url    string

	// stop is SIGTERM. It returns once the server has.
	stop func() error
}

func (s *site) open(options service.Options) *replica {
	s.Helper()
	c, err := s.load()
	require.NoError(s, err)
	r := &replica{site: s, client: &http.Client{Transport: &http.Transport{}}}
	r.system, err = c.Open(s.Context())
	require.NoError(s, err)
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	r.Service = service.New(r.system, options)
	r.Server = mcpserver.New(r.Service, "test")
	s.Cleanup(func() { r.Close(); assert.NoError(s, r.system.Close()) })
	return r
}

func (s *site) serve(options service.Options) *replica {
	s.Helper()
	r := s.open(options)
	settings := r.system.Config.Serve
	settings.Listen = "127.0.0.1:0"
	listener, err := service.Listen(s.Context(), settings)
	require.NoError(s, err)
	ctx, cancel := context.WithCancel(context.Background())
	ended := async(func() error { return r.Serve(ctx, listener, r.Mount()) })
	r.url, r.stop = "http://"+listener.Addr().String(), sync.OnceValue(func() error { cancel(); return <-ended })
	s.Cleanup(func() { r.client.CloseIdleConnections(); r.Close(); assert.NoError(s, r.stop()) })
	return r
}

func serve(t *testing.T, yaml string) *replica {
	t.Helper()
	t.Parallel()
	return newSite(t, yaml).serve(service.Options{})
}

type (
	args    = map[string]any
	headers = map[string]string
)

var web = args{"container": "web-1"}

type response struct {
	status int
	header http.Header
	body   string
}

// send makes a request with only these headers. If it fails, the status is 0.
func (r *replica) send(ctx context.Context, method, path, body string, with headers) response {
	request, err := http.NewRequestWithContext(ctx, method, r.url+path, strings.NewReader(body))
	require.NoError(r, err)
	for name, value := range with {
		request.Header.Set(name, value)
	}
	request.Host = with["Host"]
	reply, err := r.client.Do(request)
	if err != nil {
		return response{body: err.Error()}
	}
	defer reply.Body.Close()
	text, _ := io.ReadAll(reply.Body)
	return response{reply.StatusCode, reply.Header, string(text)}
}

func (r *replica) get(path string) response {
	return r.send(r.Context(), http.MethodGet, path, "", nil)
}

func bearing(token capability.Token, pairs ...string) headers {
	with := headers{"Authorization": "Bearer " + token.Encode(), "Content-Type": "application/json"}
	for i := 0; i < len(pairs); i += 2 {
		with[pairs[i]] = pairs[i+1]
	}
	return with
}

func (r *replica) post(body string, with headers) response {
	return r.send(r.Context(), http.MethodPost, "/mcp", body, with)
}

func callOf(tool string, arguments any) string {
	encoded, _ := json.Marshal(args{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": args{"name": tool, "arguments": arguments}})
	return string(encoded)
}

// An answer holds what tests read of any tool's structured result.
type answer struct {
	Status  calls.Status
	Cut     string
	Error   calls.Problem
	Pending calls.Pending
	Result  struct {
		calls.Streams
		Status     calls.Status
		Operation  string
		Items      []item
		Truncated  bool
		Cursor     string
		Content    calls.Stream
		Version    string
		Next       primitives.Cursor
		NextOffset int `json:"next_offset"`
	}
}

// An item is one of any list.
type item struct {
	primitives.Match
	ID, Name, Action, Time, Operation string
	Container                         struct{ Name string }
}

func read(t *testing.T, result *mcp.CallToolResult) (a answer) {
	t.Helper()
	text := result.Content[0].(*mcp.TextContent).Text
	structured, err := json.Marshal(result.StructuredContent)
	require.NoError(t, err)
	require.JSONEq(t, string(structured), text)
	require.NoError(t, json.Unmarshal([]byte(text), &a))
	require.Equal(t, a.Error.Message != "", result.IsError, text)
	return a
}

func (r *replica) answerIn(got response) answer {
	r.Helper()
	require.Equal(r, http.StatusOK, got.status, got.body)
	var message struct{ Result *mcp.CallToolResult }
	require.NoError(r, json.Unmarshal([]byte(got.body), &message))
	require.NotNil(r, message.Result, got.body)
	return read(r.T, message.Result)
}

// call is one POST, with no handshake.
func (r *replica) call(token capability.Token, tool string, arguments any) answer {
	r.Helper()
	return r.answerIn(r.post(callOf(tool, arguments), bearing(token)))
}

// launch starts hold in the background, and returns its operation's ID.
func (r *replica) launch(token capability.Token) string {
	r.Helper()
	a := r.call(token, "exec_hold", args{"container": "web-1", "background": true})
	require.Equal(r, calls.Running, a.Status, a.Error.Message)
	return a.Result.Operation
}

type bearerTransport struct {
	token capability.Token
	next  http.RoundTripper
}

func (b bearerTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+b.token.Encode())
	return b.next.RoundTrip(r)
}

func connect(t *testing.T, transport mcp.Transport, options *mcp.ClientOptions, version string) *mcp.ClientSession {
	t.Helper()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, options).Connect(t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: version})
	require.NoError(t, err)
	t.Cleanup(func() { _ = session.Close() })
	return session
}

func (r *replica) transport(token capability.Token) mcp.Transport {
	return &mcp.StreamableClientTransport{Endpoint: r.url + "/mcp", HTTPClient: &http.Client{Transport: bearerTransport{token, r.client.Transport}}}
}

func toolsOf(t *testing.T, session *mcp.ClientSession) map[string]*mcp.Tool {
	t.Helper()
	listed, err := session.ListTools(t.Context(), nil)
	require.NoError(t, err)
	tools := map[string]*mcp.Tool{}
	for _, tool := range listed.Tools {
		require.Regexp(t, `^[A-Za-z0-9_-]{1,64}$`, tool.Name)
		require.NotContains(t, tools, tool.Name)
		tools[tool.Name] = tool
	}
	return tools
}

func (r *replica) tools(token capability.Token) map[string]*mcp.Tool {
	r.Helper()
	return toolsOf(r.T, connect(r.T, r.transport(token), nil, ""))
}

func schemaOf(tool *mcp.Tool) string {
	var out bytes.Buffer
	_ = json.NewEncoder(&out).Encode(tool.InputSchema)
	return out.String()
}

// queued returns the one call that waits for approval, once there is one.
func (r *replica) queued() queue.Entry {
	r.Helper()
	var entries []queue.Entry
	require.Eventually(r, func() bool { entries, _ = r.system.Queue.List(r.Context()); return len(entries) > 0 }, patience, poll)
	require.Len(r, entries, 1)
	return entries[0]
}

func (r *replica) sign(key ed25519.PrivateKey) {
	r.Helper()
	entry := r.queued()
	approval, err := enforce.Approve(key, entry.Request, time.Time{}, 0)
	require.NoError(r, err)
	name, err := capability.Thumbprint(key.Public().(ed25519.PublicKey))
	require.NoError(r, err)
	require.NoError(r, r.system.Queue.Approve(r.Context(), entry.Digest, name, approval))
}
