package primitives

import (
	"context"
	"errors"
	"fmt"
	"path"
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
	found, err := s.Find(ctx, root, folder, "**", shim.Filter{Keep: keep, Limit: shim.MaxLimit})
	switch {
	case err != nil:
		return err
	case hides:
		return wire.Refuse(wire.Permission, folder, "the token's caveats refuse a path in it; name a folder further down")
	case found.Truncated || len(found.Skipped) > 0:
		return wire.Refuse(wire.Permission, folder, "the token has caveats on paths, and not all of it can be listed; name a folder further down")
	}
	for _, entry := range found.Items {
		if entry.Kind == wire.Link && !t.allowsLink(ctx, s, root, folder, entry) {
			return wire.Refuse(wire.Permission, entry.Path, "this link may lead to a path that the token's caveats refuse; name a folder without it")
		}
	}
	return nil
}

// allowsLink reports whether a link in a checked folder stays in it, leaves the root, or leads to a file that the token allows.
func (t *target) allowsLink(ctx context.Context, s *shim.Session, root wire.Root, folder string, link wire.Entry) bool {
	to := leadsTo(root, link)
	if _, stays := below(path.Join(root.Path, folder), to); stays {
		return true
	}
	name, under := below(root.Path, to)
	if !under {
		_, holdsRoot := below(to, root.Path)
		return !holdsRoot
	}
	if !t.permit.AllowsPath(name) {
		return false
	}
	_, err := s.CheckPath(ctx, root, name, false)
	return err == nil
}
