package primitives_test

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/testing/forge"
	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/primitives"
)

// requireWorking makes plain requests, and an exec with input, output and an end of input.
func requireWorking(t *testing.T, w *world, engine *realtest.Engine) {
	t.Helper()
	client, c := w.client(), engine.Run(t, w.prefix, "")
	sent := make([]byte, 300<<10)
	rand.Read(sent)
	var got bytes.Buffer
	_, err := client.Exec(t.Context(), c.Name, "pipe", nil, primitives.Stdin(bytes.NewReader(sent)), primitives.Stdout(&got))
	require.NoError(t, err)
	require.True(t, bytes.Equal(sent, got.Bytes()), "sent %d bytes, and got %d others", len(sent), got.Len())
	_, err = client.Stop(t.Context(), c.Name)
	require.NoError(t, err)
	require.Equal(t, "exited", engine.State(t, c.ID))
}

// front passes each connection of a loopback listener on to the engine, and returns its host.
func front(t *testing.T, engine *realtest.Engine, config *tls.Config) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	if config != nil {
		listener = tls.NewListener(listener, config)
	}
	var serving sync.WaitGroup
	t.Cleanup(func() { listener.Close(); serving.Wait() })
	serving.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			serving.Go(func() {
				defer near.Close()
				far, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: engine.Socket})
				if !assert.NoError(t, err) {
					return
				}
				defer far.Close()
				serving.Go(func() { _, _ = io.Copy(far, near); _ = far.CloseWrite() })
				_, _ = io.Copy(near, far)
			})
		}
	})
	return "tcp://" + listener.Addr().String()
}

// identity returns a self-signed certificate for loopback, and a pool that trusts it.
func identity(t *testing.T, name string) ([]tls.Certificate, *x509.CertPool) {
	key := forge.Key(name)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{{127, 0, 0, 1}}, DNSNames: []string{name}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	leaf, err := x509.ParseCertificate(der)
	require.NoError(t, err)
	pool := x509.NewCertPool()
	pool.AddCert(leaf)
	return []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}, pool
}

func TestNodeOverAUnixSocket(t *testing.T) {
	t.Parallel()
	engine := realtest.Local(t)
	requireWorking(t, newWorld(t, primitives.Node{Host: engine.Host()}), engine)
}

func TestNodeOverMutualTLS(t *testing.T) {
	t.Parallel()
	engine := realtest.Local(t)
	server, servers := identity(t, "server")
	client, clients := identity(t, "client")
	host := front(t, engine, &tls.Config{Certificates: server, ClientCAs: clients, ClientAuth: tls.RequireAndVerifyClientCert, NextProtos: []string{"h2", "http/1.1"}})
	requireWorking(t, newWorld(t, primitives.Node{Host: host, TLS: &tls.Config{Certificates: client, RootCAs: servers, NextProtos: []string{"h2"}}}), engine)

	for name, config := range map[string]*tls.Config{
		"no client certificate": {RootCAs: servers},
		"an untrusted server":   {Certificates: client, RootCAs: clients},
		"no TLS":                nil,
	} {
		w := newWorld(t, primitives.Node{Host: host, TLS: config})
		res, err := w.client().Stop(t.Context(), w.prefix+"-1")
		require.ErrorIs(t, err, primitives.ErrUnreachable, name)
		assert.Equal(t, primitives.Failed, res.Outcome, name)
	}
}

// The variables are read once in a process, so this test runs in one of its own.
func TestProxyVariablesDivertNothing(t *testing.T) {
	t.Parallel()
	engine := realtest.Local(t)
	if os.Getenv("CAPDOCK_TEST_CHILD") != "" {
		// Go never proxies loopback, so the host has a name that only the dialer knows.
		requireWorking(t, newWorld(t, primitives.Node{Host: "tcp://node.invalid:2375", Dial: func(ctx context.Context, network, addr string) (net.Conn, error) {
			assert.Equal(t, "tcp node.invalid:2375", network+" "+addr)
			return engine.Dial(ctx, network, addr)
		}}), engine)
		return
	}
	proxy := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("the proxy saw %s", r.URL) }))
	defer proxy.Close()
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), "CAPDOCK_TEST_CHILD=1", "HTTP_PROXY="+proxy.URL, "HTTPS_PROXY="+proxy.URL, "ALL_PROXY="+proxy.URL, "NO_PROXY=", "no_proxy=")
	out, err := child.CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Contains(t, string(out), "--- PASS")
}

func TestRedirectsAreNotFollowed(t *testing.T) {
	t.Parallel()
	var followed atomic.Bool
	redirector := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch w.Header().Set("Api-Version", "1.41"); r.URL.Path {
		case "/_ping":
		case "/elsewhere":
			followed.Store(true)
		default:
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		}
	}))
	defer redirector.Close()
	w := newWorld(t, primitives.Node{Host: "tcp://" + redirector.Listener.Addr().String()})
	res, err := w.client().Stop(t.Context(), w.prefix+"-1")
	require.ErrorContains(t, err, "redirect")
	assert.Equal(t, primitives.Failed, res.Outcome)
	require.ErrorContains(t, w.client().Events(t.Context(), func(primitives.Event) error { return nil }), "redirect")
	assert.False(t, followed.Load())
}

func TestServerThatIsNotDockerIsUnreachable(t *testing.T) {
	t.Parallel()
	for _, status := range []int{http.StatusOK, http.StatusNotFound} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }))
		t.Cleanup(server.Close)
		w := newWorld(t, primitives.Node{Host: "tcp://" + server.Listener.Addr().String()})
		_, err := w.client().Remove(t.Context(), w.prefix+"-1")
		require.ErrorIs(t, err, primitives.ErrUnreachable, status)
	}
}

func TestDialerThatCannotEndInputRefusesInput(t *testing.T) {
	t.Parallel()
	engine := realtest.Local(t)
	w := newWorld(t, primitives.Node{Dial: func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := engine.Dial(ctx, network, addr)
		return struct{ net.Conn }{conn}, err
	}})
	c := engine.Run(t, w.prefix, "")
	res, err := w.client().Exec(t.Context(), c.Name, "digest", nil, primitives.Stdin(strings.NewReader("x")))
	require.ErrorContains(t, err, "CloseWrite")
	assert.Equal(t, primitives.Failed, res.Outcome)
	_, err = w.client().Exec(t.Context(), c.Name, "ok", nil)
	require.NoError(t, err)
}

func TestNodeOverSSH(t *testing.T) {
	engine, dir := realtest.Local(t), t.TempDir()
	out, err := exec.CommandContext(t.Context(), "go", "build", "-o", filepath.Join(dir, "ssh"), "./testdata/ssh").CombinedOutput()
	require.NoError(t, err, "%s", out)
	t.Setenv("PATH", dir+string(os.PathListSeparator)+os.Getenv("PATH"))
	t.Setenv("STAND_IN_LOG", filepath.Join(dir, "log"))
	t.Setenv("STAND_IN_SOCKET", engine.Socket)
	requireWorking(t, newWorld(t, primitives.Node{Host: "ssh://deploy@node.invalid:2222"}), engine)

	log, err := os.ReadFile(filepath.Join(dir, "log"))
	require.NoError(t, err)
	require.NotEmpty(t, log)
	for line := range strings.Lines(string(log)) {
		for _, want := range []string{"-l deploy ", "-p 2222 ", "-o BatchMode=yes ", " -- node.invalid docker system dial-stdio\n"} {
			assert.Contains(t, line, want)
		}
	}

	t.Setenv("STAND_IN_SOCKET", filepath.Join(dir, "missing"))
	w := newWorld(t, primitives.Node{Host: "ssh://node.invalid"})
	res, err := w.client().Stop(t.Context(), w.prefix+"-1")
	require.ErrorIs(t, err, primitives.ErrUnreachable)
	require.ErrorContains(t, err, "the stand-in cannot connect")
	assert.Equal(t, primitives.Failed, res.Outcome)
}

// New connects to nothing, so none of these hosts is dialled.
func TestNewRefusesBadConfiguration(t *testing.T) {
	t.Parallel()
	enforcer, err := enforce.New(enforce.Config{Keys: []ed25519.PublicKey{forge.Public(issuer)}})
	require.NoError(t, err)
	dial := func(context.Context, string, string) (net.Conn, error) { return nil, net.ErrClosed }
	with := func(n primitives.Node) primitives.Config {
		return primitives.Config{Enforcer: enforcer, Nodes: map[string]primitives.Node{node: n}}
	}
	good := with(primitives.Node{Dial: dial})
	for i, bad := range []struct {
		config primitives.Config
		want   string
	}{
		{primitives.Config{Nodes: good.Nodes}, "no Enforcer"},
		{primitives.Config{Enforcer: enforcer}, "no Nodes"},
		{primitives.Config{Enforcer: enforcer, Nodes: map[string]primitives.Node{"a/b": {Dial: dial}}}, "a name has"},
		{primitives.Config{Enforcer: enforcer, Nodes: good.Nodes, Shim: filepath.Join(t.TempDir(), "missing")}, "shim"},
		{with(primitives.Node{}), "the host must be"},
		{with(primitives.Node{Host: "unix://"}), "the host must be"},
		{with(primitives.Node{Host: "/made/up.sock"}), "the host must be"},
		{with(primitives.Node{Host: "http://node.invalid:2375"}), "the host must be"},
		{with(primitives.Node{Host: "tcp://node.invalid"}), "tcp://host:port"},
		{with(primitives.Node{Host: "tcp://me:hunter2@node.invalid:1"}), "tcp://host:port"},
		{with(primitives.Node{Host: "tcp://node.invalid:2375"}), "in the clear"},
		{with(primitives.Node{Host: "unix:///made/up.sock", TLS: &tls.Config{}}), "TLS needs"},
		{with(primitives.Node{Host: "ssh://me:hunter2@node.invalid"}), "no password"},
		{with(primitives.Node{Host: "ssh://"}), "hostname is empty"},
		{with(primitives.Node{Host: "ssh://node.invalid", Dial: dial}), "cannot have a dialer"},
	} {
		_, err := primitives.New(bad.config)
		require.ErrorContains(t, err, bad.want, i)
		assert.NotContains(t, fmt.Sprint(err), "hunter2")
	}
	for _, host := range []string{"unix:///made/up.sock", "tcp://localhost:1", "tcp://[::1]:1/", "ssh://node.invalid"} {
		fleet, err := primitives.New(with(primitives.Node{Host: host}))
		require.NoError(t, err, host)
		require.NoError(t, fleet.Close())
	}
}
