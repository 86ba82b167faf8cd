package enforce_test

import (
	"context"
	"crypto/ed25519"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	fakestore "github.com/capdock/capdock/internal/fake/store"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/ledger"
	"github.com/capdock/capdock/internal/testing/forge"
)

const lease = 10 * time.Second

var (
	alice, bob = forge.Key("alice"), forge.Key("bob")
	errDown    = errors.New("it is down")
)

// A faultyStore counts the calls of each method, and runs a test's hook before them.
type faultyStore struct {
	ledger.Store
	mu    sync.Mutex
	hooks map[string]func() error
	calls map[string]int
}

// before sets a method's hook, or clears it. The hook's error becomes the method's.
func (s *faultyStore) before(method string, hook func() error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hooks[method] = hook
}

func (s *faultyStore) fail(method string, err error) { s.before(method, func() error { return err }) }

func (s *faultyStore) called(method string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls[method]
}

func (s *faultyStore) pass(method string, call func() error) error {
	s.mu.Lock()
	s.calls[method]++
	hook := s.hooks[method]
	s.mu.Unlock()
	if hook != nil {
		if err := hook(); err != nil {
			return err
		}
	}
	return call()
}

func (s *faultyStore) Revoke(ctx context.Context, id capability.ID, expires time.Time) error {
	return s.pass("Revoke", func() error { return s.Store.Revoke(ctx, id, expires) })
}

func (s *faultyStore) Revoked(ctx context.Context, ids []capability.ID) ([]capability.ID, error) {
	revoked, _ := s.Store.Revoked(context.WithoutCancel(ctx), ids)
	return revoked, s.pass("Revoked", func() error { return nil })
}

func (s *faultyStore) Revocations(ctx context.Context, after int64) (ids []capability.ID, next int64, err error) {
	// A store need not notice that its caller has gone.
	ids, next, _ = s.Store.Revocations(context.WithoutCancel(ctx), after)
	return ids, next, s.pass("Revocations", func() error { return nil })
}

func (s *faultyStore) Spend(ctx context.Context, counters []ledger.Counter, op *ledger.Operation, lease time.Duration) error {
	return s.pass("Spend", func() error { return s.Store.Spend(ctx, counters, op, lease) })
}

func (s *faultyStore) Operation(ctx context.Context, key ledger.Key, from *ledger.Position) (op ledger.Operation, err error) {
	err = s.pass("Operation", func() error { op, err = s.Store.Operation(ctx, key, from); return err })
	return op, err
}

func (s *faultyStore) Operations(ctx context.Context, f ledger.Filter) (ops []ledger.Operation, err error) {
	err = s.pass("Operations", func() error { ops, err = s.Store.Operations(ctx, f); return err })
	return ops, err
}

func (s *faultyStore) Resume(ctx context.Context, counters []ledger.Counter, op *ledger.Operation, lease time.Duration) error {
	return s.pass("Resume", func() error { return s.Store.Resume(ctx, counters, op, lease) })
}

// Renew finds that nobody holds anything if its hook gives ErrOperationTaken.
func (s *faultyStore) Renew(ctx context.Context, executors []ledger.Executor, lease time.Duration) (holds ledger.Holds, err error) {
	err = s.pass("Renew", func() error { holds, err = s.Store.Renew(ctx, executors, lease); return err })
	if errors.Is(err, enforce.ErrOperationTaken) {
		return nil, nil
	}
	return holds, err
}

func (s *faultyStore) Append(ctx context.Context, updates map[ledger.Executor]ledger.Update) error {
	return s.pass("Append", func() error { return s.Store.Append(ctx, updates) })
}

func (s *faultyStore) Finish(ctx context.Context, executor ledger.Executor, report ledger.Report, rest ledger.Update) error {
	return s.pass("Finish", func() error { return s.Store.Finish(ctx, executor, report, rest) })
}

func (s *faultyStore) Cancel(ctx context.Context, key ledger.Key) error {
	return s.pass("Cancel", func() error { return s.Store.Cancel(ctx, key) })
}

// A keeper is an enforcer with a store, two approvers and a daemon that has bench-7. Each audit
// record passes the store's hook of the event's name.
type keeper struct {
	*enforce.Enforcer
	t      *testing.T
	store  *faultyStore
	daemon daemon
	token  capability.Token // allows every verb
}

// durably runs a test on a fake clock that starts at the epoch, so that waiting takes no time.
func durably(t *testing.T, test func(t *testing.T, k *keeper)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(epoch))
		store := &faultyStore{Store: inner.Of(fakestore.New()), hooks: map[string]func() error{}, calls: map[string]int{}}
		g := newGate(t, func(c *enforce.Config) {
			c.Store, c.Now, c.OperationLease = inner.New[ledger.Store](store), nil, lease
			c.Approvers = []ed25519.PublicKey{forge.Public(alice), forge.Public(bob)}
			c.Audit = func(_ context.Context, r enforce.Record) error {
				return store.pass(string(r.Event), func() error { return nil })
			}
		})
		test(t, &keeper{Enforcer: g.Enforcer, t: t, store: store, daemon: daemon{container: bench7()}, token: anyVerb()})
	})
}

// narrowed returns the token with a child that has one claim, in raw JSON.
func narrowed(token capability.Token, claim, raw string) capability.Token {
	return parse(forge.Child(token.Encode(), epoch).Set(claim, raw).String())
}

// under is the request as a caller makes it under an operation ID.
func under(id string, r enforce.Request) enforce.Request {
	r.Operation = id
	return byName(r)
}

func (k *keeper) try(r enforce.Request) (*enforce.Permit, error) {
	permit, err := k.Begin(k.t.Context(), k.token, r, k.daemon.resolve)
	if err == nil {
		k.t.Cleanup(func() { _ = permit.Finish(enforce.Report{}) }) // unless the test has
	}
	return permit, err
}

func (k *keeper) start(r enforce.Request) *enforce.Permit {
	k.t.Helper()
	permit, err := k.try(r)
	require.NoError(k.t, err)
	return permit
}

// refused requires that Begin denies the request with the code.
func (k *keeper) refused(code enforce.Code, r enforce.Request) *enforce.Denial {
	k.t.Helper()
	permit, err := k.try(r)
	require.Nil(k.t, permit)
	return denied(k.t, code, err)
}

// attempt makes a call that ends as told, and reports whether it was to run.
func (k *keeper) attempt(r enforce.Request, outcome enforce.Outcome) (ran bool) {
	k.t.Helper()
	permit := k.start(r)
	require.NoError(k.t, permit.Finish(enforce.Report{Outcome: outcome, RetrySafe: true}))
	return permit.Recorded() == nil
}

func (k *keeper) record(id string) enforce.Operation {
	k.t.Helper()
	op, err := k.Operation(k.t.Context(), k.token, "node-a", id)
	require.NoError(k.t, err)
	return op
}

// toApprove returns the call that the enforcer wants approved.
func (k *keeper) toApprove(r enforce.Request) *enforce.ApprovalRequest {
	k.t.Helper()
	call := denied(k.t, enforce.CodeApproval, k.Check(k.t.Context(), k.token, r)).Approval
	require.NotNil(k.t, call)
	return call
}

// approvedBy returns the request with a fresh approval by each key.
func (k *keeper) approvedBy(r enforce.Request, keys ...ed25519.PrivateKey) enforce.Request {
	k.t.Helper()
	call := k.toApprove(r)
	for _, key := range keys {
		approval, err := enforce.Approve(key, call, time.Time{}, 0)
		require.NoError(k.t, err)
		r.Approvals = append(r.Approvals, approval)
	}
	return r
}

// confirmed is a command that the catalog wants approved.
func confirmed() enforce.Request {
	return with(exec(), func(r *enforce.Request) { r.Entry.Confirm = true })
}

func soon(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}
