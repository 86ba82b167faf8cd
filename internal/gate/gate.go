// Package gate keeps each node's engine behind its enforcer. The only way to an engine is a [Pass],
// and the only way to a pass is a call that the enforcer has allowed, so a primitive that skips the
// checks does not compile.
package gate

import (
	"context"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/docker/engine"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/verbs"
)

// A Gate stands before one engine. It is safe for concurrent use.
type Gate struct {
	enforcer *enforce.Enforcer
	engine   *engine.Engine
}

// New returns a gate. It connects to the daemon only when a call needs it.
func New(enforcer *enforce.Enforcer, daemon engine.Endpoint) (*Gate, error) {
	e, err := engine.New(daemon)
	if err != nil {
		return nil, err
	}
	return &Gate{enforcer, e}, nil
}

// Close disconnects.
func (g *Gate) Close() error { return g.engine.Close() }

// A Call is what is to be checked. Its request's Container holds only what the caller named.
type Call struct {
	Token   capability.Token
	Request enforce.Request

	// Next, if set, gives the tokens under which a stream goes on.
	Next capability.Source

	// Proposed is the container that a create would make.
	Proposed *bound.Container
}

// A Pass is a call that has been allowed, and has spent its uses and approvals. Its permit must be
// finished.
type Pass struct {
	Permit *enforce.Permit
	Engine *engine.Engine
	Images ImageNeeds // for judging the containers of a list or of events

	// Container is the one that was checked. It is nil for a create, a list and events. Its State is [Gone] if
	// a repeated operation's container has been removed, or if only its volumes are left.
	Container *engine.Container
}

// Gone is the state of a container that does not exist.
const Gone = "gone"

// Open checks a call. If it gives no pass, it returns the call's outcome and an error. That outcome is
// [enforce.Unchanged] for a stop or remove that found no container, and the error then only says so.
func (g *Gate) Open(ctx context.Context, call Call) (*Pass, enforce.Outcome, error) {
	l := lookup{enforcer: g.enforcer, engine: g.engine, call: &call}
	permit, outcome, err := inner.Of(g.enforcer).Begin(ctx, call.Token, call.Request, l.resolver(), l.inspect)
	if err != nil {
		return nil, outcome, l.explain(err)
	}
	l.renewing = call.Next != nil && verbs.Of(call.Request.Verb).Streams
	pass := &Pass{Permit: permit, Engine: g.engine, Images: l.imageNeeds(), Container: l.checked(permit.Container())}
	if l.renewing {
		inner.Of(permit).RenewFrom(call.Token, call.Next)
	}
	return pass, "", nil
}

// DryRun is [Gate.Open], but spends nothing, records nothing and gives no pass.
func (g *Gate) DryRun(ctx context.Context, call Call) (enforce.Outcome, error) {
	l := lookup{enforcer: g.enforcer, engine: g.engine, call: &call}
	outcome, err := inner.Of(g.enforcer).DryRun(ctx, call.Token, call.Request, l.resolver())
	return outcome, l.explain(err)
}

// Facts returns what the enforcer is told of a container. Its hazards are not known.
func Facts(c *engine.Container) enforce.Container {
	return enforce.Container{
		ID: c.ID, Name: c.Name, Image: c.Image, ImageID: c.ImageID, ImageAliases: c.ImageAliases,
		Labels: c.Labels, State: c.State, Created: c.Created, Started: c.Started,
	}
}
