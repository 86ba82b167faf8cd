package gate

import (
	"context"
	"errors"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/inner"
)

// Rehearse is [Gate.DryRun], but records a denial. If the call would be allowed, at least with an approval, it returns the
// facts of the container that was checked.
func (g *Gate) Rehearse(ctx context.Context, call Call) (checked enforce.Container, err error) {
	l := lookup{enforcer: g.enforcer, engine: g.engine, call: &call}
	err = inner.Of(g.enforcer).Rehearse(ctx, call.Token, call.Request, l.resolver())
	denial, _ := errors.AsType[*enforce.Denial](err)
	if l.found != nil && (err == nil || denial != nil && denial.Approval != nil) {
		checked = Facts(l.found)
	}
	return checked, l.explain(err)
}
