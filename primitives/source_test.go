package primitives_test

import (
	"context"
	"crypto/ed25519"
	"errors"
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

// A renewing job has a client whose source a test can swap. Its tokens last an hour.
type renewing struct {
	*primitivestest.Kit
	t      *testing.T
	client *primitives.Client
	source atomic.Pointer[capability.Source]
	asked  atomic.Int64
	last   atomic.Pointer[capability.Token]
}

var errIssuerDown = errors.New("the issuer is down")

func issuerDown(context.Context) (capability.Token, error) { return capability.Token{}, errIssuerDown }

func watching(containers ...string) capability.Spec {
	verbs := []capability.Verb{capability.Inspect, capability.Events, capability.Logs}
	return capability.Spec{Subject: "job", Grants: []capability.Grant{{Nodes: []string{node}, Containers: containers, Verbs: verbs}}}
}

func newRenewing(t *testing.T, spec capability.Spec) *renewing {
	t.Helper()
	r := &renewing{t: t, Kit: primitivestest.New(t, primitivestest.Config{Nodes: primitivestest.Nodes{node: {{Name: "web"}, {Name: "db"}}}})}
	r.use(r.Source(spec))
	var err error
	r.client, err = r.Fleet.ClientFrom(t.Context(), func(ctx context.Context) (capability.Token, error) {
		r.asked.Add(1)
		token, err := (*r.source.Load())(ctx)
		r.last.Store(&token)
		return token, err
	}, node)
	require.NoError(t, err)
	return r
}

func (r *renewing) use(source capability.Source) { r.source.Store(&source) }

func (r *renewing) inspect() error {
	_, err := r.client.Inspect(r.t.Context(), "web")
	return err
}

func (r *renewing) records(event enforce.Event) (found []enforce.Record) {
	for _, record := range r.Audit() {
		if record.Event == event {
			found = append(found, record)
		}
	}
	return found
}

// A followed stream gives its items, and then its end.
type followed struct {
	t     *testing.T
	items chan string
	ended chan error
}

func (r *renewing) follow(op primitivestest.Op, run func(context.Context, chan<- string) error) followed {
	f := followed{r.t, make(chan string, 100), make(chan error, 1)}
	begun := make(chan struct{})
	r.Node(node).Before(op, func(primitivestest.Request) { close(begun) })
	go func() { f.ended <- run(r.t.Context(), f.items) }()
	select {
	case <-begun:
	case err := <-f.ended:
		require.NoError(r.t, err)
	}
	return f
}

func (r *renewing) events() followed {
	since := primitives.Since(r.Now())
	return r.follow(primitivestest.OpEvents, func(ctx context.Context, items chan<- string) error {
		return r.client.Events(ctx, func(e primitives.Event) error {
			if e.Action == primitives.ActionHealth {
				items <- e.Container.Name + " " + string(e.Container.Health)
			}
			return nil
		}, since)
	})
}

func (r *renewing) logs() followed {
	return r.follow(primitivestest.OpLogs, func(ctx context.Context, items chan<- string) error {
		_, err := r.client.Logs(ctx, "web", primitives.Follow(), primitives.Stdout(writerFunc(func(p []byte) (int, error) {
			items <- string(p)
			return len(p), nil
		})))
		return err
	})
}

func (f followed) gives(want string) {
	f.t.Helper()
	select {
	case got := <-f.items:
		require.Equal(f.t, want, got)
	case err := <-f.ended:
		require.Fail(f.t, "the stream ended", "%v", err)
	case <-time.After(patience):
		require.Fail(f.t, "the stream is silent")
	}
}

func (f followed) endsWith(code enforce.Code) error {
	f.t.Helper()
	select {
	case err := <-f.ended:
		denial, ok := errors.AsType[*enforce.Denial](err)
		require.True(f.t, ok, "%v", err)
		assert.Equal(f.t, code, denial.Code, "%v", err)
		assert.Empty(f.t, f.items)
		return err
	case <-time.After(patience):
		require.Fail(f.t, "the stream goes on")
		return nil
	}
}

func TestSourceIsAskedAgainWhenAThirdOfTheLifeIsLeft(t *testing.T) {
	t.Parallel()
	r := newRenewing(t, watching("*"))
	r.Advance(39 * time.Minute)
	require.NoError(t, r.inspect())
	assert.EqualValues(t, 1, r.asked.Load())

	r.Advance(2 * time.Minute)
	require.NoError(t, r.inspect())
	require.Eventually(t, func() bool { return r.asked.Load() == 2 }, patience, tick)

	r.Advance(10 * time.Hour)
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() { assert.NoError(t, r.inspect()) })
	}
	callers.Wait()
}

func TestClientKeepsAGoodTokenWhileItsSourceIsBad(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		source capability.Source
		code   enforce.Code
	}{
		"fails": {issuerDown, enforce.CodeSource},
		"gives a stranger's token": {func(context.Context) (capability.Token, error) {
			spec := watching("*")
			spec.TTL = time.Hour
			return capability.Mint(forge.Key("stranger"), spec)
		}, enforce.CodeIssuer},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRenewing(t, watching("*"))
			r.use(c.source)
			r.Advance(50 * time.Minute)
			for range 10 {
				require.NoError(t, r.inspect())
			}
			assert.LessOrEqual(t, r.asked.Load(), int64(2), "it pauses between requests")

			r.Advance(10 * time.Minute)
			r.Denied(t, c.code, r.inspect)
			assert.Len(t, r.records(enforce.EventDenied), 1)

			r.use(r.Source(watching("*")))
			assert.NoError(t, r.inspect())
		})
	}
}

func TestSilentSourceHoldsUpNoCallThatHasAGoodToken(t *testing.T) {
	t.Parallel()
	r := newRenewing(t, watching("*"))
	r.use(func(ctx context.Context) (capability.Token, error) {
		<-ctx.Done()
		return capability.Token{}, ctx.Err()
	})
	r.Advance(50 * time.Minute)
	require.NoError(t, r.inspect())

	r.Advance(time.Hour)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := r.client.Inspect(ctx, "web")
	assert.ErrorIs(t, err, enforce.ErrDenied)
	assert.LessOrEqual(t, r.asked.Load(), int64(2), "callers share the request")
}

func TestClientFromRefusesABadStart(t *testing.T) {
	t.Parallel()
	r := newRenewing(t, watching("*"))
	_, err := r.Fleet.ClientFrom(t.Context(), issuerDown, node)
	require.ErrorIs(t, err, errIssuerDown)
	_, err = r.Fleet.ClientFrom(t.Context(), nil, node)
	require.ErrorContains(t, err, "source is nil")
	_, err = r.Fleet.ClientFrom(t.Context(), r.Source(watching("*")), "node-b")
	require.ErrorIs(t, err, enforce.ErrDenied)
}

func TestEachCallGetsItsOwnSingleUseToken(t *testing.T) {
	t.Parallel()
	once := watching("*")
	once.Uses = 1
	r := newRenewing(t, once)
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() { assert.NoError(t, r.inspect()) })
	}
	callers.Wait()

	r.use(r.Mint(once).Source())
	require.NoError(t, r.inspect())
	r.Denied(t, enforce.CodeUsedUp, r.inspect)
}

func TestStreamsCarryOnAcrossExpiriesAndAChangeOfKey(t *testing.T) {
	t.Parallel()
	r := newRenewing(t, watching("*"))
	events, logs := r.events(), r.logs()
	next := forge.Key("next")
	for i, health := range []primitives.Health{primitives.Unhealthy, primitives.Healthy, primitives.Unhealthy} {
		if i == 1 {
			r.use(func(context.Context) (capability.Token, error) {
				spec := watching("*")
				spec.TTL, spec.NotBefore = time.Hour, r.Now()
				return capability.Mint(next, spec)
			})
			require.NoError(t, r.Enforcer.SetKeys([]ed25519.PublicKey{forge.Public(next)}))
			require.NoError(t, r.inspect(), "a token whose key is gone is replaced at once")
		}
		r.Advance(2 * time.Hour)
		r.Node(node).SetHealth("db", health)
		r.Node(node).Log("web", primitivestest.LogLine{Text: string(health)})
		events.gives("db " + string(health))
		logs.gives(string(health) + "\n")
	}
	renewals := r.records(enforce.EventRenewed)
	require.GreaterOrEqual(t, len(renewals), 6)
	assert.Equal(t, r.last.Load().ID(), renewals[len(renewals)-1].Links[0].ID)
	assert.Empty(t, r.records(enforce.EventDenied))
}

func TestNarrowerTokenNarrowsTheStream(t *testing.T) {
	t.Parallel()
	r := newRenewing(t, watching("*"))
	events, logs := r.events(), r.logs()
	r.use(r.Source(watching("db")))
	r.Advance(2 * time.Hour)
	r.Node(node).Log("web", primitivestest.LogLine{Text: "private"})
	r.Node(node).SetHealth("web", primitives.Unhealthy)
	r.Node(node).SetHealth("db", primitives.Unhealthy)
	events.gives("db unhealthy")
	_ = logs.endsWith(enforce.CodeContainer)
}

func TestRenewalChecksTheContainerAsItIsNow(t *testing.T) {
	t.Parallel()
	r := newRenewing(t, watching("web"))
	logs := r.logs()
	r.Node(node).Rename("web", "theirs")
	r.Advance(2 * time.Hour)
	_ = logs.endsWith(enforce.CodeContainer)
}

func TestRenewalPaysAUseAndCannotSkipAnApproval(t *testing.T) {
	t.Parallel()
	once, guarded := watching("*"), watching("*")
	once.Uses, once.TTL = 1, 10*time.Hour
	guarded.Approve = &capability.ApprovalRule{Effects: []capability.Effect{capability.Read}}

	r := newRenewing(t, watching("*"))
	events, next := r.events(), r.Mint(once)
	r.use(next.Source())
	r.Advance(2 * time.Hour)
	r.Node(node).SetHealth("db", primitives.Unhealthy)
	events.gives("db unhealthy")
	r.Denied(t, enforce.CodeUsedUp, r.inspect)

	r.use(r.Source(guarded))
	r.Advance(10 * time.Hour)
	_ = events.endsWith(enforce.CodeApproval)
}

func TestStreamEndsAtExpiryIfItsSourceFails(t *testing.T) {
	t.Parallel()
	r := newRenewing(t, watching("*"))
	events := r.events()
	r.use(issuerDown)
	r.Advance(59 * time.Minute)
	r.Node(node).SetHealth("db", primitives.Unhealthy)
	events.gives("db unhealthy")
	r.Advance(time.Minute)
	assert.ErrorIs(t, events.endsWith(enforce.CodeExpired), errIssuerDown)
}

func TestRevokingTheTokenInForceEndsTheStreamThoughTheSourceHasMore(t *testing.T) {
	t.Parallel()
	r := newRenewing(t, watching("*"))
	events := r.events()
	r.Advance(2 * time.Hour)
	r.Node(node).SetHealth("db", primitives.Unhealthy)
	events.gives("db unhealthy")
	require.NoError(t, r.Enforcer.RevokeToken(t.Context(), *r.last.Load()))
	_ = events.endsWith(enforce.CodeRevoked)
}

func TestSetKeysRotatesInPlace(t *testing.T) {
	t.Parallel()
	r := newRenewing(t, watching("*"))
	spec := watching("*")
	spec.TTL = time.Hour
	next := forge.Key("next")
	token, err := capability.Mint(next, spec)
	require.NoError(t, err)
	old, fresh := r.Client(r.Mint(spec), node), primitives.UncheckedClient(r.Fleet, token, node)
	call := func(c *primitives.Client) func() error {
		return func() error { _, err := c.Inspect(t.Context(), "web"); return err }
	}
	r.Denied(t, enforce.CodeIssuer, call(fresh))

	require.Error(t, r.Enforcer.SetKeys(nil))
	require.Error(t, r.Enforcer.SetKeys([]ed25519.PublicKey{forge.Public(next), {1, 2, 3}}))
	r.Allowed(t, call(old))
	r.Denied(t, enforce.CodeIssuer, call(fresh))

	require.NoError(t, r.Enforcer.SetKeys([]ed25519.PublicKey{forge.Public(r.Issuer), forge.Public(next)}))
	r.Allowed(t, call(old))
	r.Allowed(t, call(fresh))

	require.NoError(t, r.Enforcer.SetKeys([]ed25519.PublicKey{forge.Public(next)}))
	r.Denied(t, enforce.CodeIssuer, call(old)) // though its chain was remembered
	r.Allowed(t, call(fresh))
}
