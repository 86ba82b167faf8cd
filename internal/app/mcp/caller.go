package mcpserver

import (
	"context"
	"errors"
	"net/http"
	"sync"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/inner"
)

// A caller is the bearer of a token that is genuine, current and not revoked. That allows nothing.
type caller struct {
	token capability.Token
	capability.Contents
}

func (c *caller) root() capability.ID { return c.Links[0].ID }

// menuKey is the same for tokens that must have the same tools. A holder makes a presentation for
// each request, and one that narrows nothing shares the menu of those before it.
func (c *caller) menuKey() string {
	last := c.Links[len(c.Links)-1]
	if last.Node != "" && len(c.Links) > 1 && len(last.Grants)+len(last.Caveats) == 0 {
		return string(c.Links[len(c.Links)-2].ID) + "@" + last.Node
	}
	return string(last.ID)
}

// covers reports whether the token may be good on a node. It writes no record.
func (g *generation) covers(ctx context.Context, token capability.Token, node string) bool {
	_, err := inner.Of(g.Enforcer).Offers(ctx, token, enforce.Request{Node: node, Verb: capability.List})
	denial, denied := errors.AsType[*enforce.Denial](err)
	return !denied || denial.Code != enforce.CodeNode
}

// identify refuses a token that is bad whatever it is used for. Only a genuine one can cause a record,
// so a stranger can neither fill the audit log nor make the server wait for a disk.
func (s *Server) identify(ctx context.Context, g *generation, token capability.Token) (*caller, error) {
	contents, err := inner.Of(g.Enforcer).Identify(ctx, token)
	if err == nil {
		return &caller{token, contents}, nil
	}
	if denial, ok := errors.AsType[*enforce.Denial](err); ok && s.lapses.due(contents, denial) {
		// This finds the same fault and records it, even if the client has hung up.
		_ = inner.Of(g.Enforcer).Admit(context.WithoutCancel(ctx), token, "")
	}
	return nil, err
}

// admit checks a token and counts one request against its limits, until release is called. It
// compiles no caveat, so a request over the limit costs little.
func (s *Server) admit(ctx context.Context, g *generation, token capability.Token) (c *caller, release func(), err error) {
	if c, err = s.identify(ctx, g, token); err != nil {
		return nil, nil, err
	}
	release, err = s.limits.request(c.root(), &g.Config.Serve)
	return c, release, err
}

// A visit is one HTTP request whose token has passed.
type visit struct {
	caller *caller
	wanted context.Context // until the client hangs up or cancels, or its token is revoked
	cancel context.CancelCauseFunc
}

// enter ties the call to the request, from which the SDK detaches it.
func (v *visit) enter(ctx context.Context) (context.Context, *caller, func(), error) {
	ctx, cancel := context.WithCancelCause(ctx)
	untie := context.AfterFunc(v.wanted, func() { cancel(context.Cause(v.wanted)) })
	return ctx, v.caller, func() { untie(); cancel(nil) }, nil
}

// A visitKey lets a client cancel with a notification, which arrives as a request of its own. Clients
// that share a token number their requests alike, and the session ID serves only to tell them apart.
type visitKey struct {
	token            capability.ID
	session, request string
}

func newVisitKey(c *caller, r *http.Request, requestID []byte) visitKey {
	return visitKey{c.ID(), r.Header.Get(sessionHeader), string(requestID)}
}

// visits holds the requests in progress that a notification can cancel.
type visits struct{ byKey sync.Map }

func (vs *visits) add(key visitKey, v *visit) (remove func()) {
	if key.session != "" && key.request != "" {
		vs.byKey.Store(key, v)
	}
	return func() { vs.byKey.CompareAndDelete(key, v) }
}

func (vs *visits) cancel(key visitKey) {
	if v, ok := vs.byKey.Load(key); ok {
		v.(*visit).cancel(nil)
	}
}
