package enforce_test

import (
	"context"
	"crypto/ed25519"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/testing/forge"
)

type (
	grants = []capability.Grant
	verbs  = []capability.Verb
	labels = map[string]string
	values = map[string][]string
)

// allowed stands where a table would name the code of a denial.
const allowed enforce.Code = ""

var (
	issuer  = forge.Key("issuer")
	epoch   = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	benchID = strings.Repeat("b7", 32)
	otherID = strings.Repeat("db", 32)
)

// A gate is an enforcer with no store, a clock that stands still, and an audit log in memory.
type gate struct {
	*enforce.Enforcer
	now      time.Time
	records  []enforce.Record
	auditErr error
}

func newGate(t testing.TB, options ...func(*enforce.Config)) *gate {
	t.Helper()
	g := &gate{now: epoch}
	config := enforce.Config{
		Keys: []ed25519.PublicKey{forge.Public(issuer)},
		Now:  func() time.Time { return g.now },
		Audit: func(_ context.Context, r enforce.Record) error {
			if g.auditErr == nil {
				g.records = append(g.records, r)
			}
			return g.auditErr
		},
	}
	for _, option := range options {
		option(&config)
	}
	var err error
	g.Enforcer, err = enforce.New(config)
	require.NoError(t, err)
	return g
}

func (g *gate) events() (events []enforce.Event) {
	for _, r := range g.records {
		events = append(events, r.Event)
	}
	return events
}

// grant allows the verbs on node-a's bench-*, with the catalog entries that [request] names.
func grant(allow ...capability.Verb) capability.Grant {
	return capability.Grant{
		Nodes: []string{"node-a"}, Containers: []string{"bench-*"}, Verbs: allow,
		Commands: []string{"site.*"}, Profiles: []string{"sandbox"}, Roots: []string{"work"},
	}
}

// with returns a changed copy.
func with[T any](v T, change func(*T)) T {
	change(&v)
	return v
}

func link(g capability.Grant, caveats ...string) capability.Spec {
	return capability.Spec{Grants: grants{g}, Caveats: caveats}
}

func only(caveats ...string) capability.Spec { return capability.Spec{Caveats: caveats} }

// chain signs the links directly, so that they need not be ones that Mint or Attenuate would make.
// Each lasts for an hour from the epoch.
func chain(links ...capability.Spec) capability.Token {
	next := forge.Root(issuer, epoch)
	var encoded string
	for _, spec := range links {
		if spec.Grants != nil {
			next = next.Set("grants", forge.JSON(spec.Grants))
		}
		if spec.Caveats != nil {
			next = next.Set("caveats", forge.JSON(spec.Caveats))
		}
		if spec.Subject != "" {
			next = next.Set("sub", forge.JSON(spec.Subject))
		}
		encoded = next.String()
		next = forge.Child(encoded, epoch)
	}
	return parse(encoded)
}

func parse(encoded string) capability.Token {
	token, err := capability.Parse(encoded)
	if err != nil {
		panic(err)
	}
	return token
}

func bench7() enforce.Container {
	return enforce.Container{
		ID: benchID, Name: "bench-7", Image: "app:1", ImageID: "sha256:1", State: "running",
		Labels: labels{"team": "blue", "vault": "hunter2"}, Created: epoch.Add(-time.Hour), Hazards: []capability.Hazard{},
	}
}

// request is a whole call of the verb on node-a's bench-7.
func request(verb capability.Verb) enforce.Request {
	r := enforce.Request{Node: "node-a", Verb: verb, Container: bench7()}
	switch {
	case verb == capability.Exec:
		r.Command, r.Effect = "site.migrate", capability.Write
	case verb == capability.Create:
		r.Profile = "sandbox"
	case verb.OnFiles():
		r.Root, r.Paths = "work", []string{"src/main.go"}
	}
	return r
}

func stop() enforce.Request { return request(capability.Stop) }

func exec(args ...enforce.Arg) enforce.Request {
	return with(request(capability.Exec), func(r *enforce.Request) { r.Args = args })
}

func arg(name, value string) enforce.Arg { return enforce.Arg{Name: name, Values: []string{value}} }

// byName is the request as a caller makes it, before the container is looked up.
func byName(r enforce.Request) enforce.Request {
	r.Container = enforce.Container{Name: r.Container.Name}
	return r
}

func byID(r enforce.Request) enforce.Request {
	r.Container = enforce.Container{ID: r.Container.ID}
	return r
}

// A daemon answers look-ups with one container or error, and counts them.
type daemon struct {
	container enforce.Container
	err       error
	asked     int
}

func (d *daemon) resolve(context.Context) (enforce.Container, error) {
	d.asked++
	return d.container, d.err
}

// expect requires a denial with the code, or success if the code is [allowed].
func expect(t *testing.T, code enforce.Code, err error, message ...any) {
	t.Helper()
	if code == allowed {
		require.NoError(t, err, message...)
	} else {
		_ = denied(t, code, err, message...)
	}
}

// denied requires a denial with the code, and returns it.
func denied(t *testing.T, code enforce.Code, err error, message ...any) *enforce.Denial {
	t.Helper()
	var denial *enforce.Denial
	require.ErrorAs(t, err, &denial, message...)
	require.ErrorIs(t, err, enforce.ErrDenied)
	require.Equal(t, code, denial.Code, "%v %v", err, message)
	return denial
}

func dryRun(ctx context.Context, e *enforce.Enforcer, token capability.Token, r enforce.Request, resolve enforce.Resolver) error {
	_, err := inner.Of(e).DryRun(ctx, token, r, resolve)
	return err
}
