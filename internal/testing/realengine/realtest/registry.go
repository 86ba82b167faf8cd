package realtest

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The one account of a [Registry].
const (
	RegistryUser     = "puller"
	RegistryPassword = "pull-Me-7c41e9:x"

	// RegistryLogin is what the secret of a profile's registry_auth must hold.
	RegistryLogin = RegistryUser + ":" + RegistryPassword

	// passwordHash is RegistryPassword under bcrypt, the only hash that the registry reads.
	passwordHash = "$2b$04$capdockcapdockcapdocke1tOgx4j2cgKUxhqL6tkGkUHYO21Li1y"
)

const registryConfig = `version: 0.1
log: {level: error, accesslog: {disabled: true}}
storage: {filesystem: {rootdirectory: DIR/data}}
http: {net: unix, addr: DIR/sock, secret: test, relativeurls: true}
auth: {htpasswd: {realm: test, path: DIR/htpasswd}}
`

// A Registry is Debian's docker-registry, for one test and one engine. It demands [RegistryLogin].
//
// The engine reaches it on its own loopback, also in a private network namespace, through a relay that
// can count requests and spoil replies.
type Registry struct {
	Host string // 127.0.0.1 and a port

	engine   *Engine
	direct   *http.Transport
	requests atomic.Int64
	tamper   atomic.Pointer[func(*http.Response) error]
}

// Registry starts a registry, which ends with the test.
func (e *Engine) Registry(t testing.TB) *Registry {
	t.Helper()
	program, err := exec.LookPath("docker-registry")
	if err != nil {
		Unavailable(t, fmt.Errorf("install docker-registry: %w", err))
	}
	dir, err := os.MkdirTemp("", "capreg") //nolint:usetesting // t.TempDir is too long for a socket's path
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	for name, text := range map[string]string{
		"config.yml": strings.ReplaceAll(registryConfig, "DIR", dir), "htpasswd": RegistryUser + ":" + passwordHash + "\n",
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	server := exec.CommandContext(t.Context(), program, "serve", filepath.Join(dir, "config.yml"))
	endWithTests(server)
	require.NoError(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // it reports the kill

	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", filepath.Join(dir, "sock"))
	}
	require.Eventually(t, func() bool {
		conn, err := dial(t.Context(), "", "")
		return err == nil && conn.Close() == nil
	}, patience, 20*time.Millisecond, "docker-registry does not answer")
	r := &Registry{engine: e, direct: &http.Transport{DialContext: dial, DisableKeepAlives: true, DisableCompression: true}}
	r.relay(t)
	return r
}

func (r *Registry) relay(t testing.TB) {
	listener, err := r.engine.Listen("127.0.0.1:0")
	require.NoError(t, err)
	r.Host = listener.Addr().String()
	relay := &http.Server{ReadHeaderTimeout: patience, Handler: &httputil.ReverseProxy{
		Transport: r.direct,
		Rewrite: func(request *httputil.ProxyRequest) {
			r.requests.Add(1)
			request.SetURL(&url.URL{Scheme: "http", Host: r.Host})
		},
		ModifyResponse: func(reply *http.Response) error {
			if tamper := r.tamper.Load(); tamper != nil && *tamper != nil { //nolint:bodyclose // it is a function, and no reply
				return (*tamper)(reply)
			}
			return nil
		},
	}}
	go func() { _ = relay.Serve(listener) }() // it reports the close
	t.Cleanup(func() { assert.NoError(t, relay.Close()) })
}

// Requests counts what the engine has asked of the registry.
func (r *Registry) Requests() int { return int(r.requests.Load()) }

// Tamper lets a function change each reply to the engine from now on. Nil ends that.
func (r *Registry) Tamper(change func(*http.Response) error) { r.tamper.Store(&change) }

// Listen opens a TCP port on the engine's own network.
func (e *Engine) Listen(address string) (listener net.Listener, err error) {
	err = onNetworkOf(e.Socket, func() (err error) {
		listener, err = net.Listen("tcp4", address)
		return err
	})
	return listener, err
}
