package server

import (
	"context"
	"errors"
	"time"

	"github.com/capdock/capdock/enforce"
)

const (
	// A background command's record is read soon at first, since most are short, and then seldom.
	firstLook, slowestLook = 20 * time.Millisecond, time.Second

	// unwatched is how long a command whose record cannot be found is taken to run.
	unwatched = time.Hour
)

// outlast keeps a background command's place, and its fleet, until it has ended. Client.Wait would
// not do: it ends with the token, and a command goes on.
func (in *invocation) outlast(ctx context.Context, g *generation, id string) {
	op, err := g.Enforcer.Operation(context.WithoutCancel(ctx), in.caller.token, in.node, id)
	s, release := in.Server, in.release
	in.release = func() {}
	g.users.Add(1)
	go func() {
		defer g.users.Done()
		defer release()
		if err != nil {
			s.options.Log.Warn("a background command cannot be watched", "operation", id, "error", err)
			s.pause(unwatched)
		} else if op.Running {
			s.awaitEnd(op.OperationKey)
		}
	}()
}

func (s *Server) awaitEnd(key enforce.OperationKey) {
	for wait := firstLook; s.pause(wait); wait = min(wait+wait/2, slowestLook) {
		op, err := s.records.Operation(s.closed, key)
		if err == nil && !op.Running || errors.Is(err, enforce.ErrNoOperation) {
			return
		}
	}
}

// pause reports whether the server is still open after d.
func (s *Server) pause(d time.Duration) bool {
	select {
	case <-s.closed.Done():
		return false
	case <-time.After(d):
		return true
	}
}
