package sqlstore_test

import (
	"bufio"
	"context"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/enforce/sqlstore"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/ledger"
	"github.com/capdock/capdock/internal/testing/testdb"
)

const (
	node = "node-a"

	// patience is how long a test waits for what should come at once, on a busy machine.
	patience = 30 * time.Second
)

var (
	errBroken = errors.New("broken on purpose")
	forGood   time.Time // as a revocation's expiry
)

// keyOf returns the same key for a name in every process.
func keyOf(name string) ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed([]byte(name + strings.Repeat(".", ed25519.SeedSize-len(name))))
}

func public(names ...string) (keys []ed25519.PublicKey) {
	for _, name := range names {
		keys = append(keys, keyOf(name).Public().(ed25519.PublicKey))
	}
	return keys
}

func open(t testing.TB, db testdb.DB, options ...sqlstore.Option) ledger.Store {
	t.Helper()
	s, err := sqlstore.New(t.Context(), db.Open(t), options...)
	require.NoError(t, err)
	return inner.Of(s)
}

func execute(t testing.TB, db testdb.DB, statements string) {
	t.Helper()
	pool := db.Open(t)
	defer pool.Close()
	_, err := pool.Exec(statements)
	require.NoError(t, err)
}

// A replica is an enforcer with a pool of its own, whose surroundings a test can change.
type replica struct {
	*enforce.Enforcer
	cutOff  atomic.Bool  // from the store, as far as its running operations go
	ahead   atomic.Int64 // its clock, as a time.Duration
	onAudit func(enforce.Record) error

	mu     sync.Mutex
	events []enforce.Event
}

type unreliable struct {
	ledger.Store
	cutOff *atomic.Bool
}

func (s unreliable) Renew(ctx context.Context, executors []ledger.Executor, lease time.Duration) (ledger.Holds, error) {
	if s.cutOff.Load() {
		return nil, errBroken
	}
	return s.Store.Renew(ctx, executors, lease)
}

func newReplica(t testing.TB, db testdb.DB) *replica { return leasing(t, db, 0) }

func leasing(t testing.TB, db testdb.DB, lease time.Duration) *replica {
	t.Helper()
	r := &replica{onAudit: func(enforce.Record) error { return nil }}
	var err error
	r.Enforcer, err = enforce.New(enforce.Config{
		Keys: public("issuer", "other issuer"), Approvers: public("ann", "bob", "cy"),
		Store: inner.New[ledger.Store](unreliable{open(t, db), &r.cutOff}), OperationLease: lease,
		Now: func() time.Time { return time.Now().Add(time.Duration(r.ahead.Load())) },
		Audit: func(_ context.Context, record enforce.Record) error {
			r.mu.Lock()
			r.events = append(r.events, record.Event)
			r.mu.Unlock()
			return r.onAudit(record)
		},
	})
	require.NoError(t, err)
	return r
}

// onBoth runs a test beside the others, since many of them wait for a lease.
func onBoth(t *testing.T, test func(*testing.T, testdb.DB, *replica)) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, db testdb.DB) { test(t, db, newReplica(t, db)) })
}

func grants(containers string) []capability.Grant {
	return []capability.Grant{{
		Nodes: []string{"node-*"}, Containers: []string{containers}, Verbs: capability.Verbs(),
		Commands: []string{"*"}, Profiles: []string{"*"}, Roots: []string{"*"},
	}}
}

func mint(t testing.TB, spec capability.Spec) capability.Token {
	t.Helper()
	if spec.TTL = time.Hour; spec.Grants == nil {
		spec.Grants = grants("bench-*")
	}
	token, err := capability.Mint(keyOf("issuer"), spec)
	require.NoError(t, err)
	return token
}

func attenuate(t testing.TB, token capability.Token, spec capability.Spec) capability.Token {
	t.Helper()
	child, err := token.Attenuate(spec)
	require.NoError(t, err)
	return child
}

func container(name, digit string) enforce.Container {
	return enforce.Container{ID: strings.Repeat(digit, 64), Name: name, Labels: map[string]string{}, Hazards: []capability.Hazard{}}
}

func stop() enforce.Request {
	return enforce.Request{Node: node, Verb: capability.Stop, Container: container("bench-7", "a")}
}

// migrate is a command that is not safe to repeat.
func migrate() enforce.Request {
	r := stop()
	r.Verb, r.Command, r.Effect, r.Entry.Digest = capability.Exec, "site.migrate", capability.Write, "v1"
	return r
}

func denial(t testing.TB, err error, code enforce.Code) enforce.Denial {
	t.Helper()
	var d *enforce.Denial
	require.ErrorAs(t, err, &d)
	require.Equal(t, code, d.Code, "%v", err)
	return *d
}

// begin makes a call by name, under an operation ID. A container with no ID is absent.
func (r *replica) begin(ctx context.Context, token capability.Token, id string, request enforce.Request) (*enforce.Permit, error) {
	found := request.Container
	request.Operation, request.Container = id, enforce.Container{Name: found.Name}
	return r.Begin(ctx, token, request, func(context.Context) (enforce.Container, error) {
		if found.ID == "" {
			return enforce.Container{}, enforce.ErrNoContainer
		}
		return found, nil
	})
}

// start begins a call that is to run.
func (r *replica) start(t testing.TB, token capability.Token, id string, request enforce.Request) *enforce.Permit {
	t.Helper()
	p, err := r.begin(t.Context(), token, id, request)
	require.NoError(t, err)
	t.Cleanup(func() { _ = p.Finish(enforce.Report{}) }) // most tests have finished it
	require.Nil(t, p.Recorded())
	return p
}

// replay begins a call that is to be answered from its record.
func (r *replica) replay(t testing.TB, token capability.Token, id string, request enforce.Request) *enforce.Operation {
	t.Helper()
	p, err := r.begin(t.Context(), token, id, request)
	require.NoError(t, err)
	require.NoError(t, p.Finish(enforce.Report{}))
	require.NotNil(t, p.Recorded())
	return p.Recorded()
}

func (r *replica) record(t testing.TB, token capability.Token, id string) enforce.Operation {
	t.Helper()
	op, err := r.Operation(t.Context(), token, node, id)
	require.NoError(t, err)
	return op
}

func ended(t testing.TB, p *enforce.Permit) error {
	t.Helper()
	select {
	case <-p.Context().Done():
	case <-time.After(patience):
		require.Fail(t, "the permit is still running")
	}
	return context.Cause(p.Context())
}

// A job is what a child process is to work on.
type job struct {
	DB     testdb.DB
	Tokens []string
}

type child struct {
	*exec.Cmd
	release io.Closer
	output  *bufio.Scanner
}

// spawn runs the current test again in another process, and waits until it is ready.
func spawn(t *testing.T, j job) child {
	t.Helper()
	test, _, _ := strings.Cut(t.Name(), "/")
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+test+"$")
	cmd.Env, cmd.Stderr = append(os.Environ(), "CAPDOCK_TEST_CHILD=1"), os.Stderr
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	require.NoError(t, json.NewEncoder(stdin).Encode(j))
	c := child{cmd, stdin, bufio.NewScanner(stdout)}
	require.True(t, c.output.Scan())
	require.Equal(t, "ready", c.output.Text())
	return c
}

func (c child) rest() (lines []string) {
	for c.output.Scan() {
		lines = append(lines, c.output.Text())
	}
	return lines
}

// asChild returns the job of a spawned process, once its parent releases it.
func asChild(t *testing.T) (j job, ok bool) {
	if os.Getenv("CAPDOCK_TEST_CHILD") == "" {
		return job{}, false
	}
	os.Stdout.WriteString("ready\n")
	input, err := io.ReadAll(os.Stdin)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(input, &j))
	return j, true
}
