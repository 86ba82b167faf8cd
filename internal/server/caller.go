package server

import (
	"context"
	"errors"
	"net/http"
	"sync"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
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

// ask puts a question to the enforcer that it answers without writing a record, and returns its
// denial, if any. So a stranger can neither fill the audit log nor make the server wait for a disk.
func (g *generation) ask(ctx context.Context, token capability.Token, node string) (enforce.Code, error) {
	_, err := g.Enforcer.Offers(ctx, token, enforce.Request{Node: node, Verb: capability.List})
	if denial, ok := errors.AsType[*enforce.Denial](err); ok {
		denial.Verb, denial.Node = "", "token" // the question was ours, and a stranger is told of no node
		return denial.Code, err
	}
	return "", err
}

// verify returns nil unless the token is bad whatever it is used for.
func (g *generation) verify(ctx context.Context, token capability.Token) error {
	code, err := g.ask(ctx, token, g.nodes[0])
	switch code {
	case enforce.CodeNode, enforce.CodeVerb, enforce.CodeCaveat, enforce.CodeApproval:
		return nil
	}
	return err
}

// admit checks a token and counts one request against its limits, until release is called.
func (s *Server) admit(ctx context.Context, token capability.Token) (c *caller, release func(), err error) {
	g := s.current.Load()
	if err := g.verify(ctx, token); err != nil {
		return nil, nil, err
	}
	contents, err := token.Contents()
	if err != nil {
		return nil, nil, err
	}
	c = &caller{token, contents}
	release, err = s.limits.request(c.root(), &g.Config.Serve)
	return c, release, err
}

// A visit is one HTTP request whose token has passed.
type visit struct {
	caller *caller
	wanted context.Context // until the client hangs up or cancels
	cancel context.CancelFunc
}

// enter ties the call to the request, from which the SDK detaches it.
func (v *visit) enter(ctx context.Context) (context.Context, *caller, func(), error) {
	ctx, cancel := context.WithCancel(ctx)
	untie := context.AfterFunc(v.wanted, cancel)
	return ctx, v.caller, func() { untie(); cancel() }, nil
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

func (vs *visits) begin(ctx context.Context, c *caller, key visitKey) (v *visit, leave func()) {
	v = &visit{caller: c}
	v.wanted, v.cancel = context.WithCancel(ctx)
	if key.session == "" || key.request == "" {
		return v, v.cancel
	}
	vs.byKey.Store(key, v)
	return v, func() { vs.byKey.CompareAndDelete(key, v); v.cancel() }
}

func (vs *visits) cancel(key visitKey) {
	if v, ok := vs.byKey.Load(key); ok {
		v.(*visit).cancel()
	}
}
