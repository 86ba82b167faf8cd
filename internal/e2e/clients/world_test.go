package clients_test

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/testing/realengine"
	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/catalog"
	"github.com/capdock/capdock/primitives/gateway"
)

const (
	node = "node-a"

	// patience bounds a wait on a busy machine. No test passes by waiting for it.
	patience = 3 * time.Minute
	poll     = 50 * time.Millisecond
)

const declared = `
commands:
  both: {argv: [/probe, echo, "{word}", --then, stderr, careful], effect: read, params: {word: {type: choice, choices: [hello, bye]}}}
  fail: {argv: [/probe, exit, "3", oops], effect: read}
  copy: {argv: [/probe, cat], effect: read, stdin_data: true}
  emit: {argv: [/probe, emit, "{bytes}"], effect: read, params: {bytes: {type: int, max: 16777216}}}
profiles:
  greeter: {image: %[1]q, argv: [/probe, lines, "{count}"], params: {count: {type: int, max: 100000}}}
  failer: {image: %[1]q, argv: [/probe, exit, "3", oops]}
  sleeper: {image: %[1]q, argv: [/probe, sleep], tmpfs: [/work]}
roots:
  work: {path: /work}
`

// service is a container with something in most of the fields that clients read. $TEAM is its world's team.
const service = `{
	"Cmd": ["/probe", "lines", "3", "--then", "stderr", "ready", "--then", "sleep"],
	"Env": ["PASSWORD=hunter2"], "Labels": {"team": "$TEAM", "tier": "web"}, "ExposedPorts": {"80/tcp": {}, "9100/tcp": {}},
	"HostConfig": {
		"NetworkMode": "bridge", "Memory": 268435456, "NanoCpus": 1500000000, "Tmpfs": {"/work": ""},
		"RestartPolicy": {"Name": "on-failure", "MaximumRetryCount": 2},
		"PortBindings": {"80/tcp": [{"HostIp": "127.0.0.1"}]}
	}
}`

// plain is a container that only sleeps.
const plain = `{"Labels": {"team": "$TEAM"}}`

// A world is a gateway whose token covers the containers whose names begin with team.
type world struct {
	t      *testing.T
	engine *realtest.Engine
	team   string
	home   string

	raw, unix, tcp string // each a DOCKER_HOST
}

// newWorld makes its test a parallel one.
func newWorld(t *testing.T) *world {
	t.Helper()
	t.Parallel()
	w := &world{t: t, engine: realtest.Local(t), team: realengine.UniqueName("clients"), home: t.TempDir()}
	handler := gateway.New(w.client(), gateway.Options{})
	sockets, err := os.MkdirTemp("", "gateway") //nolint:usetesting // a socket's path is limited to about 100 bytes
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(sockets)) })
	w.raw, w.unix, w.tcp = w.engine.Host(), w.serve(handler, "unix", filepath.Join(sockets, "docker.sock")), w.serve(handler, "tcp", "127.0.0.1:0")
	return w
}

func (w *world) client() *primitives.Client {
	t := w.t
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	config := primitives.Config{Nodes: map[string]primitives.Node{node: {Host: w.engine.Host()}}, Shim: realtest.Shim(t)}
	config.Enforcer, err = enforce.New(enforce.Config{Keys: []ed25519.PublicKey{public}})
	require.NoError(t, err)
	config.Catalog, err = catalog.Parse(fmt.Appendf(nil, declared, w.engine.Image(t)))
	require.NoError(t, err)
	fleet, err := primitives.New(config)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, fleet.Close()) })

	all := []string{"*"}
	token, err := capability.Mint(private, capability.Spec{Subject: "program", TTL: time.Hour, Grants: []capability.Grant{{
		Nodes: []string{node}, Containers: []string{w.team + "*"}, Verbs: capability.Verbs(), Commands: all, Profiles: all, Roots: all,
	}}})
	require.NoError(t, err)
	client, err := fleet.Client(t.Context(), token, node)
	require.NoError(t, err)
	return client
}

func (w *world) serve(handler http.Handler, network, address string) (host string) {
	listener, err := net.Listen(network, address)
	require.NoError(w.t, err)
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(listener) }()
	w.t.Cleanup(func() { _ = server.Close() })
	return network + "://" + listener.Addr().String()
}

func (w *world) gateways() []string { return []string{w.unix, w.tcp} }

// start runs one of the team's containers, without the gateway.
func (w *world) start(ending, config string) realengine.Container {
	w.t.Helper()
	return w.engine.RunNamed(w.t, w.team+"-"+ending, strings.ReplaceAll(config, "$TEAM", w.team))
}

// startService returns once the service has written all that it will.
func (w *world) startService() realengine.Container {
	w.t.Helper()
	c := w.start("web", service)
	w.awaitReady(c.ID)
	return c
}

func (w *world) awaitReady(container string) {
	w.t.Helper()
	require.Eventually(w.t, func() bool {
		logs := w.docker(w.raw, "logs", container)
		return strings.Contains(logs.Stdout, "line 3") && strings.Contains(logs.Stderr, "ready")
	}, patience, poll)
}

// startStranger runs a container that the token does not cover, though it carries the team's label.
func (w *world) startStranger() realengine.Container {
	w.t.Helper()
	return w.engine.Run(w.t, "clients-of-another-team", strings.ReplaceAll(plain, "$TEAM", w.team))
}

// containers returns the IDs of the team's containers, whoever made them.
func (w *world) containers() (ids []string) {
	var found []struct{ ID string }
	w.engine.Must(w.t, http.MethodGet, "/containers/json?all=1&filters="+url.QueryEscape(`{"name": ["^/`+w.team+`"]}`), "", &found)
	for _, c := range found {
		ids = append(ids, c.ID)
	}
	return ids
}

func (w *world) state(c realengine.Container) string { return w.engine.State(w.t, c.ID) }

// need skips the test, or with CI=true fails it, unless the command works.
func need(t *testing.T, debianPackage string, argv ...string) {
	t.Helper()
	realtest.SkipIfShort(t)
	if err := exec.Command(argv[0], argv[1:]...).Run(); err != nil {
		realtest.Unavailable(t, fmt.Errorf("%s: %w; install %s", strings.Join(argv, " "), err, debianPackage))
	}
}

// A ran is all that a program told its user.
type ran struct {
	Stdout, Stderr string
	Code           int
}

// run runs a program with none of the user's own settings.
func (w *world) run(host, stdin string, argv ...string) ran {
	w.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 5*patience) // clean-ups call it too
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env = []string{"DOCKER_HOST=" + host, "HOME=" + w.home, "PATH=" + os.Getenv("PATH")}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	err := cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		require.NoError(w.t, err)
	}
	return ran{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// ok returns the output of a program that must have succeeded.
func (w *world) ok(r ran) string {
	w.t.Helper()
	require.Zero(w.t, r.Code, "%+v", r)
	return r.Stdout
}

// same holds that a program tells the same through each gateway as on the engine's socket, and returns that.
func (w *world) same(stdin string, argv ...string) ran {
	w.t.Helper()
	want := w.run(w.raw, stdin, argv...)
	for _, host := range w.gateways() {
		assert.Equal(w.t, want, w.run(host, stdin, argv...), "%q on %s", argv, host)
	}
	return want
}

// refused holds that a program failed, and showed the gateway's reason.
func (w *world) refused(r ran, reason string) {
	w.t.Helper()
	assert.NotZero(w.t, r.Code, "%+v", r)
	assert.Contains(w.t, r.Stderr, "capdock: ")
	assert.Contains(w.t, r.Stderr, reason)
}
