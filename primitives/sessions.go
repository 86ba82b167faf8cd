package primitives

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	shim "github.com/capdock/capdock/internal/shim/client"
)

const (
	// sessionIdle is how long a shim stays for the next call. An agent's pauses are mostly shorter.
	sessionIdle = 2 * time.Minute

	// sessionOpenTimeout covers an exec, an upload and another exec, on a slow daemon.
	sessionOpenTimeout = 30 * time.Second
)

// lacksShim says why the container cannot have a shim, or returns nil if it can.
func (t *target) lacksShim() error {
	switch {
	case t.engine.CanHaveShim(t.container, t.fleet.shim):
		return nil
	case t.fleet.shim == nil:
		return fmt.Errorf("%w, and none is configured", ErrNeedsShim)
	}
	return fmt.Errorf("%w, and the container's root is read-only; create it from a profile, which mounts one", ErrNeedsShim)
}

// withShim calls use with the container's shim for a user, which it starts if need be.
func withShim[T any](ctx context.Context, t *target, user string, use func(*shim.Session) (T, error)) (result T, err error) {
	if err := t.running(); err != nil {
		return result, err
	}
	if err := t.lacksShim(); err != nil {
		return result, err
	}
	result, err = withSession(ctx, t, user, use)
	// A shim can die between calls unnoticed. If it was lost before it acted, a new one takes over.
	if errors.Is(err, shim.ErrLost) && errors.Is(err, shim.ErrNotDone) && ctx.Err() == nil {
		return withSession(ctx, t, user, use)
	}
	return result, err
}

func withSession[T any](ctx context.Context, t *target, user string, use func(*shim.Session) (T, error)) (result T, err error) {
	key := sessionKey{node: t.request.Node, container: t.container.ID, user: user, started: t.container.Started.UnixNano()}
	who := t.tenant()
	s, err := t.fleet.sessions.await(ctx, key, who, func() (*shim.Session, error) {
		// Others may be waiting for it too, so it does not end with this call.
		ctx, cancel := context.WithTimeout(t.fleet.open, sessionOpenTimeout)
		defer cancel()
		return t.engine.OpenShim(ctx, t.container, t.fleet.shim, user)
	})
	if err != nil {
		return result, err
	}
	defer t.fleet.sessions.release(s, who)
	select {
	case <-s.opened:
	case <-ctx.Done():
		return result, context.Cause(ctx)
	}
	if s.err != nil {
		return result, s.err
	}
	return use(s.shim.For(who.holder))
}

// sessions holds one shim for each run of a container and each user.
type sessions struct {
	mu      sync.Mutex
	live    map[sessionKey]*session
	keepers sync.WaitGroup

	released chan struct{} // if a call waits for a session; closed when a holder leaves one
}

type sessionKey struct {
	node, container, user string
	started               int64
}

type session struct {
	opened chan struct{} // closed once shim or err is set
	shim   *shim.Session
	err    error

	// These belong to sessions.mu.
	users   map[shim.Holder]int // calls in progress
	used    time.Time
	idle    *time.Timer
	retired chan struct{}
}

// usable reports whether the session is opening or alive.
func (s *session) usable() bool {
	select {
	case <-s.opened:
		return s.err == nil && s.shim.Err() == nil
	default:
		return true
	}
}

// acquire returns the session, or else a channel that says when to ask again.
func (p *sessions) acquire(key sessionKey, who tenant, open func() (*shim.Session, error)) (_ *session, released <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.live[key]
	if s == nil || !s.usable() {
		if !p.makeRoom(key, who) {
			if p.released == nil {
				p.released = make(chan struct{})
			}
			return nil, p.released
		}
		s = &session{opened: make(chan struct{}), users: map[shim.Holder]int{}, retired: make(chan struct{}), idle: time.NewTimer(sessionIdle)}
		if p.live == nil {
			p.live = map[sessionKey]*session{}
		}
		p.live[key] = s
		p.keepers.Go(func() { p.keep(key, s, open) })
	}
	s.users[who.holder]++
	return s, nil
}

func (p *sessions) release(s *session, who tenant) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s.used = time.Now()
	s.idle.Reset(sessionIdle)
	if s.users[who.holder]--; s.users[who.holder] > 0 {
		return
	}
	delete(s.users, who.holder)
	if p.released != nil {
		close(p.released)
		p.released = nil
	}
}

// keep opens a session, and closes it once it is dead, idle or retired.
func (p *sessions) keep(key sessionKey, s *session, open func() (*shim.Session, error)) {
	s.shim, s.err = open()
	close(s.opened)
	if s.err != nil {
		p.forget(key, s, true)
		return
	}
	defer s.shim.Close()
	for forgotten := false; !forgotten; {
		select {
		case <-s.idle.C:
			forgotten = p.forget(key, s, false)
		case <-s.shim.Done():
			forgotten = p.forget(key, s, true)
		case <-s.retired:
			forgotten = p.forget(key, s, true)
		}
	}
}

func (p *sessions) forget(key sessionKey, s *session, evenInUse bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(s.users) > 0 && !evenInUse {
		return false
	}
	if p.live[key] == s {
		delete(p.live, key)
	}
	return true
}

// retire has a session closed. The caller holds p.mu.
func (p *sessions) retire(key sessionKey) {
	close(p.live[key].retired)
	delete(p.live, key)
}

// close ends every session. No call may be in progress.
func (p *sessions) close() {
	p.mu.Lock()
	for key := range p.live {
		p.retire(key)
	}
	p.mu.Unlock()
	p.keepers.Wait()
}
