package config

import (
	"context"
	"crypto/ed25519"
	"database/sql"
	"errors"
	"fmt"
	"math"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/enforce/sqlstore"
	"github.com/capdock/capdock/internal/app/queue"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/primitives"
)

// A Guard is an enforcer with the fleet behind it.
type Guard struct {
	Config   *Config
	Enforcer *enforce.Enforcer
	Fleet    *primitives.Fleet
	Keys     []ed25519.PublicKey // that the enforcer trusts

	// Audit is nil if the config has no audit file. CheckAudit says whether that takes records.
	Audit      enforce.Audit
	CheckAudit func(context.Context) error
}

// A System is all that a config describes, ready for use.
type System struct {
	Guard

	// Issuer mints for the allow entries of the gateway section, through every reload.
	Issuer *Issuer

	// DB and Queue are nil if the config has no store.
	DB    *sql.DB
	Queue *queue.Queue

	// AuditFailed, if it is set before any call, is told of each record that could not be written. For the
	// record of a denial that is the only report, since the caller gets the denial.
	AuditFailed func(path string, err error)

	store         enforce.Store
	auditOptional bool
}

// Open opens the store and the audit file. It connects to no node.
func (c *Config) Open(ctx context.Context) (*System, error) {
	return c.open(ctx, &System{Guard: Guard{Config: c}})
}

// OpenStore is [Config.Open] for revoking and rejecting, which a bad shim or audit file must not stand
// in the way of. If the audit file cannot be opened, each record fails instead.
func (c *Config) OpenStore(ctx context.Context) (*System, error) {
	bare := *c
	bare.Shims = nil
	return bare.open(ctx, &System{Guard: Guard{Config: &bare}, auditOptional: true})
}

func (c *Config) open(ctx context.Context, s *System) (*System, error) {
	s.Issuer = NewIssuer()
	if err := s.openStore(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("the store, %v: %w", c.Store, err), s.Close())
	}
	guard, err := s.NewGuard(c)
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.Guard = guard
	return s, nil
}

func (s *System) openStore(ctx context.Context) (err error) {
	if s.Config.Store == (Store{}) {
		return nil
	}
	if s.DB, err = s.Config.Store.open(); err != nil {
		return err
	}
	s.Queue = queue.New(s.DB)
	s.store, err = sqlstore.New(ctx, s.DB)
	return err
}

// CheckStore returns the fault, if any, for which the store would deny every call: it is down, it has
// become a standby, or a later release has upgraded it.
func (s *System) CheckStore(ctx context.Context) error {
	if s.store == nil {
		return nil
	}
	_, _, err := inner.Of(s.store).Revocations(ctx, math.MaxInt64) // there are none after that
	return err
}

// NewGuard builds an enforcer and a fleet from a reloaded config, on the same store. It leaves s as
// it is. The caller closes the new fleet, before it closes s.
func (s *System) NewGuard(c *Config) (g Guard, err error) {
	if c.Store != s.Config.Store {
		return Guard{}, errors.New("the store has changed, which takes a restart")
	}
	g.Config, g.Keys = c, s.Issuer.trusted(c)
	if err := s.openAudit(&g); err != nil && !s.auditOptional {
		return Guard{}, err
	}
	settings := enforce.Config{Keys: g.Keys, Approvers: c.Approvers, Store: s.store, Audit: g.Audit, MaxLifetime: c.MaxLifetime}
	if c.Audit != "" && !s.auditOptional {
		if settings.DigestKey, err = digestKey(c.Audit); err != nil {
			return Guard{}, err
		}
	}
	if g.Enforcer, err = enforce.New(settings); err != nil {
		return Guard{}, err
	}
	if len(c.Gateways) > 0 {
		own, err := capability.Thumbprint(s.Issuer.public())
		if err != nil {
			return Guard{}, err
		}
		inner.Of(g.Enforcer).SetOwnIssuer(own, s.Issuer.InForce)
	}
	g.Fleet, err = primitives.New(primitives.Config{Enforcer: g.Enforcer, Nodes: c.Nodes, Catalog: c.Catalog, Secrets: c.Secrets, Shims: c.Shims})
	return g, err
}

// Close closes the system's own fleet, and then the store.
func (s *System) Close() (err error) {
	if s.Fleet != nil {
		err = s.Fleet.Close()
	}
	if s.DB != nil {
		err = errors.Join(err, s.DB.Close())
	}
	return err
}
