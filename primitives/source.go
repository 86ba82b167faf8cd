package primitives

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/inner"
)

const (
	// sourceTimeout bounds one request to a token source.
	sourceTimeout = 30 * time.Second

	// sourcePatience is how long a call waits for the next token while the last one is still good.
	sourcePatience = 250 * time.Millisecond

	// A source that fails, or has no newer token yet, is asked again after a quarter of the time that is
	// left, within these bounds.
	minSourcePause = 100 * time.Millisecond
	maxSourcePause = time.Minute
)

// ClientFrom is [Fleet.Client] for a job that outlasts its tokens. The client asks source again when a
// third of a token's life is left, and at once if the token has stopped working. While the source fails,
// the client goes on with the token that it has. If tokens limit their uses, each call gets a new one.
//
// A stream, such as [Client.Events], carries on under each new token that passes all the checks of that
// call, and misses nothing. It ends if its token is revoked, or expires with no such successor. Any other
// call stays with the token that began it.
func (f *Fleet) ClientFrom(ctx context.Context, source capability.Source, node string) (*Client, error) {
	if source == nil {
		return nil, errors.New("primitives: the token source is nil")
	}
	token, err := ask(ctx, source)
	if err != nil {
		return nil, err
	}
	c, err := f.Client(ctx, token, node)
	if err != nil {
		return nil, err
	}
	c.supply = &supply{fleet: f, source: source}
	c.supply.keep(token)
	return c, nil
}

func ask(ctx context.Context, source capability.Source) (capability.Token, error) {
	ctx, cancel := context.WithTimeout(ctx, sourceTimeout)
	defer cancel()
	token, err := source(ctx)
	if err != nil {
		return token, fmt.Errorf("the token source failed: %w", err)
	}
	return token, nil
}

// A credential is what one call goes by.
type credential struct {
	token capability.Token
	next  capability.Source // nil if the client has only the one token
}

func (c *Client) credential(ctx context.Context) (credential, error) {
	if c.supply == nil {
		return credential{token: c.token}, nil
	}
	s := c.supply.forCall()
	token, err := s.current(ctx)
	if err != nil {
		return credential{}, inner.Of(c.fleet.enforcer).Unsupplied(ctx, token, c.node, err)
	}
	return credential{token, s.next}, nil
}

// A supply keeps a source's latest token, and asks for the next in time.
type supply struct {
	fleet  *Fleet
	source capability.Source

	mu      sync.Mutex
	token   capability.Token
	limited bool      // it has a limit on uses
	due     time.Time // when to ask again, on the enforcer's clock
	asking  *asking   // the request that is under way
}

// An asking is one request to the source, which all callers share.
type asking struct {
	done chan struct{}
	err  error
}

// forCall returns s, or a supply of the call's own if calls cannot share a token.
func (s *supply) forCall() *supply {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.limited {
		return &supply{fleet: s.fleet, source: s.source}
	}
	return s
}

// latest returns the last token, and whether it is too early to ask for another.
func (s *supply) latest() (token capability.Token, early bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.token, inner.Of(s.fleet.enforcer).Now().Before(s.due)
}

// next is [supply.current] for a stream, which has a token already and so asks only when the time has come,
// or the token has been ended before its time.
func (s *supply) next(ctx context.Context) (capability.Token, error) {
	if token, early := s.latest(); early {
		_, err := inner.Of(s.fleet.enforcer).Identify(ctx, token)
		if denial, denied := errors.AsType[*enforce.Denial](err); !denied || denial.Code != enforce.CodeExpired {
			return token, nil
		}
	}
	return s.current(ctx)
}

// current returns the token to use now, which the gate has yet to check. With an error it returns the one
// that has stopped working.
func (s *supply) current(ctx context.Context) (capability.Token, error) {
	token, early := s.latest()
	works := s.works(ctx, token)
	if works && early {
		return token, nil
	}

	request, first := s.renew(ctx)
	var giveUp <-chan time.Time
	if works {
		if !first {
			return token, nil
		}
		giveUp = time.After(sourcePatience)
	}
	var failure error
	select {
	case <-request.done:
		failure = request.err
	case <-giveUp:
	case <-ctx.Done():
		failure = fmt.Errorf("the token source has not answered: %w", context.Cause(ctx))
	}
	if token, _ = s.latest(); failure == nil || s.works(ctx, token) {
		return token, nil
	}
	return token, failure
}

// works reports whether a token is genuine, current and not known to be revoked.
func (s *supply) works(ctx context.Context, token capability.Token) bool {
	_, err := inner.Of(s.fleet.enforcer).Identify(ctx, token)
	denial, denied := errors.AsType[*enforce.Denial](err)
	// If the store is down or the call is given up, another token would fare no better.
	return !denied || denial.Code == enforce.CodeStore || denial.Code == enforce.CodeCancelled
}

// renew returns the request that is under way, and whether it has just begun it. The request outlasts
// its first caller, since others may be waiting for it.
func (s *supply) renew(ctx context.Context) (request *asking, first bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.asking != nil {
		return s.asking, false
	}
	request = &asking{done: make(chan struct{})}
	s.asking = request
	old := s.token
	go func() {
		ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		defer cancel()
		defer context.AfterFunc(s.fleet.open, cancel)()
		token, err := ask(ctx, s.source)
		// A bad token is kept only for want of a good one, so that the gate says what is wrong with it.
		if err != nil || !s.works(ctx, token) && s.works(ctx, old) {
			token = old
		}
		s.keep(token)
		request.err = err
		close(request.done)
	}()
	return request, true
}

// keep makes token the current one, ends any request, and sets the time of the next.
func (s *supply) keep(token capability.Token) {
	enforcer := inner.Of(s.fleet.enforcer)
	contents, err := enforcer.Contents(token)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.token, s.asking, s.due = token, nil, time.Time{}
	if err != nil {
		return
	}
	s.limited = slices.ContainsFunc(contents.Links, func(l capability.Link) bool { return l.Uses > 0 })
	now, expires := enforcer.Now(), contents.Expires()
	life := expires.Sub(contents.Links[len(contents.Links)-1].NotBefore)
	if s.due = expires.Add(-life / 3); !s.due.After(now) {
		s.due = now.Add(min(max(expires.Sub(now)/4, minSourcePause), maxSourcePause))
	}
	if s.due.After(expires) {
		s.due = expires
	}
}
