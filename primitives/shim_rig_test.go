package primitives_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/testing/realengine"
	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

// shimCatalog makes containers with no shell, a read-only root, uid 1000 and no capabilities. The
// digest is that of "v1".
const shimCatalog = `
profiles:
  sandbox: {image: %[1]q, tmpfs: [/work]}
  cramped: {image: %[1]q, pids: 40}
roots:
  work: {path: /work}
  private: {path: /work, mode: 0600}
commands:
  "true": {argv: [/probe, "true"], effect: read}
  id: {argv: [/probe, id], effect: read, user: "{user}", params: {user: {type: choice, choices: ["1000", "1001", "1002", "1003", app, nobody]}}}
  confinement: {argv: [/probe, id, --then, caps, --then, write, /file, x], effect: write}
  exit: {argv: [/probe, exit, "137"], effect: read}
  suicide: {argv: [/probe, signal, KILL, self], effect: read}
  missing: {argv: [/bin/sh], effect: read}
  tree: {argv: [/probe, tree], effect: write}
  tree.timed: {argv: [/probe, tree], effect: write, timeout: 3s}
  server: {argv: [/probe, lines, "100000", 20ms], effect: write, detach: true}
  server.broken: {argv: [/probe, exit, "3"], effect: write, detach: true}
  idle: {argv: [/probe, echo, ready, --then, sleep], effect: read, env: {GOMAXPROCS: "1"}}
  idle.as:
    argv: [/probe, echo, ready, --then, sleep, "{for}"]
    effect: read
    user: "{user}"
    params: {user: {type: int, min: 2000, max: 3999}, for: {type: choice, choices: [0s, 1h]}}
  servers: {argv: [/probe, background, stubborn], effect: write, detach: true, env: {GOMAXPROCS: "1"}}
  leave: {argv: [/probe, background, stubborn, --then, background, stubborn, --then, echo, started], effect: read}
  leave.checked: {argv: [/probe, "true"], effect: write, verify: leave}
  crowd: {argv: [/probe, crowd], effect: write, env: {GOMAXPROCS: "1", GODEBUG: asyncpreemptoff=1}}
  pinned: {argv: [/probe, write, /work/ran, "yes"], effect: write, pin: {files: {/work/lock: 3bfc269594ef649228e9a74bab00f042efc91d5acc6fbee31a382e80d42388fe}}}
  show: {argv: [/probe, argv, "{file}"], effect: read, params: {file: {type: path, root: work}}}
  secret: {argv: [/probe, env, PASSWORD], effect: read, secrets: {PASSWORD: password}}
  snoop: {argv: [/probe, env, --then, snoop], effect: read}
  here: {argv: [/probe, write, file, x], effect: write}
  fetch:
    argv: [/probe, fetch, "http://{host}.example.com/"]
    effect: read
    egress: ["*.cdn.example.com:80", "registry.example.com:80", "inside.example.com:80"]
    params: {host: {type: choice, choices: [registry, eu.cdn, inside, other]}}
  offline: {argv: [/probe, interfaces, --then, fetch, "http://registry.example.com/"], effect: read}
`

const (
	shimNode     = "node-a"
	shimPassword = "correct-horse-battery"
	shimMounted  = "/.capdock/shim"

	// shimPatience bounds what must happen in bounded time, on a machine that may be very busy.
	shimPatience = time.Minute
)

// shimGrant allows all that these tests do, on their own containers.
func shimGrant() capability.Grant {
	return capability.Grant{
		Nodes: []string{shimNode}, Containers: []string{"shim-*"},
		Verbs: []capability.Verb{
			capability.Create, capability.Start, capability.Restart, capability.Exec,
			capability.FileRead, capability.FileWrite, capability.FileDelete,
		},
		Commands: []string{"*"}, Profiles: []string{"*"}, Roots: []string{"*"},
	}
}

// A shimRig is a fleet with a real shim on a real engine, and the container that a test works in.
type shimRig struct {
	*primitives.Client
	t        *testing.T
	kit      *primitivestest.Kit
	docker   *realtest.Engine
	name, id string
}

func newShimRig(t *testing.T, docker *realtest.Engine, adjust ...func(*primitives.Config)) *shimRig {
	kit := primitivestest.New(t, primitivestest.Config{
		CatalogYAML: fmt.Sprintf(shimCatalog, docker.Image(t)),
		Secrets:     map[string]string{"password": shimPassword},
		Fleet: func(c *primitives.Config) {
			c.Nodes, c.Shim = map[string]primitives.Node{shimNode: {Host: docker.Host()}}, realtest.Shim(t)
			for _, f := range adjust {
				f(c)
			}
		},
	})
	return &shimRig{Client: kit.Client(kit.Token(shimGrant()), shimNode), t: t, kit: kit, docker: docker}
}

// shimSandbox runs a test in parallel, in a default sandbox on the local engine.
func shimSandbox(t *testing.T) *shimRig {
	t.Parallel()
	return newShimRig(t, realtest.Local(t)).from("sandbox")
}

func shimSlow(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for seconds")
	}
}

// from returns the rig with a new running container of a profile.
func (r shimRig) from(profile string) *shimRig {
	r.name = realengine.UniqueName("shim")
	made, err := r.Create(r.t.Context(), r.name, profile, nil)
	require.NoError(r.t, err)
	r.id = made.Container.ID
	r.docker.RemoveLater(r.t, r.id)
	_, err = r.Start(r.t.Context(), r.name)
	require.NoError(r.t, err)
	return &r
}

// existing returns the rig with a container that the library did not make.
func (r shimRig) existing(config string) *shimRig {
	made := r.docker.Run(r.t, "shim", config)
	r.name, r.id = made.Name, made.ID
	return &r
}

func (r *shimRig) run(command string, args primitives.Args) (primitives.ExecResult, error) {
	return r.Exec(r.t.Context(), r.name, command, args)
}

// works requires that a command runs under the shim, and returns its output.
func (r *shimRig) works(command string, args primitives.Args) string {
	r.t.Helper()
	out, err := r.run(command, args)
	require.NoError(r.t, err, "%s", out.Stderr)
	require.True(r.t, out.Supervised)
	return string(out.Stdout)
}

// begin returns once a command has printed something. wait then gives its result.
func (r *shimRig) begin(ctx context.Context, command string) (wait func() (primitives.ExecResult, error)) {
	r.t.Helper()
	var out primitives.ExecResult
	var err error
	spoke, ended := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		out, err = r.Exec(ctx, r.name, command, nil, primitives.Stdout(shimOnWrite(sync.OnceFunc(func() { close(spoke) }))))
	}()
	select {
	case <-spoke:
	case <-ended:
		require.FailNow(r.t, "the command ended before it spoke", "%v: %s", err, out.Stderr)
	}
	return func() (primitives.ExecResult, error) {
		select {
		case <-ended:
		case <-time.After(shimPatience):
			require.FailNow(r.t, "the call hangs")
		}
		return out, err
	}
}

type shimOnWrite func()

func (f shimOnWrite) Write(p []byte) (int, error) { f(); return len(p), nil }

// attach runs the probe behind the library's back, and returns its output as Docker frames it.
func (r *shimRig) attach(args ...string) io.ReadCloser {
	r.t.Helper()
	var exec struct{ ID string }
	argv := strings.ReplaceAll(fmt.Sprintf("%q", append([]string{"/probe"}, args...)), `" "`, `","`)
	r.docker.Must(r.t, "POST", "/containers/"+r.id+"/exec", `{"AttachStdout": true, "AttachStderr": true, "Cmd": `+argv+`}`, &exec)
	stream, err := r.docker.Open(r.t.Context(), "POST", "/exec/"+exec.ID+"/start", strings.NewReader("{}"))
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = stream.Close() })
	return stream
}

// probe is attach for a run that ends, and returns both of its streams as text.
func (r *shimRig) probe(args ...string) string {
	r.t.Helper()
	var text bytes.Buffer
	for stream, header := r.attach(args...), make([]byte, 8); ; {
		if _, err := io.ReadFull(stream, header); err != nil {
			require.ErrorIs(r.t, err, io.EOF)
			return text.String()
		}
		_, err := io.CopyN(&text, stream, int64(header[5])<<16|int64(header[6])<<8|int64(header[7]))
		require.NoError(r.t, err)
	}
}

// meddle starts the probe behind the library's back, and returns once it has printed something.
func (r *shimRig) meddle(args ...string) {
	r.t.Helper()
	_, err := r.attach(args...).Read(make([]byte, 1))
	require.NoError(r.t, err)
}

// count returns how many of the container's processes have text in their command line.
func (r *shimRig) count(text string) int { return strings.Count(r.probe("ps"), text) }

func (r *shimRig) awaitNone(text string) {
	r.t.Helper()
	for deadline := time.Now().Add(shimPatience); r.count(text) > 0; time.Sleep(50 * time.Millisecond) {
		require.True(r.t, time.Now().Before(deadline), "%s still runs", text)
	}
}

func (r *shimRig) put(name, content string) primitives.Version {
	r.t.Helper()
	res, err := r.WriteFile(r.t.Context(), r.name, "work", name, []byte(content))
	require.NoError(r.t, err)
	return res.Versions[name]
}

// holds returns a file's content as the container's own programs see it.
func (r *shimRig) holds(name string) string { return r.probe("read", "/work/"+name) }
