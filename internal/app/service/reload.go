package service

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/capdock/capdock/internal/app/config"
)

// A Snapshot is the enforcer and the fleet that one reading of the config file gave. A reload makes a
// new one, and closes the old one's fleet when its last call has ended.
type Snapshot struct {
	config.Guard
	Nodes []string // sorted

	users sync.WaitGroup
}

func newSnapshot(guard config.Guard) *Snapshot {
	return &Snapshot{Guard: guard, Nodes: slices.Sorted(maps.Keys(guard.Config.Nodes))}
}

// Current returns the snapshot that is in force. To use its fleet, call [Service.Acquire] instead.
func (s *Service) Current() *Snapshot { return s.current.Load() }

// Settings returns the serve section of the config that is in force.
func (s *Service) Settings() *config.Serve { return &s.Current().Config.Serve }

// Acquire returns the snapshot that is in force. No reload closes its fleet until release is called.
func (s *Service) Acquire() (snapshot *Snapshot, release func()) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	snapshot = s.Current()
	snapshot.users.Add(1)
	return snapshot, snapshot.users.Done
}

// OnReload has notify called after each reload that succeeds. Call it before the service is in use.
func (s *Service) OnReload(notify func()) { s.onReload = append(s.onReload, notify) }

// Reload puts what load returns in force, wholly or not at all. Calls in progress go on as they began, apart from
// those that a gateway's entry no longer allows.
func (s *Service) Reload(load func() (*config.Config, error)) error {
	if err := s.reload(load); err != nil {
		s.metrics.reloads.WithLabelValues("failed").Inc()
		s.options.Log.Error("reload failed; the old config stays in force", "error", err)
		return err
	}
	s.metrics.reloads.WithLabelValues("done").Inc()
	s.options.Log.Info("reloaded")
	for _, notify := range s.onReload {
		notify()
	}
	return nil
}

func (s *Service) reload(load func() (*config.Config, error)) error {
	c, err := load()
	if err != nil {
		return err
	}
	s.entries.mu.Lock()
	defer s.entries.mu.Unlock()
	if s.Current().Config.Listens != c.Listens {
		return errors.New("the HTTP listener opens only if there are keys or an address, and to change that takes a restart")
	}
	if old := s.Settings(); old.Listen != c.Serve.Listen || old.Socket != c.Serve.Socket || (old.TLS == nil) != (c.Serve.TLS == nil) {
		return errors.New("where or how the server listens has changed, which takes a restart")
	}
	guard, err := s.system.NewGuard(c)
	if err != nil {
		return err
	}
	next, err := s.prepareEntries(s.closed, c)
	if err != nil {
		return errors.Join(err, guard.Fleet.Close())
	}
	if err := s.replace(newSnapshot(guard), next.issue); err != nil {
		next.abandon()
		return errors.Join(err, guard.Fleet.Close())
	}
	s.commitEntries(next)
	return nil
}

// replace puts a snapshot in force, and calls issue before any request can acquire it.
func (s *Service) replace(snapshot *Snapshot, issue func()) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.draining.Err() != nil {
		return errDraining
	}
	old := s.current.Swap(snapshot)
	issue()
	s.replaced.Go(func() {
		stop := context.AfterFunc(s.closed, func() { s.closeFleet(old) })
		old.users.Wait()
		stop()
		s.closeFleet(old)
	})
	return nil
}

func (s *Service) closeFleet(snapshot *Snapshot) {
	if err := snapshot.Fleet.Close(); err != nil {
		s.options.Log.Warn("disconnecting from the nodes", "error", err)
	}
}
