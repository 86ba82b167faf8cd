package primitives

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/docker/engine"
	"github.com/capdock/capdock/internal/gate"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/names"
	"github.com/capdock/capdock/internal/survey"
	"github.com/capdock/capdock/primitives/catalog"
)

// Config configures a [Fleet]. Enforcer and Nodes are required.
type Config struct {
	Enforcer *enforce.Enforcer

	// Nodes are the daemons, by the names that tokens use. A worker that lists only its own daemon
	// thereby says which node it is.
	Nodes map[string]Node

	// Catalog declares the commands, profiles and file roots.
	Catalog *catalog.Catalog

	// Secrets fetches the secrets that the catalog refers to, once a call is allowed. It gets the
	// call's context. See [EnvSecrets] and [DirSecrets].
	Secrets func(ctx context.Context, ref string) ([]byte, error)

	// Shim is the path of a capdock-shim binary. With it, commands are supervised and faster, and
	// files and egress work.
	Shim string

	// Shims are further binaries, or all of them, for a fleet whose nodes differ in architecture.
	// Each node gets the one that was built for it.
	Shims []string

	// Egress replaces the network behind the connections that commands declare.
	Egress Egress
}

// A Node says how to reach one Docker daemon.
type Node struct {
	// Host is unix:///path, tcp://host:port or ssh://[user@]host[:port]. TCP needs TLS, except on
	// loopback. SSH runs the ssh program, with its own keys and known hosts.
	Host string

	// TLS secures a TCP host. A daemon that verifies its clients needs Certificates.
	TLS *tls.Config

	// Dial, if set, opens the connections, and Host may be left out. For commands to be given input,
	// its connections need a CloseWrite method.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
}

// Egress is the network as commands reach it. A nil function means the machine's own. The address
// that Dial gets has passed every check.
type Egress struct {
	Resolve func(ctx context.Context, host string) ([]netip.Addr, error)
	Dial    func(ctx context.Context, addr netip.AddrPort) (net.Conn, error)
}

// A Fleet is a set of named Docker daemons behind one enforcer. It is safe for concurrent use.
type Fleet struct {
	surveyor

	enforcer *enforce.Enforcer
	gates    map[string]*gate.Gate
	catalog  *bound.Catalog
	secrets  bound.Resolver
	shim     *engine.Shim
	egress   Egress
	sessions sessions

	open   context.Context
	close  context.CancelCauseFunc
	mu     sync.RWMutex // keeps a call from joining while the fleet closes
	active sync.WaitGroup
}

// New returns a fleet. It connects to no daemon until a call needs it.
func New(config Config) (*Fleet, error) {
	switch {
	case config.Enforcer == nil:
		return nil, errors.New("primitives: no Enforcer; make one with enforce.New")
	case len(config.Nodes) == 0:
		return nil, errors.New("primitives: no Nodes; name at least one daemon")
	}
	f := &Fleet{
		enforcer: config.Enforcer, gates: map[string]*gate.Gate{},
		catalog: bound.Of(config.Catalog), secrets: config.Secrets, egress: config.Egress,
	}
	for name, node := range config.Nodes {
		if !names.Valid(name) {
			return nil, fmt.Errorf("primitives: node %.80q: a name has %s", name, names.Rule)
		}
		var err error
		if f.gates[name], err = gate.New(config.Enforcer, engine.Endpoint(node)); err != nil {
			return nil, fmt.Errorf("primitives: node %s: %w", name, err)
		}
	}
	shims := config.Shims
	if config.Shim != "" {
		shims = append([]string{config.Shim}, shims...)
	}
	if len(shims) > 0 {
		var err error
		if f.shim, err = engine.NewShim(shims...); err != nil {
			return nil, fmt.Errorf("primitives: shim %w", err)
		}
	}
	f.surveyor = inner.New[survey.Func](f.survey)
	f.open, f.close = context.WithCancelCause(context.Background())
	return f, nil
}

// Close cancels the calls in progress, background ones too, waits for their outcomes to be recorded,
// and disconnects.
func (f *Fleet) Close() error {
	f.mu.Lock()
	f.close(ErrClosed)
	f.mu.Unlock()
	f.active.Wait()
	f.sessions.close()
	if f.shim != nil {
		f.shim.Close()
	}
	var errs []error
	for _, g := range f.gates {
		errs = append(errs, g.Close())
	}
	return errors.Join(errs...)
}

// join ties a call to the life of the fleet.
func (f *Fleet) join(ctx context.Context) (joined context.Context, leave func(), err error) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	if f.open.Err() != nil {
		return nil, nil, ErrClosed
	}
	f.active.Add(1)
	joined, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(f.open, func() { cancel(ErrClosed) })
	return joined, func() { stop(); cancel(nil); f.active.Done() }, nil
}

// A Client makes calls on one node. It holds no authority of its own: every method checks its
// token anew, so a client stops working when its token does. It is safe for concurrent use.
//
// Methods name a container by its exact name or its full ID. A refusal matches [enforce.ErrDenied],
// and means that nothing was changed.
type Client struct {
	fleet  *Fleet
	token  capability.Token
	supply *supply // gives the tokens instead, in a client from ClientFrom
	node   string
	gate   *gate.Gate
}

// Client returns a client, if the token is genuine, current, not revoked, and good for something on
// the node. It makes no request to the daemon. A node that is not in the fleet is a denial too, so
// that a job sent to the wrong worker cannot pass for done.
func (f *Fleet) Client(ctx context.Context, token capability.Token, node string) (*Client, error) {
	if err := inner.Of(f.enforcer).Admit(ctx, token, node); err != nil {
		return nil, err
	}
	g, ok := f.gates[node]
	if !ok {
		return nil, inner.Of(f.enforcer).Refuse(ctx, token, enforce.Request{Node: node}, enforce.CodeNode, errors.New("this fleet does not have that node"))
	}
	return &Client{fleet: f, token: token, node: node, gate: g}, nil
}
