package primitivestest

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/bound"
	fakestore "github.com/capdock/capdock/internal/fake/store"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/catalog"
)

// defaultTTL outlasts most moves of the clock that a test makes for a container's age.
const defaultTTL = time.Hour

// Config describes a fixture. The zero value gives one empty node, "node-a".
type Config struct {
	// Nodes are the engines in memory, by name, each with its containers.
	Nodes Nodes

	// Catalog is the catalog, or CatalogYAML its text. A root with no required argument exists in
	// every container.
	Catalog     *catalog.Catalog
	CatalogYAML string

	// Secrets are the secrets, by reference.
	Secrets map[string]string

	// Hosts serve the commands that declare egress, by host name or address, on every port. No other
	// name resolves, and nothing real is dialled.
	Hosts map[string]http.Handler

	// Approvers is how many approvers the enforcer trusts. Zero means one.
	Approvers int

	// NoShim is [EngineConfig.NoShim] for every node.
	NoShim bool

	// Enforce may change the enforcer's configuration: add Keys, or set Store to nil, which also
	// drops the kit's approvers. An Audit that it sets is called before the kit's own.
	Enforce func(*enforce.Config)

	// Fleet may change the fleet's configuration: add real Nodes, or name a real Shim. If it adds
	// nodes and Nodes is empty, there is none in memory.
	Fleet func(*primitives.Config)
}

// Nodes holds each node's containers, by the node's name.
type Nodes map[string][]Container

// A Kit is one test's fixture. It closes when the test ends. Its methods are safe for concurrent use;
// those that take no [testing.TB] fail the test that made the kit.
type Kit struct {
	Fleet     *primitives.Fleet
	Enforcer  *enforce.Enforcer
	Store     enforce.Store
	Catalog   *catalog.Catalog
	Issuer    ed25519.PrivateKey
	Approvers []ed25519.PrivateKey

	t       testing.TB
	nodes   []string           // all of the fleet's, sorted
	engines map[string]*Engine // those in memory
	start   time.Time
	elapsed atomic.Int64

	mu    sync.Mutex
	audit []enforce.Record
}

// New returns a kit, or fails the test.
func New(t testing.TB, config Config) *Kit {
	t.Helper()
	// Tokens hold milliseconds, so on this clock one expires exactly when its TTL has passed.
	k := &Kit{t: t, Issuer: newKey(), Catalog: config.Catalog, engines: map[string]*Engine{}, start: time.Now().Truncate(time.Millisecond)}
	if config.CatalogYAML != "" {
		if k.Catalog != nil {
			t.Fatal("primitivestest: give Catalog or CatalogYAML, not both")
		}
		var err error
		k.Catalog, err = catalog.Parse([]byte(config.CatalogYAML))
		must(t, err)
	}
	k.newEnforcer(config)
	k.newFleet(config)
	return k
}

func (k *Kit) newEnforcer(config Config) {
	k.t.Helper()
	c := enforce.Config{Keys: []ed25519.PublicKey{public(k.Issuer)}, Store: fakestore.New(), Now: k.Now}
	for range max(config.Approvers, 1) {
		key := newKey()
		k.Approvers, c.Approvers = append(k.Approvers, key), append(c.Approvers, public(key))
	}
	if config.Enforce != nil {
		config.Enforce(&c)
	}
	if k.Store = c.Store; c.Store == nil {
		c.Approvers = slices.DeleteFunc(c.Approvers, func(trusted ed25519.PublicKey) bool {
			return slices.ContainsFunc(k.Approvers, func(own ed25519.PrivateKey) bool { return trusted.Equal(public(own)) })
		})
	}
	c.Audit = k.recordAfter(c.Audit)
	var err error
	k.Enforcer, err = enforce.New(c)
	must(k.t, err)
}

func (k *Kit) newFleet(config Config) {
	k.t.Helper()
	c := primitives.Config{
		Enforcer: k.Enforcer, Nodes: map[string]primitives.Node{}, Catalog: k.Catalog,
		Secrets: secrets(maps.Clone(config.Secrets)), Egress: serveHosts(k.t, config.Hosts),
	}
	add := func(node string, containers []Container) {
		k.t.Helper()
		k.engines[node] = NewEngine(k.t, EngineConfig{Containers: containers, Now: k.Now, NoShim: config.NoShim, Folders: rootFolders(bound.Of(k.Catalog))})
		c.Nodes[node] = primitives.Node{Dial: k.engines[node].Dial}
	}
	for node, containers := range config.Nodes {
		add(node, containers)
	}
	if config.Fleet != nil {
		config.Fleet(&c)
		// An engine that the fleet no longer uses would report that nothing changed.
		maps.DeleteFunc(k.engines, func(node string, _ *Engine) bool { return c.Nodes[node].Dial == nil })
	}
	if len(c.Nodes) == 0 {
		c.Nodes = map[string]primitives.Node{}
		add("node-a", nil)
	}
	fleet, err := primitives.New(c)
	must(k.t, err)
	k.Fleet, k.Catalog, k.nodes = fleet, c.Catalog, slices.Sorted(maps.Keys(c.Nodes))
	k.t.Cleanup(func() {
		if err := fleet.Close(); err != nil {
			k.t.Errorf("primitivestest: closing the fleet: %v", err)
		}
	})
}

func rootFolders(c *bound.Catalog) (folders []string) {
	for _, entry := range c.Entries(capability.FileRead) {
		if root, err := c.Root(entry.Name, nil); err == nil {
			folders = append(folders, root.Path)
		}
	}
	return folders
}

func secrets(values map[string]string) bound.Resolver {
	return func(_ context.Context, ref string) ([]byte, error) {
		value, ok := values[ref]
		if !ok {
			return nil, fmt.Errorf("primitivestest.Config.Secrets has no %q", ref)
		}
		return []byte(value), nil
	}
}

// Node returns a node's engine in memory.
func (k *Kit) Node(name string) *Engine {
	k.t.Helper()
	if k.engines[name] == nil {
		k.t.Fatalf("primitivestest: no node %q in memory; there are %q", name, slices.Sorted(maps.Keys(k.engines)))
	}
	return k.engines[name]
}

// Now is the clock of the enforcer and the engines. It begins at the real time, and stands still but
// for [Kit.Advance]. Timeouts and leases run on the real clock.
func (k *Kit) Now() time.Time { return k.start.Add(time.Duration(k.elapsed.Load())) }

// Advance moves the clock.
func (k *Kit) Advance(d time.Duration) { k.elapsed.Add(int64(d)) }

// Mint returns a token from the kit's issuer. By default it lasts an hour from the kit's now.
func (k *Kit) Mint(spec capability.Spec) capability.Token {
	k.t.Helper()
	return k.mint(k.t, k.Issuer, spec)
}

// Source returns a source that mints spec anew each time, as [Kit.Mint] does. With [Kit.Advance] it tests a
// job that outlasts its tokens.
func (k *Kit) Source(spec capability.Spec) capability.Source {
	return func(context.Context) (capability.Token, error) { return capability.Mint(k.Issuer, k.timed(spec)) }
}

func (k *Kit) timed(spec capability.Spec) capability.Spec {
	spec.TTL, spec.NotBefore = cmp.Or(spec.TTL, defaultTTL), cmp.Or(spec.NotBefore, k.Now())
	return spec
}

func (k *Kit) mint(t testing.TB, issuer ed25519.PrivateKey, spec capability.Spec) capability.Token {
	t.Helper()
	token, err := capability.Mint(issuer, k.timed(spec))
	must(t, err)
	return token
}

// Token is [Kit.Mint] for a token that has only grants.
func (k *Kit) Token(grants ...capability.Grant) capability.Token {
	k.t.Helper()
	return k.Mint(capability.Spec{Grants: grants})
}

// Attenuate is [capability.Token.Attenuate] on the kit's clock.
func (k *Kit) Attenuate(token capability.Token, spec capability.Spec) capability.Token {
	k.t.Helper()
	spec.NotBefore = cmp.Or(spec.NotBefore, k.Now())
	child, err := token.Attenuate(spec)
	must(k.t, err)
	return child
}

// Client is [primitives.Fleet.Client] for a token that is good on the node.
func (k *Kit) Client(token capability.Token, node string) *primitives.Client {
	k.t.Helper()
	client, err := k.Fleet.Client(k.t.Context(), token, node)
	must(k.t, err)
	return client
}

// Approve signs what a denial asks to have approved, with as many approvers as it needs. Give the
// option to the same call again.
func (k *Kit) Approve(denied error) primitives.Option {
	k.t.Helper()
	approvals, err := k.approvals(denied)
	must(k.t, err)
	return primitives.Approvals(approvals...)
}

func (k *Kit) approvals(denied error) (approvals []enforce.Approval, err error) {
	denial, ok := errors.AsType[*enforce.Denial](denied)
	if !ok || denial.Approval == nil {
		return nil, errors.Join(errors.New("the call did not ask for an approval"), denied)
	}
	quorum := denial.Approval.Quorum
	if quorum > len(k.Approvers) {
		return nil, fmt.Errorf("the call needs %d approvers, and the kit has %d; set Config.Approvers", quorum, len(k.Approvers))
	}
	approvals = make([]enforce.Approval, quorum)
	for i := 0; i < quorum && err == nil; i++ {
		approvals[i], err = enforce.Approve(k.Approvers[i], denial.Approval, k.Now(), 0)
	}
	return approvals, err
}

// Audit returns the audit log so far.
func (k *Kit) Audit() []enforce.Record {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clone(k.audit)
}

func (k *Kit) recordAfter(first enforce.Audit) enforce.Audit {
	return func(ctx context.Context, record enforce.Record) error {
		if ctx.Value(unauditedKey{}) != nil {
			return nil
		}
		if first != nil {
			if err := first(ctx, record); err != nil {
				return err
			}
		}
		k.mu.Lock()
		defer k.mu.Unlock()
		k.audit = append(k.audit, record)
		return nil
	}
}

func newKey() ed25519.PrivateKey {
	_, key, _ := ed25519.GenerateKey(nil) // the system's source of randomness does not fail
	return key
}

func public(key ed25519.PrivateKey) ed25519.PublicKey { return key.Public().(ed25519.PublicKey) }

func must(t reporter, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("primitivestest: %v", err)
	}
}
