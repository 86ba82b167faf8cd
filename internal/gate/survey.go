package gate

import (
	"context"

	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/docker/engine"
	"github.com/capdock/capdock/internal/survey"
)

// Survey describes the daemon to its operator. It needs no pass, since it changes nothing and asks
// nothing about containers.
func (g *Gate) Survey(ctx context.Context, profiles []bound.Entry, shim *engine.Shim) (survey.Report, error) {
	return g.engine.Survey(ctx, profiles, shim)
}
