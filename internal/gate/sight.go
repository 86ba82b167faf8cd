package gate

import (
	"context"
	"errors"
	"slices"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/docker/engine"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/names"
	"github.com/capdock/capdock/internal/verbs"
)

// Sight returns the container that the calls name, if the token could make one of them there. A name that no container
// has may be a short ID. It gives no engine.
func (g *Gate) Sight(ctx context.Context, token capability.Token, calls []enforce.Request) (*engine.Container, error) {
	named := calls[0].Container
	reference := named.Name + named.ID
	short := len(named.Name) >= names.ShortIDLen && names.IsHex(named.Name)
	l := lookup{enforcer: g.enforcer, engine: g.engine, call: &Call{Token: token, Request: enforce.Request{Verb: capability.Inspect}}}
	resolve := func(ctx context.Context, possible []enforce.Request) (enforce.Container, error) {
		if slices.ContainsFunc(possible, func(r enforce.Request) bool { return !verbs.Of(r.Verb).StaysOutside }) {
			l.call.Request.Verb = capability.Exec // so that its hazards are fetched
		}
		facts, err := l.inspect(ctx, reference)
		if !errors.Is(err, errShortID) {
			return facts, err
		}
		id, err := g.engine.FullID(ctx, reference)
		if err != nil {
			return facts, err
		}
		return l.inspect(ctx, id)
	}
	err := inner.Of(g.enforcer).Sight(ctx, token, calls, short, resolve)
	if err != nil {
		return nil, l.explain(err)
	}
	return l.found, nil
}
