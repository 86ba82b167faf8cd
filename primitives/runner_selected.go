package primitives

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/docker/redact"
	shim "github.com/capdock/capdock/internal/shim/client"
	"github.com/capdock/capdock/internal/shim/wire"
)

// ErrNotListed says that a listed argument was not among the lines of the command that lists it, or that
// this command failed. The command that was asked for did not start.
var ErrNotListed = errors.New("not listed")

// findSelected confirms that all that the caller has picked from the container is there.
func (t *target) findSelected(ctx context.Context, command *bound.Command) error {
	for _, p := range command.Paths {
		if err := t.findPath(ctx, p); err != nil {
			return fmt.Errorf("argument %s: %w", p.Param, err)
		}
	}
	for _, listing := range command.Listings {
		if err := t.findListed(ctx, listing); err != nil {
			err = fmt.Errorf("argument %s: %w by %s: %w", listing.Param, ErrNotListed, listing.By.Name, err)
			// Whatever became of the listing, it only reads.
			if reachOf(err) != unsent {
				err = refused.mark(err)
			}
			return err
		}
	}
	return nil
}

// findListed runs a listing. Its errors show none of the output, since the token may not allow that command.
func (t *target) findListed(ctx context.Context, listing bound.Listing) error {
	res := ExecResult{ExitCode: -1}
	_, err := t.execute(ctx, listing.By, streams{unshared: true}, &res)
	switch {
	case err != nil:
		return err
	case res.StdoutGap.Dropped > 0:
		return errors.New("its output is longer than its max_output; raise that, or have it list less")
	// The lines are redacted, so that no caller can guess at a secret. One that was changed is not what the command printed.
	case strings.Contains(listing.Value, redact.Marker) && len(t.containerSecrets()) > 0:
		return errors.New("a line that holds a secret cannot be picked")
	case !slices.Contains(res.Lines(), listing.Value):
		return errors.New("pass one whole line of what it prints")
	}
	return nil
}

// findPath confirms that a path argument is under its root, as that root's user.
func (t *target) findPath(ctx context.Context, p bound.Path) error {
	_, err := withShim(ctx, t, p.Root.User, func(s *shim.Session) (struct{}, error) {
		ctx, cancel := limitFileCall(ctx)
		defer cancel()
		kind, err := s.CheckPath(ctx, shimRoot(p.Root), p.Relative, p.Folder)
		if err == nil && kind == wire.Directory && mayJudgePaths(t.token) {
			err = t.checkFolder(ctx, s, shimRoot(p.Root), p.Relative)
		}
		return struct{}{}, err
	})
	return err
}

// checkFolder keeps a folder from being a way around the caveats on the paths in it.
func (t *target) checkFolder(ctx context.Context, s *shim.Session, root wire.Root, folder string) error {
	hides := false
	keep := func(name string) bool {
		hides = hides || !t.permit.AllowsPath(name)
		return !hides
	}
	below, err := s.Find(ctx, root, folder, "**", shim.Filter{Keep: keep, Limit: shim.MaxLimit})
	switch {
	case err != nil:
		return err
	case hides:
		return wire.Refuse(wire.Permission, folder, "the token's caveats refuse a path in it; name a folder further down")
	case below.Truncated || len(below.Skipped) > 0:
		return wire.Refuse(wire.Permission, folder, "the token has caveats on paths, and not all of it can be listed; name a folder further down")
	}
	return nil
}
