package gateway_test

import (
	"net"
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"github.com/moby/moby/client"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/testing/relay"
	"github.com/capdock/capdock/primitives/gateway"
	"github.com/capdock/capdock/primitives/primitivestest"
)

const (
	node = "node-a"

	// patience is for what takes milliseconds on an idle machine.
	patience = 30 * time.Second
)

// A site is a gateway in front of an engine in memory, with Docker's own client connected to it.
type site struct {
	*primitivestest.Kit
	t      *testing.T
	engine *primitivestest.Engine
	token  capability.Token
	host   string
	docker *client.Client
}

func newSite(t *testing.T, config primitivestest.Config, spec capability.Spec, options gateway.Options) *site {
	t.Helper()
	s := &site{Kit: primitivestest.New(t, config), t: t}
	s.engine, s.token = s.Node(node), s.Mint(spec)
	s.host = listen(t, gateway.New(s.Client(s.token, node), options))
	s.docker = connect(t, s.host)
	return s
}

// allowing returns a spec for these verbs on the containers web-*, with every entry of the catalog.
func allowing(verbs ...capability.Verb) capability.Spec {
	grant := capability.Grant{Nodes: []string{node}, Containers: []string{"web-*"}, Verbs: verbs}
	for _, verb := range verbs {
		switch {
		case verb == capability.Exec:
			grant.Commands = []string{"*"}
		case verb == capability.Create:
			grant.Profiles = []string{"*"}
		case verb.OnFiles():
			grant.Roots = []string{"*"}
		}
	}
	return capability.Spec{Subject: "program", Grants: []capability.Grant{grant}}
}

// listen serves handler on a unix socket, and returns its DOCKER_HOST.
func listen(t *testing.T, handler http.Handler) string {
	t.Helper()
	listener, err := net.Listen("unix", filepath.Join(relay.Folder(t), "docker.sock"))
	require.NoError(t, err)
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return "unix://" + listener.Addr().String()
}

func connect(t *testing.T, host string) *client.Client {
	t.Helper()
	docker, err := client.New(client.WithHost(host))
	require.NoError(t, err)
	t.Cleanup(func() { _ = docker.Close() })
	return docker
}
