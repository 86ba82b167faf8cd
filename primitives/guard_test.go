package primitives_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/testing/forge"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

func TestReferenceThatWouldChangeTheURLMakesNoRequest(t *testing.T) {
	t.Parallel()
	m := inMemory(t)
	client := m.anywhere()
	for _, reference := range []string{"", "../volumes/v", "a/../" + m.c, "a%2Fb", "/" + m.c, " " + m.c, m.c + "?force=1", m.c + "\n", "..", "a\x00", strings.Repeat("a", 1<<20)} {
		res, err := client.Remove(t.Context(), reference, primitives.Force())
		requireDenied(t, err, enforce.CodeRequest)
		assert.Equal(t, primitives.Result{Outcome: primitives.Failed, RetrySafe: true}, res)
		assert.Less(t, len(err.Error()), 1000)
	}
	assert.Empty(t, m.requests())
	_, err := client.Remove(t.Context(), m.c, primitives.Force())
	require.NoError(t, err)
}

func TestBadOptionsMakeNoRequest(t *testing.T) {
	t.Parallel()
	m := inMemory(t)
	ctx, client := t.Context(), m.client()
	failure := func(_ any, err error) error { return err }
	for want, err := range map[string]error{
		"force does not apply":       failure(client.Stop(ctx, m.c, primitives.Force())),
		"operation ID does not":      failure(client.Inspect(ctx, m.c, primitives.OperationID("a"))),
		"operation ID is empty":      failure(client.Stop(ctx, m.c, primitives.OperationID(""))),
		"grace must be":              failure(client.Stop(ctx, m.c, primitives.Grace(-1))),
		"tail is negative":           failure(client.Logs(ctx, m.c, primitives.Tail(-1))),
		"since is before":            failure(client.Logs(ctx, m.c, primitives.Since(time.Unix(-5, 0)))),
		"range is negative":          failure(client.ReadFile(ctx, m.c, "r", "f", primitives.Range(-1, 0))),
		"limit must be":              failure(client.ListFiles(ctx, m.c, "r", "f", primitives.Limit(0))),
		"if-version is empty":        failure(client.DeleteFile(ctx, m.c, "r", "f", primitives.IfVersion(""))),
		"root arguments does not":    failure(client.Stop(ctx, m.c, primitives.RootArgs(nil))),
		"no function":                client.Events(ctx, nil),
		"takes no input":             failure(client.Exec(ctx, m.c, "ok", nil, primitives.Stdin(strings.NewReader("")))),
		"needs a writer for its std": failure(client.Exec(ctx, m.c, "pipe", nil)),
	} {
		requireDenied(t, err, enforce.CodeRequest)
		require.ErrorContains(t, err, want)
	}
	assert.Empty(t, m.requests())
	_, err := client.Stop(ctx, m.c, primitives.Option{}, primitives.Grace(0))
	require.NoError(t, err)
}

func TestClientIsCheckedWhenMadeAndOnEveryCall(t *testing.T) {
	t.Parallel()
	m := inMemory(t)
	ctx, g := t.Context(), m.grant()
	g.Nodes = []string{"*"}
	_, err := m.fleet.Client(ctx, m.mint(g), "node-b")
	requireDenied(t, err, enforce.CodeNode)
	_, err = m.fleet.Client(ctx, capability.Token{}, node)
	requireDenied(t, err, enforce.CodeMalformed)
	for _, unmade := range []*primitives.Client{nil, {}} {
		_, err = unmade.Stop(ctx, m.c)
		requireDenied(t, err, enforce.CodeMalformed)
	}

	client := m.client()
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	_, err = client.Stop(cancelled, m.c)
	requireDenied(t, err, enforce.CodeCancelled)
	assert.Empty(t, m.requests())

	m.engine.Before(primitivestest.OpInspect, func(primitivestest.Request) { m.expire() })
	_, err = client.Stop(ctx, m.c)
	requireDenied(t, err, enforce.CodeExpired)
	assert.Empty(t, m.engine.Changes(), "it expired during the inspect")
}

func TestChildGainsNothing(t *testing.T) {
	t.Parallel()
	m := inMemory(t)
	m.engine.Add(primitivestest.Container{Name: m.c + "-risky", Hazards: []capability.Hazard{capability.EngineSocket}})
	wider := m.grant()
	wider.Values, wider.Hazards = map[string][]string{"site": {"crm.example.com", "other"}}, []capability.Hazard{capability.EngineSocket}
	child, err := capability.Parse(forge.Child(m.mint(m.grant(capability.Exec)).Encode(), time.Now()).Set("grants", forge.JSON([]capability.Grant{wider})).String())
	require.NoError(t, err)
	ctx, client := t.Context(), m.clientOf(child)

	_, err = client.Stop(ctx, m.c)
	requireDenied(t, err, enforce.CodeVerb)
	_, err = client.Exec(ctx, m.c, "site", primitives.Args{"site": "other"})
	requireDenied(t, err, enforce.CodeArgument)
	_, err = client.Exec(ctx, m.c+"-risky", "ok", nil)
	requireDenied(t, err, enforce.CodeHazard)
	assert.Empty(t, m.engine.Changes())
	_, err = client.Exec(ctx, m.c, "site", primitives.Args{"site": "crm.example.com"})
	require.NoError(t, err)
}

func TestCaveatThatCannotBeDecidedDenies(t *testing.T) {
	t.Parallel()
	m := inMemory(t)
	for _, caveat := range []string{`container.labels["missing"] != "x"`, `1 / (size(container.name) - size(container.name)) == 0`, `!force`} {
		res, err := m.client(caveat).Remove(t.Context(), m.c, primitives.Force())
		requireDenied(t, err, enforce.CodeCaveat)
		assert.NotContains(t, spelled(res, err), m.id, "a denial tells nothing of the container")
	}
	assert.Empty(t, m.engine.Changes())
	_, err := m.client(`force && container.state == "running"`).Remove(t.Context(), m.c, primitives.Force())
	require.NoError(t, err)
}

func TestSingleUseActsOnceAndDryRunsSpendNothing(t *testing.T) {
	t.Parallel()
	m := inMemory(t)
	once, err := capability.Mint(issuer, capability.Spec{TTL: time.Hour, Uses: 1, Grants: []capability.Grant{m.grant()}})
	require.NoError(t, err)
	var clients [2]*primitives.Client
	for i := range clients {
		child, err := once.Attenuate(capability.Spec{TTL: time.Minute})
		require.NoError(t, err)
		clients[i] = m.clientOf(child)
	}
	res, err := clients[0].Restart(t.Context(), m.c, primitives.DryRun())
	require.NoError(t, err)
	assert.Empty(t, res.Outcome)
	assert.Empty(t, m.audited())

	var allowed atomic.Int32
	var callers sync.WaitGroup
	for i := range 64 {
		callers.Go(func() {
			if _, err := clients[i%2].Restart(t.Context(), m.c); err == nil {
				allowed.Add(1)
			} else {
				assert.ErrorIs(t, err, enforce.ErrDenied)
			}
		})
	}
	callers.Wait()
	assert.EqualValues(t, 1, allowed.Load())
	assert.Len(t, m.engine.Changes(), 1)
}

func TestAuditComesBeforeTheActionAndItsOutcomeAfter(t *testing.T) {
	t.Parallel()
	m := inMemory(t)
	token := m.mint(m.grant())
	client := m.clientOf(token)
	m.onceAllowed(func() error { return errors.New("disk full") })
	_, err := client.Stop(t.Context(), m.c)
	requireDenied(t, err, enforce.CodeAudit)
	assert.Empty(t, m.engine.Changes())

	m.records, m.onAudit = nil, func(r enforce.Record) error {
		if r.Event == enforce.EventOutcome {
			return errors.New("disk full")
		}
		return nil
	}
	res, err := client.Stop(t.Context(), m.c, primitives.Grace(time.Second))
	require.ErrorIs(t, err, enforce.ErrUnrecorded)
	require.NotErrorIs(t, err, enforce.ErrDenied)
	assert.Equal(t, primitives.Done, res.Outcome)
	records := m.audited()
	require.Equal(t, []enforce.Event{"allowed", "outcome"}, each(records, func(r enforce.Record) enforce.Event { return r.Event }))
	assert.Equal(t, []any{m.id, token.ID(), "1s", primitives.Done}, []any{records[0].ContainerID, records[0].Links[0].ID, records[0].Options["grace"], records[1].Outcome})

	_, secret := forge.Split(token.Encode())
	assert.NotContains(t, spelled(client, *client, struct{ c primitives.Client }{*client}, res, err, records), secret)
}

func TestAbsenceIsOnlyWhatDockerItselfSays(t *testing.T) {
	t.Parallel()
	m := inMemory(t)
	ctx, client, absent := t.Context(), m.client(`container.state == "running"`), m.c+"-absent"
	res, err := client.Remove(ctx, absent)
	require.NoError(t, err)
	assert.Equal(t, primitives.Result{Outcome: primitives.Unchanged, RetrySafe: true, Container: primitives.Container{Name: absent, State: primitives.Gone}}, res)
	_, err = client.Logs(ctx, absent)
	require.ErrorIs(t, err, primitives.ErrNotFound)
	_, err = client.Remove(ctx, "out-of-scope")
	requireDenied(t, err, enforce.CodeContainer)
	_, err = m.client(`verb != "remove"`).Remove(ctx, absent)
	requireDenied(t, err, enforce.CodeCaveat)

	for _, op := range []primitivestest.Op{primitivestest.OpInspect, primitivestest.OpStop} {
		m.engine.Fail(op, http.StatusNotFound, "no route matches")
		res, err = client.Stop(ctx, m.c)
		require.ErrorContains(t, err, "404")
		require.NotErrorIs(t, err, primitives.ErrNotFound)
		assert.Equal(t, primitives.Failed, res.Outcome)
	}

	m.engine.SetReachable(false)
	res, err = client.Remove(ctx, absent)
	require.ErrorIs(t, err, primitives.ErrUnreachable)
	assert.Equal(t, []any{primitives.Failed, true}, []any{res.Outcome, res.RetrySafe})
}

func TestInspectThatIsCutOffChangesNothingAndKeepsItsCause(t *testing.T) {
	t.Parallel()
	m := inMemory(t)
	ctx, cancel := context.WithCancel(t.Context())
	returned := make(chan struct{})
	defer close(returned)
	m.engine.Before(primitivestest.OpInspect, func(primitivestest.Request) { cancel(); <-returned })
	res, err := m.client().Stop(ctx, m.c)
	require.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, primitives.Failed, res.Outcome)
	assert.NotContains(t, err.Error(), "not known")
}

func TestOutcomesOfFailedRequests(t *testing.T) {
	t.Parallel()
	const lost = 0
	for _, c := range []struct {
		op        primitivestest.Op
		status    int
		want      primitives.Outcome
		retrySafe bool
	}{
		{"stop", lost, "unknown", true}, {"stop", 500, "unknown", true}, {"stop", 504, "unknown", true}, {"stop", 403, "failed", true},
		{"remove", lost, "unknown", true}, {"remove", 500, "unknown", true}, {"remove", 409, "failed", true},
		{"start", lost, "unknown", true}, {"start", 500, "failed", true},
		{"restart", lost, "unknown", false}, {"restart", 500, "unknown", false}, {"restart", 403, "failed", true},
		{"exec-create", lost, "failed", true}, {"exec-create", 502, "failed", true},
		{"exec-start", lost, "unknown", false}, {"exec-start", 409, "failed", true},
		{"exec-inspect", 404, "unknown", false},
	} {
		m := inMemory(t)
		if c.status == lost {
			m.engine.LoseReply(c.op)
		} else {
			m.engine.Fail(c.op, c.status, "trouble")
		}
		var res primitives.Result
		var err error
		switch ctx, client := t.Context(), m.client(); c.op {
		case "stop":
			res, err = client.Stop(ctx, m.c)
		case "remove":
			res, err = client.Remove(ctx, m.c, primitives.Force())
		case "start":
			res, err = client.Start(ctx, m.c)
		case "restart":
			res, err = client.Restart(ctx, m.c)
		default:
			var out primitives.ExecResult
			out, err = client.Exec(ctx, m.c, "ok", nil)
			res = out.Result
			assert.Equal(t, -1, out.ExitCode, c)
		}
		require.ErrorContains(t, err, string(c.want)+": ", c)
		assert.Equal(t, []any{c.want, c.retrySafe}, []any{res.Outcome, res.RetrySafe}, c)
		assert.Equal(t, c.want, m.audited()[1].Outcome, c)
	}
}

func TestContainerThatGoesAfterTheCheck(t *testing.T) {
	t.Parallel()
	for _, op := range []primitivestest.Op{primitivestest.OpStop, primitivestest.OpRemove} {
		m := inMemory(t)
		m.engine.Before(op, func(primitivestest.Request) { m.engine.Remove(m.c) })
		call := m.client().Stop
		if op == primitivestest.OpRemove {
			call = m.client().Remove
		}
		res, err := call(t.Context(), m.c)
		require.NoError(t, err)
		assert.Equal(t, []any{primitives.Unchanged, primitives.Gone}, []any{res.Outcome, res.Container.State})
	}
}

func TestRemoveTakesOverFromARemovalThatWasRefused(t *testing.T) {
	slow(t)
	m := inMemory(t)
	m.engine.Fail(primitivestest.OpRemove, http.StatusConflict, "removal of container is already in progress")
	res, err := m.client().Remove(t.Context(), m.c, primitives.Force(), primitives.Volumes())
	require.NoError(t, err)
	assert.Equal(t, primitives.Done, res.Outcome)
	assert.Empty(t, m.engine.Containers())
}

func TestWaitThatRunsOutKeepsWhatItSaw(t *testing.T) {
	t.Parallel()
	m := inMemory(t)
	m.engine.SetHealth(m.c, "starting")
	ctx, cancel := context.WithCancel(t.Context())
	var inspects atomic.Int32
	m.engine.BeforeEach(func(r primitivestest.Request) {
		if r.Op == primitivestest.OpInspect && inspects.Add(1) == 3 {
			cancel()
		}
	})
	res, err := m.client().Start(ctx, m.c, primitives.WaitHealthy())
	require.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, []any{primitives.Unknown, primitives.Running, primitives.Starting}, []any{res.Outcome, res.Container.State, res.Container.Health})
}

func TestWaitEndsWhenTheContainerDoes(t *testing.T) {
	t.Parallel()
	for state, end := range map[primitives.State]func(*memory){
		primitives.Exited: func(m *memory) { m.engine.Exit(m.c, 3) },
		primitives.Gone:   func(m *memory) { m.engine.Remove(m.c) },
	} {
		m := inMemory(t)
		m.engine.SetHealth(m.c, "starting")
		m.onceAllowed(func() error {
			m.engine.Before(primitivestest.OpInspect, func(primitivestest.Request) { end(m) })
			return nil
		})
		res, err := m.client().Restart(t.Context(), m.c, primitives.WaitHealthy())
		require.ErrorContains(t, err, "it started, but is not ready")
		assert.Equal(t, []any{primitives.Failed, state, false}, []any{res.Outcome, res.Container.State, res.RetrySafe})
	}
}

func TestRepeatedOperationActsOnlyOnTheRecordedContainer(t *testing.T) {
	t.Parallel()
	m := inMemory(t)
	ctx, client, opts := t.Context(), m.client(), []primitives.Option{primitives.Force(), primitives.OperationID("teardown")}
	m.engine.LoseReply(primitivestest.OpRemove)
	res, _ := client.Remove(ctx, m.c, opts...)
	require.Equal(t, primitives.Unknown, res.Outcome)

	m.engine.Add(primitivestest.Container{Name: m.c})
	for _, replayed := range []bool{false, true} {
		res, err := client.Remove(ctx, m.c, opts...)
		require.NoError(t, err)
		assert.Equal(t, []any{primitives.Unchanged, m.id, replayed}, []any{res.Outcome, res.Container.ID, res.Replayed})
	}
	assert.Len(t, m.engine.Containers(), 1)
}

func TestCloseEndsCallsAndRecordsThem(t *testing.T) {
	t.Parallel()
	m := inMemory(t)
	client, running, ended := m.client(), make(chan struct{}), make(chan error, 1)
	go func() {
		_, err := client.Exec(t.Context(), m.c, "hang", nil, onOutput(func() { close(running) }))
		ended <- err
	}()
	receive(t, running)
	require.NoError(t, m.fleet.Close())
	assert.Equal(t, primitives.Unknown, m.audited()[1].Outcome)
	require.ErrorIs(t, receive(t, ended), primitives.ErrClosed)

	m.forget()
	_, err := client.Stop(t.Context(), m.c)
	require.ErrorIs(t, err, primitives.ErrClosed)
	_, err = client.Offers(t.Context())
	require.ErrorIs(t, err, primitives.ErrClosed)
	assert.Empty(t, m.requests())
}
