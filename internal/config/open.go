package config

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/enforce/auditfile"
	"github.com/capdock/capdock/enforce/sqlstore"
	"github.com/capdock/capdock/internal/queue"
	"github.com/capdock/capdock/primitives"
)

// A Guard is an enforcer with the fleet behind it.
type Guard struct {
	Config   *Config
	Enforcer *enforce.Enforcer
	Fleet    *primitives.Fleet
}

// A System is all that a config describes, ready for use.
type System struct {
	Guard

	// DB and Queue are nil if the config has no store.
	DB    *sql.DB
	Queue *queue.Queue

	store enforce.Store
}

// Open opens the store and the audit file. It connects to no node.
func (c *Config) Open(ctx context.Context) (*System, error) {
	s := &System{Guard: Guard{Config: c}}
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

// NewGuard builds an enforcer and a fleet from a reloaded config, on the same store. It leaves s as
// it is. The caller closes the new fleet, before it closes s.
func (s *System) NewGuard(c *Config) (g Guard, err error) {
	if c.Store != s.Config.Store {
		return Guard{}, errors.New("the store has changed, which takes a restart")
	}
	settings := enforce.Config{Keys: c.Keys, Approvers: c.Approvers, Store: s.store, MaxLifetime: c.MaxLifetime}
	if c.Audit != "" {
		file, err := auditfile.Open(c.Audit)
		if err != nil {
			return Guard{}, err
		}
		settings.Audit = file.Append
	}
	g.Config = c
	if g.Enforcer, err = enforce.New(settings); err != nil {
		return Guard{}, err
	}
	g.Fleet, err = primitives.New(primitives.Config{Enforcer: g.Enforcer, Nodes: c.Nodes, Catalog: c.Catalog, Secrets: c.Secrets, Shim: c.Shim})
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
