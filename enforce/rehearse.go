package enforce

import (
	"context"
	"errors"

	"github.com/capdock/capdock/capability"
)

// Rehearse is [enforcerInternals.DryRun] for a caller who means to make the call, so a denial is recorded.
func (in enforcerInternals) Rehearse(ctx context.Context, token capability.Token, request Request, resolve Resolver) error {
	d := in.e.newDecision(&request)
	err := d.dryRun(ctx, token, resolve)
	if errors.Is(err, ErrDenied) {
		return d.auditDecision(ctx, err)
	}
	return err
}

// Unmatched denies a request that fits no entry of the catalog, and records the denial. If the token is bad, or for
// another node, it returns that denial instead. cause must name only entries that the token may use.
func (in enforcerInternals) Unmatched(ctx context.Context, token capability.Token, request Request, code Code, cause error) error {
	d := decision{e: in.e, request: &request}
	err := d.verify(ctx, token)
	if err == nil {
		err = d.checkNode()
	}
	if err == nil {
		err = &Denial{Code: code, Reason: cause.Error()}
	}
	return d.auditDecision(ctx, err)
}
