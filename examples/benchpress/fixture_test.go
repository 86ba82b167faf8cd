package main

import (
	"archive/tar"
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/netip"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/enforce/sqlstore"
	"github.com/capdock/capdock/examples/benchpress/stage"
	"github.com/capdock/capdock/examples/practice"
	"github.com/capdock/capdock/internal/testing/realengine"
	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/internal/testing/testdb"
	"github.com/capdock/capdock/primitives"
)

const title = `Q1's "CRM" lab $(id) 测试`

// A service is a control plane: a key, a store, and a clock that can skip ahead.
type service struct {
	day
	db       testdb.DB
	key      ed25519.PublicKey
	enforcer *enforce.Enforcer
}

func newService(t *testing.T, db testdb.DB) *service {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	store, err := sqlstore.New(t.Context(), db.Open(t))
	require.NoError(t, err)
	s := &service{day: day{issuer: Issuer{private}}, db: db, key: public}
	s.enforcer, err = enforce.New(enforce.Config{Keys: []ed25519.PublicKey{public}, Store: store, Now: s.now})
	require.NoError(t, err)
	return s
}

func (s *service) worker(t *testing.T, node Node) *Worker {
	t.Helper()
	w, err := NewWorker(node, s.enforcer)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, w.Close()) })
	return w
}

// client returns the worker's client for a job's token.
func client(t *testing.T, w *Worker, job func(Bench) (capability.Token, error), b Bench) *primitives.Client {
	t.Helper()
	token, err := job(b)
	require.NoError(t, err)
	c, err := w.fleet.Client(t.Context(), token, b.Node)
	require.NoError(t, err)
	return c
}

// operator is a token for what the three jobs do not do.
func (s *service) operator(b Bench) (capability.Token, error) {
	return capability.Mint(s.issuer.Key, capability.Spec{TTL: time.Hour, Grants: []capability.Grant{{
		Nodes: []string{b.Node}, Containers: []string{"*"}, Verbs: capability.Verbs(),
		Commands: []string{"*"}, Profiles: []string{"*"}, Roots: []string{"*"},
		Values: map[string][]string{
			"bench": {b.Name}, "node": {b.Node}, "image": {b.Image}, "db": {b.Database}, "account": {b.Owner.Account, "root"},
			"site": {b.Site, "second.example.com"}, "apps": {"slow", "verbose", "missing"}, "network": networkNumbers(),
		},
	}}})
}

func newBench(node, image string) Bench {
	name := realengine.UniqueName("bench")
	sum := sha256.Sum256([]byte(name))
	return Bench{
		Name: name, Node: node, Image: image, Site: "crm.example.com", Database: fmt.Sprintf("_%.8x", sum),
		Owner: Owner{"sales", "sales+q1@example.com", title, netip.AddrFrom4([4]byte{10, sum[0], sum[1], sum[2]})},
	}
}

func profileArgs(b Bench) primitives.Args {
	return primitives.Args{"bench": b.Name, "node": b.Node, "image": b.Image, "network": 1}
}

// create makes b's container and nothing in it.
func (s *service) create(t *testing.T, w *Worker, b *Bench, start bool) {
	t.Helper()
	c := client(t, w, s.operator, *b)
	made, err := c.Create(t.Context(), b.Name, "bench", profileArgs(*b))
	require.NoError(t, err)
	if b.ID = made.Container.ID; start {
		_, err = c.Start(t.Context(), b.ID)
		require.NoError(t, err)
	}
}

// A realNode has a daemon of its own, since the shared containers have fixed names.
type realNode struct {
	*realtest.Daemon
	machine *stage.Machine
	node    Node
}

// newRealNode has the service start its database server there.
func newRealNode(t *testing.T, name string) realNode {
	t.Helper()
	n, s := newBareNode(t, name), newService(t, testdb.SQLite(t))
	token, err := s.issuer.Database(name, n.machine.DatabaseImage)
	require.NoError(t, err)
	require.NoError(t, s.worker(t, n.node).StartDatabase(t.Context(), token, name, n.machine.DatabaseImage, io.Discard))
	return n
}

// listen opens a port for the registry on the daemon's own loopback.
func listen(t *testing.T, daemon *realtest.Daemon) net.Listener {
	t.Helper()
	listener, err := daemon.Listen("127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() }) // the day closes its own
	return listener
}

func newBareNode(t *testing.T, name string) realNode {
	t.Helper()
	daemon := realtest.Private(t)
	daemon.ShellImage(t) // skips where there is no busybox
	machine, err := stage.Open(t.Context(), &practice.Docker{Socket: daemon.Socket}, listen(t, daemon))
	require.NoError(t, err)
	return realNode{daemon, machine, Node{name, primitives.Node{Host: machine.Host}, realtest.Shim(t), machine.RootPassword}}
}

// file reads a file behind the library's back. Its header is nil if there is none.
func (n realNode) file(t *testing.T, container, path string) (*tar.Header, string) {
	t.Helper()
	reply, err := n.Open(t.Context(), "GET", "/containers/"+container+"/archive?path="+url.QueryEscape(path), nil)
	if realengine.IsNotFound(err) {
		return nil, ""
	}
	require.NoError(t, err)
	defer reply.Close()
	archive := tar.NewReader(reply)
	header, err := archive.Next()
	require.NoError(t, err)
	data, err := io.ReadAll(archive)
	require.NoError(t, err)
	return header, string(data)
}

func (n realNode) text(t *testing.T, container, path string) string {
	t.Helper()
	header, text := n.file(t, container, path)
	require.NotNil(t, header, path)
	return text
}

func (n realNode) hasDatabase(t *testing.T, b Bench) bool {
	t.Helper()
	header, _ := n.file(t, databaseServer, "/databases/"+b.Database)
	return header != nil
}

func (n realNode) hasVolume(t *testing.T, b Bench) bool {
	t.Helper()
	err := n.Call(t.Context(), "GET", "/volumes/"+b.Name+"-sites", "", nil)
	require.True(t, err == nil || realengine.IsNotFound(err), err)
	return err == nil
}

// run runs a program behind the library's back, and returns what it printed.
func (n realNode) run(t *testing.T, container, argvJSON string) string {
	t.Helper()
	var exec struct{ ID string }
	n.Must(t, "POST", "/containers/"+container+"/exec", `{"AttachStdout": true, "Tty": true, "Cmd": `+argvJSON+`}`, &exec)
	reply, err := n.Open(context.WithoutCancel(t.Context()), "POST", "/exec/"+exec.ID+"/start", strings.NewReader(`{"Tty": true}`))
	require.NoError(t, err)
	defer reply.Close()
	out, err := io.ReadAll(reply)
	require.NoError(t, err)
	return strings.ReplaceAll(string(out), "\r\n", "\n")
}

func requireDenied(t *testing.T, code enforce.Code, err error) {
	t.Helper()
	var denial *enforce.Denial
	require.ErrorAs(t, err, &denial)
	require.Equal(t, code, denial.Code, err)
}

func errorOf[T any](_ T, err error) error { return err }
