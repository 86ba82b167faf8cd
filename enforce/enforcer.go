package enforce

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/caveat"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/jws"
	"github.com/capdock/capdock/internal/ledger"
)

// DefaultMaxLifetime is what a zero [Config.MaxLifetime] means.
const DefaultMaxLifetime = 24 * time.Hour

const (
	defaultLease = 10 * time.Second

	// clockSkew is how far ahead of ours a signer's clock may run. Expiry gets no such allowance.
	clockSkew = 30 * time.Second
)

// Config configures an [Enforcer]. Only Keys is required.
type Config struct {
	// Keys are the trusted issuers. [Enforcer.SetKeys] rotates them.
	Keys []ed25519.PublicKey

	// Approvers are the keys whose approvals count. They need a Store.
	Approvers []ed25519.PublicKey

	// Store keeps revocations, uses, spent approvals and operations. Without one, whatever needs it
	// is refused.
	Store Store

	// Audit receives a record of each decision and outcome. If it fails, the call is not made.
	Audit Audit

	// DigestKey keys the digests of files in audit records; see [FileDigest]. Keep it from those who read
	// the log. Nil means a random one, whose digests can only be compared with each other.
	DigestKey []byte

	// MaxLifetime refuses tokens whose first link lasts longer. Zero means 24 hours.
	MaxLifetime time.Duration

	// OperationLease is how long an operation stays with an executor that has gone silent. Zero
	// means 10 seconds. An executor that cannot reach the store for that long cancels the work
	// that another might take over.
	OperationLease time.Duration

	// Now is the clock for expiry and caveats. Nil means [time.Now].
	Now func() time.Time
}

// An Enforcer makes decisions. It is safe for concurrent use, and needs no closing. Keep one for the
// life of the process: it remembers the signatures that it has verified.
type Enforcer struct {
	trust       atomic.Pointer[trust]
	own         *ownIssuer // nil unless the process mints for itself
	caveats     caveat.Cache
	digestKey   func() []byte // a function, so that printing the enforcer does not show it
	approvers   jws.KeySet
	store       ledger.Store
	revoked     *revocations // nil without a store
	keeper      *keeper      // likewise
	audit       Audit
	maxLifetime time.Duration
	now         func() time.Time
	requests    sync.Pool
	enforcerPart
}

// New returns an enforcer.
func New(config Config) (*Enforcer, error) {
	approvers, err := jws.NewKeySet(config.Approvers)
	switch {
	case err != nil:
		return nil, fmt.Errorf("enforce: approver %w", err)
	case config.MaxLifetime < 0:
		return nil, errors.New("enforce: MaxLifetime is negative")
	case config.OperationLease != 0 && config.OperationLease < minLease:
		return nil, fmt.Errorf("enforce: OperationLease must be %v or more", minLease)
	}
	digestKey, err := digestKeyOf(config.DigestKey)
	if err != nil {
		return nil, err
	}
	e := &Enforcer{
		caveats: caveat.NewCache(), approvers: approvers,
		audit: config.Audit, digestKey: func() []byte { return digestKey }, now: config.Now,
		maxLifetime: cmp.Or(config.MaxLifetime, DefaultMaxLifetime),
	}
	if err := e.SetKeys(config.Keys); err != nil {
		return nil, err
	}
	if e.now == nil {
		e.now = time.Now
	}
	if config.Store != nil {
		e.store = inner.Of(config.Store)
		e.revoked, e.keeper = newRevocations(e.store), newKeeper(e.store, cmp.Or(config.OperationLease, defaultLease))
	}
	e.enforcerPart = inner.New(enforcerInternals{e})
	return e, nil
}

// Authorize returns nil if the token allows the request, and a [*Denial] if it does not. An allowed
// call has spent its uses and approvals and is in the audit log, so make it.
//
// To look the container up only once the token has passed, to record the outcome, or to use an
// operation ID, call [Enforcer.Begin] instead.
func (e *Enforcer) Authorize(ctx context.Context, token capability.Token, request Request) error {
	d := decision{e: e, request: e.borrow(&request), given: true}
	defer e.giveBack(d.request)
	err := d.decide(ctx, token, nil)
	if err == nil {
		err = d.pay(ctx)
	}
	if err = d.auditDecision(ctx, err); err != nil {
		return err
	}
	return d.recheckLive(ctx)
}

// Check is the dry run of [Enforcer.Authorize]. It spends nothing and records nothing.
func (e *Enforcer) Check(ctx context.Context, token capability.Token, request Request) error {
	d := decision{e: e, request: e.borrow(&request), given: true}
	defer e.giveBack(d.request)
	return d.dryRun(ctx, token, nil)
}

// borrow returns a recycled copy of request. A decision would otherwise move its request to the
// heap, which is a tenth of what a known token costs.
func (e *Enforcer) borrow(request *Request) *Request {
	borrowed, ok := e.requests.Get().(*Request)
	if !ok {
		borrowed = new(Request)
	}
	*borrowed = *request
	return borrowed
}

func (e *Enforcer) giveBack(request *Request) {
	*request = Request{}
	e.requests.Put(request)
}
