package server

import (
	"context"
	"errors"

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
		s.metrics.refused.WithLabelValues("token").Inc()
		return nil, nil, err
	}
	contents, err := token.Contents()
	if err != nil {
		return nil, nil, err
	}
	c = &caller{token, contents}
	if release, err = s.limits.request(c.root(), &g.Config.Serve); err != nil {
		s.metrics.refused.WithLabelValues("load").Inc()
		return nil, nil, err
	}
	return c, release, nil
}
