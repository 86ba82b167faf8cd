package engines_test

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	shim "github.com/capdock/capdock/internal/shim/client"
	"github.com/capdock/capdock/internal/testing/realengine"
	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/internal/testing/shimbuild"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

// reporting returns the address of a proxy through which the daemon seems to have another architecture.
func reporting(t *testing.T, daemon *realtest.Engine, arch string) string {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "docker"})
	proxy.Transport = &http.Transport{DialContext: daemon.Dial, DisableKeepAlives: true}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/version") {
			fmt.Fprintf(w, `{"Arch": %q}`, arch)
		} else {
			proxy.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return "tcp://" + server.Listener.Addr().String()
}

// holdsFile reports whether a container has a copy of a local file at path, of mode 0111.
func holdsFile(t *testing.T, daemon *realtest.Engine, container, path, local string) bool {
	reply, err := daemon.Open(t.Context(), "GET", "/containers/"+container+"/archive?path="+path, nil)
	require.NoError(t, err)
	defer reply.Close()
	archive := tar.NewReader(reply)
	header, err := archive.Next()
	require.NoError(t, err)
	got, err := io.ReadAll(archive)
	require.NoError(t, err)
	want, err := os.ReadFile(local)
	require.NoError(t, err)
	return header.Mode&0o777 == 0o111 && bytes.Equal(want, got)
}

// The foreign build is real, but this machine cannot run it. So the test shows that it is the one installed.
func TestAFleetGivesEachNodeTheShimOfItsArchitecture(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts a daemon, and builds for another architecture")
	}
	daemon, other := realtest.Private(t).Engine, map[string]string{"amd64": "arm64", "arm64": "amd64"}[runtime.GOARCH]
	native := realtest.Shim(t)
	foreign, err := shimbuild.Into(t.Context(), t.TempDir(), "GOARCH="+other)
	require.NoError(t, err)
	nodes := map[string]primitives.Node{"native": {Host: daemon.Host()}, "foreign": {Host: reporting(t, daemon, other)}}
	fleet := func(first string, more ...string) (onNative, onForeign *primitives.Client) {
		kit := primitivestest.New(t, primitivestest.Config{
			CatalogYAML: fmt.Sprintf("profiles: {box: {image: %q}}\ncommands: {noop: {argv: [/probe, 'true'], effect: read}}", daemon.Image(t)),
			Fleet:       func(c *primitives.Config) { c.Nodes, c.Shim, c.Shims = nodes, first, more },
		})
		all := []string{"*"}
		token := kit.Token(capability.Grant{
			Nodes: []string{"native", "foreign"}, Containers: all, Commands: all, Profiles: all,
			Verbs: []capability.Verb{capability.Create, capability.Start, capability.Exec},
		})
		return kit.Client(token, "native"), kit.Client(token, "foreign")
	}
	w := newWorld(t, daemon)

	onNative, onForeign := fleet(native)
	_, err = onForeign.Create(t.Context(), w.name("there"), "box", nil)
	assert.ErrorContains(t, err, shim.BuildCommand(other))
	assert.Equal(t, realengine.Gone, daemon.State(t, w.name("there")))
	w.output(onNative, w.launch(onNative, "alone", "box"), "noop")

	onNative, onForeign = fleet("", foreign, native)
	w.is(primitives.Done)(onForeign.Create(t.Context(), w.name("there"), "box", nil))
	assert.True(t, holdsFile(t, daemon, w.name("there"), "/.capdock/shim", foreign))
	for _, name := range []string{w.launch(onNative, "here", "box"), w.run("uploaded", "").Name} {
		res, err := onNative.Exec(t.Context(), name, "noop", nil)
		require.NoError(t, err)
		assert.True(t, res.Supervised)
	}
	assert.True(t, holdsFile(t, daemon, w.name("here"), "/.capdock/shim", native))

	_, err = primitives.New(primitives.Config{
		Enforcer: primitivestest.New(t, primitivestest.Config{}).Enforcer, Nodes: nodes, Shim: native, Shims: []string{foreign, native},
	})
	assert.ErrorContains(t, err, "both built for "+runtime.GOARCH)
}
