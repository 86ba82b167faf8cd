package model_test

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	fakestore "github.com/capdock/capdock/internal/fake/store"
	"github.com/capdock/capdock/internal/testing/forge"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/catalog"
	"github.com/capdock/capdock/primitives/primitivestest"
)

const (
	node  = "node-a"
	lease = time.Second

	declared = `
commands: {migrate: {argv: [migrate], effect: write}}
profiles: {job: {image: "job:1", labels: {team: blue}}}
`
)

var (
	issuers  = []ed25519.PrivateKey{forge.Key("old"), forge.Key("new")}
	approver = forge.Key("approver")

	// actions holds the request that does each verb's work.
	actions = map[capability.Verb]primitivestest.Op{
		capability.Start: primitivestest.OpStart, capability.Stop: primitivestest.OpStop, capability.Remove: primitivestest.OpRemove,
		capability.Exec: primitivestest.OpExecStart, capability.Restart: primitivestest.OpRestart, capability.Create: primitivestest.OpCreate,
	}
)

// A world is one engine and one store, with a process that may crash and be replaced.
type world struct {
	t      *testing.T
	engine *primitivestest.Engine
	store  enforce.Store
	fleet  *primitives.Fleet
	dead   *atomic.Bool
	minted int

	fault     atomic.Value // for the next action
	runs      atomic.Int32 // of the command
	restarted atomic.Int32
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, store: fakestore.New(), engine: primitivestest.NewEngine(t, primitivestest.EngineConfig{NoShim: true})}
	w.engine.Handle(nil, func(context.Context, primitivestest.Process) int { w.runs.Add(1); return 0 })
	w.fault.Store(noFault)
	w.boot()
	return w
}

func (w *world) boot() {
	w.dead = new(atomic.Bool)
	enforcer, err := enforce.New(enforce.Config{
		Keys: []ed25519.PublicKey{forge.Public(issuers[0]), forge.Public(issuers[1])}, Approvers: []ed25519.PublicKey{forge.Public(approver)},
		Store: mortal(w.store, w.dead), OperationLease: lease,
	})
	require.NoError(w.t, err)
	parsed, err := catalog.Parse([]byte(declared))
	require.NoError(w.t, err)
	fleet, err := primitives.New(primitives.Config{Enforcer: enforcer, Catalog: parsed, Nodes: map[string]primitives.Node{node: {Dial: w.dial}}})
	require.NoError(w.t, err)
	w.t.Cleanup(func() { require.NoError(w.t, fleet.Close()) })
	w.fleet = fleet
}

// An actionWatcher is a connection that calls inject just before an action goes out on it.
type actionWatcher struct {
	net.Conn
	inject func(primitivestest.Op)
}

var actionRequest = regexp.MustCompile(`^(?:(DELETE) |POST \S*?/(?:(exec)/\w+/start|(start|stop|restart|create)))`)

func (c actionWatcher) Write(p []byte) (int, error) {
	if match := actionRequest.FindSubmatch(p); match != nil {
		c.inject(actions[capability.Verb(strings.Replace(string(bytes.Join(match[1:], nil)), "DELETE", "remove", 1))])
	}
	return c.Conn.Write(p)
}

func (w *world) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := w.engine.Dial(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	return actionWatcher{conn, w.inject}, nil
}

// inject lets the fault meet the call's action, if the call gets that far.
func (w *world) inject(op primitivestest.Op) {
	f := w.fault.Swap(noFault)
	if f == crashBefore || f == crashAfter {
		w.dead.Store(true)
	}
	switch f {
	case refused, crashBefore:
		w.engine.Fail(op, http.StatusForbidden, "not now")
		return
	case lostReply:
		w.engine.LoseReply(op)
	}
	if op == primitivestest.OpRestart && f != unreachable {
		w.restarted.Add(1)
	}
}

func grant(team string) []capability.Grant {
	all := []string{"*"}
	g := capability.Grant{Nodes: all, Containers: []string{"job-*"}, Verbs: capability.Verbs(), Commands: all, Profiles: all, Roots: all}
	if team != "" {
		g.Labels = map[string]string{"team": team}
	}
	return []capability.Grant{g}
}

// mint signs with each of the two keys in turn.
func (w *world) mint(who tenant) (token capability.Token) {
	w.minted++
	for i, subject := range who.Subjects {
		spec := capability.Spec{Subject: subject, TTL: time.Hour}
		if i == 0 {
			spec.Grants = grant("")
		}
		if i == len(who.Subjects)-1 {
			if spec.Grants, spec.Uses = grant(who.Team), who.Uses; who.OnlyStopped {
				spec.Caveats = []string{`verb != "remove" || container.state != "running"`}
			}
			if who.Approve {
				spec.Approve = &capability.ApprovalRule{Effects: []capability.Effect{capability.Write, capability.Destructive}}
			}
		}
		var err error
		if i == 0 {
			token, err = capability.Mint(issuers[w.minted%2], spec)
		} else {
			token, err = token.Attenuate(spec)
		}
		require.NoError(w.t, err)
	}
	return token
}

func (w *world) client(token capability.Token) *primitives.Client {
	client, err := w.fleet.Client(w.t.Context(), token, node)
	require.NoError(w.t, err)
	return client
}

// make makes a call through a fault, and approves it if it asks. After a crash, nobody sees its result.
func (w *world) make(token capability.Token, c call, f fault) (res primitives.Result, approved bool, err error) {
	w.engine.SetReachable(f != unreachable)
	synctest.Wait() // for the client to see its connections drop
	w.fault.Store(f)
	defer w.fault.Store(noFault)
	defer w.engine.SetReachable(true)
	res, err = w.send(token, c, primitives.Option{})
	if denial, ok := errors.AsType[*enforce.Denial](err); ok && denial.Approval != nil {
		approval, failure := enforce.Approve(approver, denial.Approval, time.Time{}, 0)
		require.NoError(w.t, failure)
		res, err = w.send(token, c, primitives.Approvals(approval))
		approved = true
	}
	if w.dead.Load() {
		time.Sleep(2 * lease)
		w.boot()
		return primitives.Result{Outcome: primitives.Unknown}, approved, errCrashed
	}
	return res, approved, err
}

func (w *world) send(token capability.Token, c call, approval primitives.Option) (primitives.Result, error) {
	ctx, client, opts := w.t.Context(), w.client(token), []primitives.Option{approval}
	if c.ID != "" {
		opts = append(opts, primitives.OperationID(c.ID))
	}
	switch c.Verb {
	case capability.Start:
		if c.Wait {
			opts = append(opts, primitives.WaitHealthy())
		}
		return client.Start(ctx, c.Container, opts...)
	case capability.Stop:
		return client.Stop(ctx, c.Container, opts...)
	case capability.Restart:
		return client.Restart(ctx, c.Container, opts...)
	case capability.Remove:
		return client.Remove(ctx, c.Container, append(opts, primitives.Force())...)
	case capability.Create:
		return client.Create(ctx, c.Container, "job", nil, opts...)
	}
	res, err := client.Exec(ctx, c.Container, "migrate", nil, opts...)
	return res.Result, err
}

// meddle changes a container behind the tenants' backs.
func (w *world) meddle(kind, name, team string) {
	c, exists := w.engine.Container(name)
	switch {
	case kind == "add" && !exists:
		w.engine.Add(primitivestest.Container{Name: name, Labels: map[string]string{"team": team}})
	case !exists:
	case kind == "remove":
		w.engine.Remove(name)
	case kind == "rename":
		w.minted++
		w.engine.Rename(name, fmt.Sprint("kept-", w.minted))
	case kind == "flip" && c.State == "running":
		w.engine.Exit(name, 0)
	case kind == "flip":
		time.Sleep(time.Millisecond)
		_, err := w.client(w.mint(tenant{Subjects: []string{"operator"}})).Start(w.t.Context(), name)
		require.NoError(w.t, err)
	}
}
