package primitives

import (
	"context"

	"github.com/capdock/capdock/capability"
	shim "github.com/capdock/capdock/internal/shim/client"
	"github.com/capdock/capdock/internal/shim/wire"
)

// MayJudgePaths reports whether a token's greps list their files first.
func MayJudgePaths(token capability.Token) bool { return mayJudgePaths(token) }

// FileCallHasDeadline reports whether the action of a file call runs under a deadline.
func FileCallHasDeadline(ctx context.Context, c *Client, container, root, name string) (has bool, err error) {
	read := fileCall{call: call{verb: capability.FileRead, container: container, entry: root}, path: &name}
	err = c.guardFiles(ctx, read, func(ctx context.Context, _ *target, _ *shim.Session, _ wire.Root) (Outcome, error) {
		_, has = ctx.Deadline()
		return Done, nil
	})
	return has, err
}
