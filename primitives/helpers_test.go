package primitives_test

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	fakestore "github.com/capdock/capdock/internal/fake/store"
	"github.com/capdock/capdock/internal/testing/forge"
	"github.com/capdock/capdock/internal/testing/memprobe"
	"github.com/capdock/capdock/internal/testing/realengine"
	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/catalog"
	"github.com/capdock/capdock/primitives/primitivestest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	node   = "node-a"
	marker = `m4rker-"s3cret"\-7f3a9c`
	title  = `Q1's "CRM" lab $(id) 测试`

	// patience is for what takes milliseconds on an idle machine.
	patience = 30 * time.Second
	tick     = 10 * time.Millisecond
)

const probeCatalog = `
commands:
  ok: {argv: [/probe, "true"], effect: write}
  both: {argv: [/probe, echo, out, --then, stderr, err], effect: read, description: Two streams}
  exit: {argv: [/probe, exit, "{code}"], effect: write, ok_exit: [0, 3], params: {code: {type: int, max: 255}}}
  again: {argv: [/probe, exit, "1"], effect: write, idempotent: true}
  hang: {argv: [/probe, echo, ready, --then, sleep], effect: write}
  chatter: {argv: [/probe, lines, "100000", 5ms], effect: write}
  impatient: {argv: [/probe, sleep], effect: write, timeout: 1s}
  no-program: {argv: [/nowhere], effect: write}
  no-dir: {argv: [/probe, "true"], effect: write, dir: /nowhere}
  no-user: {argv: [/probe, "true"], effect: write, user: nobody-at-all}
  whoami: {argv: [/probe, id, --then, pwd, --then, env, MODE], effect: read, user: app, dir: /work, env: {MODE: fast}}
  site: {argv: [/probe, argv, "{site}"], effect: write, params: {site: {type: name}}}
  title: {argv: [/probe, env, TITLE], effect: read, env: {TITLE: "{title}"}, params: {title: {type: text}}}
  apps: {argv: [/probe, argv, "{apps}"], effect: read, output: json, params: {apps: {type: name, list: true}}}
  sql: {argv: [/probe, cat], effect: write, stdin: "USE {site};", params: {site: {type: name}}}
  digest: {argv: [/probe, sha256], effect: read, stdin_data: true}
  deaf: {argv: [/probe, "true"], effect: read, stdin_data: true}
  pipe: {argv: [/probe, cat], effect: read, stdin_data: true, output: raw}
  emit: {argv: [/probe, emit, "{n}"], effect: read, max_output: 1k, params: {n: {type: int, max: 2000000000}}}
  not-json: {argv: [/probe, echo, "{"], effect: read, output: json}
  long-json: {argv: [/probe, emit, "5000"], effect: read, output: json, max_output: 1k}
  verified: {argv: [/probe, "true"], effect: write, verify: check, params: {code: {type: int, max: 255}}, env: {CODE: "{code}"}}
  check: {argv: [/probe, exit, "{code}"], effect: read, params: {code: {type: int, max: 255}}}
  unverifiable: {argv: [/probe, "true"], effect: write, verify: lost-check}
  lost-check: {argv: [/nowhere], effect: read}
  drop: {argv: [/probe, "true"], effect: destructive}
  serve: {argv: [/probe, sleep], effect: write, detach: true}
  leak: {argv: [/probe, leak, PASSWORD], effect: write, secrets: {PASSWORD: db/root}}
  leak-at-cap:
    argv: [/probe, emit, "505", --then, env, PASSWORD, --then, emit, "3000", --then, env, PASSWORD, --then, emit, "505"]
    effect: write
    max_output: 1k
    secrets: {PASSWORD: db/root}
  leak-stdin: {argv: [/probe, cat], effect: write, stdin: "pw={PASSWORD};", secrets: {PASSWORD: {ref: db/root, pattern: "[!-~]+"}}}
`

var issuer = forge.Key("issuer")

// A world is a fleet with a store, an audit log, and a clock that tests can move.
type world struct {
	t        *testing.T
	enforcer *enforce.Enforcer
	fleet    *primitives.Fleet
	prefix   string // of the containers that grant covers
	ahead    atomic.Int64
	resolved atomic.Int64 // secrets

	mu      sync.Mutex
	records []enforce.Record
	onAudit func(enforce.Record) error
}

type setting func(*primitives.Config)

func withCatalog(t *testing.T, text string) setting {
	parsed, err := catalog.Parse([]byte(text))
	require.NoError(t, err)
	return func(c *primitives.Config) { c.Catalog = parsed }
}

func withNode(name string, n primitives.Node) setting {
	return func(c *primitives.Config) { c.Nodes[name] = n }
}

func newWorld(t *testing.T, n primitives.Node, settings ...setting) *world {
	t.Helper()
	w := &world{t: t, prefix: realengine.UniqueName("prim")}
	var err error
	w.enforcer, err = enforce.New(enforce.Config{
		Keys: []ed25519.PublicKey{forge.Public(issuer)}, Store: fakestore.New(), Audit: w.audit,
		Now: func() time.Time { return time.Now().Add(time.Duration(w.ahead.Load())) },
	})
	require.NoError(t, err)
	config := primitives.Config{Enforcer: w.enforcer, Nodes: map[string]primitives.Node{node: n}}
	config.Secrets = func(context.Context, string) ([]byte, error) {
		w.resolved.Add(1)
		return []byte(marker), nil
	}
	for _, set := range slices.Concat([]setting{withCatalog(t, probeCatalog)}, settings) {
		set(&config)
	}
	w.fleet, err = primitives.New(config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, w.fleet.Close()) })
	return w
}

func (w *world) audit(_ context.Context, r enforce.Record) error {
	w.mu.Lock()
	w.records = append(w.records, r)
	hook := w.onAudit
	w.mu.Unlock()
	if hook == nil {
		return nil
	}
	return hook(r)
}

func (w *world) audited() []enforce.Record {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.records)
}

// onceAllowed runs hook in each call, after its checks and before its action. An error fails the audit.
func (w *world) onceAllowed(hook func() error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.onAudit = func(r enforce.Record) error {
		if r.Event != enforce.EventAllowed {
			return nil
		}
		return hook()
	}
}

// expire moves the clock past the end of every token so far.
func (w *world) expire() { w.ahead.Add(int64(2 * time.Hour)) }

// grant allows the verbs, or else all of them, on the world's containers.
func (w *world) grant(verbs ...capability.Verb) capability.Grant {
	if len(verbs) == 0 {
		verbs = capability.Verbs()
	}
	g := capability.Grant{Nodes: []string{node}, Containers: []string{w.prefix + "-*"}, Verbs: verbs}
	if slices.Contains(verbs, capability.Exec) {
		g.Commands = []string{"*"}
		g.Values = map[string][]string{"site": {"crm.example.com"}, "title": {title}, "apps": {"crm", "erp"}}
	}
	if slices.Contains(verbs, capability.Create) {
		g.Profiles = []string{"*"}
	}
	if slices.ContainsFunc(verbs, capability.Verb.OnFiles) {
		g.Roots = []string{"*"}
	}
	return g
}

func (w *world) mint(g capability.Grant, caveats ...string) capability.Token {
	w.t.Helper()
	token, err := capability.Mint(issuer, capability.Spec{Subject: "test", TTL: time.Hour, Grants: []capability.Grant{g}, Caveats: caveats})
	require.NoError(w.t, err)
	return token
}

func (w *world) clientOf(token capability.Token) *primitives.Client {
	w.t.Helper()
	client, err := w.fleet.Client(w.t.Context(), token, node)
	require.NoError(w.t, err)
	return client
}

// client may do everything to the world's containers that the caveats allow.
func (w *world) client(caveats ...string) *primitives.Client {
	w.t.Helper()
	return w.clientOf(w.mint(w.grant(), caveats...))
}

// anywhere may do everything to any container. It is for engines that belong to one test.
func (w *world) anywhere() *primitives.Client {
	w.t.Helper()
	g := w.grant()
	g.Containers = []string{"*"}
	return w.clientOf(w.mint(g))
}

// A docker is a world on a real engine.
type docker struct {
	*world
	engine *realtest.Engine
	wire   *realengine.Recorder
}

func onDocker(t *testing.T, engine *realtest.Engine, settings ...setting) *docker {
	t.Helper()
	wire := realengine.Record(engine.Dial)
	return &docker{newWorld(t, primitives.Node{Host: engine.Host(), Dial: wire.Dial}, settings...), engine, wire}
}

func (d *docker) run(config string) realengine.Container { return d.engine.Run(d.t, d.prefix, config) }

func (d *docker) create(config string) realengine.Container {
	return d.engine.Create(d.t, d.prefix, config)
}

func (d *docker) state(c realengine.Container) string { return d.engine.State(d.t, c.ID) }

// A memory is a world on the kit's engine, which runs one container, c.
type memory struct {
	*world
	engine *primitivestest.Engine
	c, id  string
	seen   int // requests that forget has put behind it
}

// inMemory plays no shim, so commands are plain Docker execs.
func inMemory(t *testing.T, settings ...setting) *memory {
	t.Helper()
	m := &memory{engine: primitivestest.NewEngine(t, primitivestest.EngineConfig{NoShim: true})}
	memprobe.Install(m.engine)
	m.world = newWorld(t, primitives.Node{Dial: m.engine.Dial}, settings...)
	m.c = m.prefix + "-1"
	m.id = m.engine.Add(primitivestest.Container{Name: m.c, Image: memprobe.Image})
	return m
}

func (m *memory) forget() { m.seen = len(m.engine.Requests()) }

func (m *memory) requests() []primitivestest.Request { return m.engine.Requests()[m.seen:] }

// command is the part of a create request that runs the probe with these words.
func command(words string) string {
	return `"Cmd":` + forge.JSON(strings.Fields("/probe "+words))
}

func requireDenied(t require.TestingT, err error, code enforce.Code) {
	if h, ok := t.(interface{ Helper() }); ok {
		h.Helper()
	}
	denial, ok := errors.AsType[*enforce.Denial](err)
	require.True(t, ok, "not a denial: %v", err)
	require.Equal(t, code, denial.Code, "%v", err)
}

// slow marks a test that mostly waits.
func slow(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("slow, and -short is set")
	}
	t.Parallel()
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// onOutput is an option that calls do when a command first prints.
func onOutput(do func()) primitives.Option {
	do = sync.OnceFunc(do)
	return primitives.Stdout(writerFunc(func(p []byte) (int, error) {
		do()
		return len(p), nil
	}))
}

func receive[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(patience):
		require.FailNow(t, "nothing arrived")
		panic("unreachable")
	}
}

// spelled returns values in each way in which a program might log them.
func spelled(values ...any) string {
	var all strings.Builder
	for _, v := range values {
		encoded, _ := json.Marshal(v) // what cannot be encoded shows nothing
		fmt.Fprintf(&all, "%v %+v %#v %s %s\n", v, v, v, v, encoded)
	}
	return all.String()
}

func each[T, U any](items []T, field func(T) U) (fields []U) {
	for _, item := range items {
		fields = append(fields, field(item))
	}
	return fields
}

// A place is a world with a running container, on either kind of engine.
type place struct {
	*world
	c     string
	execs func() int // how many have been created
}

// onBoth runs a test in memory, and on the real engine where there is one.
func onBoth(t *testing.T, test func(*testing.T, place)) {
	t.Parallel()
	t.Run("memory", func(t *testing.T) {
		m := inMemory(t)
		test(t, place{m.world, m.c, func() int { return len(m.engine.Changes()) / 2 }})
	})
	t.Run("docker", func(t *testing.T) {
		d := onDocker(t, realtest.Local(t))
		test(t, place{d.world, d.run("").Name, func() int { return len(d.wire.Changes()) / 2 }})
	})
}
