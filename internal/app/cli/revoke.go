package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/app/config"
)

func (a *app) revokeCommand() *cobra.Command {
	return &cobra.Command{
		Use: "revoke [ID]", Short: "End a token and all that were made from it", Args: between(0, 1),
		Long: "End a token and all that were made from it, for good, and cancel what they are running. It takes a second.\n\n" +
			"ID is a link's, as `capdock inspect` and the audit file show it. Without one, the token itself is revoked.",
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			if len(args) == 0 {
				b, err := a.token(ctx)
				if err != nil {
					return err
				}
				return a.withStore(ctx, func(system *config.System) error {
					return a.finishRevoking(ctx, system, b.ID(), system.Enforcer.RevokeToken(ctx, b.token))
				})
			}
			id := capability.ID(args[0])
			if !id.Valid() {
				return misuse(cmd, "an ID is 64 hex digits in lower case; a token's file goes to --token-file")
			}
			return a.withStore(ctx, func(system *config.System) error {
				return a.finishRevoking(ctx, system, id, system.Enforcer.Revoke(ctx, id))
			})
		},
	}
}

// finishRevoking takes what came of a revocation. It has worked even if the audit file does not say so.
func (a *app) finishRevoking(ctx context.Context, system *config.System, id capability.ID, err error) error {
	if err != nil && !errors.Is(err, enforce.ErrUnrecorded) {
		return unconfirmed(fmt.Errorf("the revocation is not confirmed, so run it again: %w", err))
	}
	if err != nil {
		a.notef("it is revoked, but %v", err)
	}
	if err := system.Queue.Withdraw(ctx, id); err != nil {
		a.notef("it is revoked, but its requests stay in the approval queue: %v", err)
	}
	a.reportf(struct {
		Revoked    capability.ID `json:"revoked"`
		Unrecorded bool          `json:"unrecorded,omitzero"`
	}{id, err != nil}, "revoked %s\n", id)
	return nil
}
