package primitives

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/inner"
	shim "github.com/capdock/capdock/internal/shim/client"
	"github.com/capdock/capdock/internal/shim/wire"
)

// ErrExists says that something is at the path already. No file has changed.
var ErrExists error = wire.Exists

// MoveFile gives a file, a link or a folder the path to, which must not exist, and makes the folders
// above it. It happens wholly or not at all.
//
// The token must allow file-read and file-delete on every old path, and file-write on every new one.
// What is below a folder is checked once the call is allowed, so a [DryRun] does not see it, and its
// denial costs a use. If the folder gains or loses an entry after that check, the error is [ErrStale].
func (c *Client) MoveFile(ctx context.Context, container, root, from, to string, opts ...Option) (FileResult, error) {
	return c.rearrange(ctx, call{verb: capability.FileWrite, container: container, entry: root, given: opts},
		wire.Rearrangement{Action: wire.Move, Path: from, To: to}, (*target).move)
}

// DeleteTree removes a folder with all that is in it, or anything else. It removes links, and follows
// none. A path that does not exist is no error.
//
// The token must allow file-delete on every path, which is checked as for [Client.MoveFile]. A removal
// cannot be undone, so one that fails half way is [Failed], and its error says how much is gone.
func (c *Client) DeleteTree(ctx context.Context, container, root, name string, opts ...Option) (FileResult, error) {
	return c.rearrange(ctx, call{verb: capability.FileDelete, container: container, entry: root, given: opts},
		wire.Rearrangement{Action: wire.RemoveAll, Path: name}, (*target).removeAll)
}

// MakeFolder makes a folder and those above it. If it is there already, the outcome is [Unchanged].
func (c *Client) MakeFolder(ctx context.Context, container, root, name string, opts ...Option) (FileResult, error) {
	return c.rearrange(ctx, call{verb: capability.FileWrite, container: container, entry: root, given: opts},
		wire.Rearrangement{Action: wire.MakeFolder, Path: name}, (*target).rearrangeOne)
}

// SetExecutable lets whoever may read a regular file run it, or lets nobody.
func (c *Client) SetExecutable(ctx context.Context, container, root, name string, executable bool, opts ...Option) (FileResult, error) {
	r := wire.Rearrangement{Action: wire.MakePlain, Path: name}
	if executable {
		r.Action = wire.MakeExecutable
	}
	return c.rearrange(ctx, call{verb: capability.FileWrite, container: container, entry: root, given: opts}, r, (*target).rearrangeOne)
}

// actions gives each action its name in audit records and operations, and its words for an approver.
var actions = map[wire.Action]struct{ name, preview string }{
	wire.Move:           {"move", "move, with all that is below it"},
	wire.RemoveAll:      {"delete-tree", "delete, with all that is below it"},
	wire.MakeFolder:     {"make-folder", "make a folder"},
	wire.MakeExecutable: {"make-executable", "make executable"},
	wire.MakePlain:      {"make-not-executable", "make not executable"},
}

type rearranger func(t *target, ctx context.Context, s *shim.Session, r wire.Rearrangement) (wire.Rearranged, error)

func (c *Client) rearrange(ctx context.Context, change call, r wire.Rearrangement, act rearranger) (res FileResult, err error) {
	change.into, change.accepts = &res, changing
	change.bind = func(d *draft) error { return d.bindRearrangement(&r) }
	err = c.guardFiles(ctx, fileCall{call: change}, func(ctx context.Context, t *target, s *shim.Session, root wire.Root) (Outcome, error) {
		r.Root = root
		result, err := act(t, ctx, s, r)
		switch {
		case err != nil:
			return "", err
		case result.Failure != "":
			return Failed, tookEffect.mark(fmt.Errorf("%.200q: %s", r.Path, result.Failure))
		case r.Action == wire.Move && result.Left.Version != "": // the others need no file-read, so they tell no version
			res.Versions = map[string]Version{r.To: Version(result.Left.Version)}
		}
		return doneIf(result.Changed), nil
	})
	return res, err
}

// bindRearrangement cleans the paths in place, and puts them in the request.
func (d *draft) bindRearrangement(r *wire.Rearrangement) (err error) {
	if r.Path, err = cleanPath(r.Path); err != nil {
		return err
	}
	request, action := &d.request, actions[r.Action]
	request.Paths, request.Options = []string{r.Path}, map[string]string{"action": action.name}
	preview := []string{action.preview + ": " + r.Path}
	if r.Action == wire.Move {
		if r.To, err = cleanPath(r.To); err != nil {
			return err
		}
		request.Paths, request.Deletes, request.Reads = []string{r.To}, []string{r.Path}, []string{r.Path}
		preview = append(preview, "  to: "+r.To)
	}
	request.Entry.Preview = append(request.Entry.Preview, preview...)
	return r.Check()
}

func (t *target) rearrangeOne(ctx context.Context, s *shim.Session, r wire.Rearrangement) (wire.Rearranged, error) {
	result, err := s.Rearrange(ctx, r)
	if result.Changed {
		inner.Of(t.permit).Wrote(r.Path, result.Left.Size, string(result.Left.Version))
	}
	return result, err
}

func (t *target) move(ctx context.Context, s *shim.Session, r wire.Rearrangement) (wire.Rearranged, error) {
	census, err := s.Census(ctx, r.Root, r.Path)
	if err != nil {
		return wire.Rearranged{}, err
	}
	for _, m := range census.Members {
		if err := t.checkMoved(r, m); err != nil {
			return wire.Rearranged{}, err
		}
	}
	r.Checked = census.Sum
	result, err := s.Rearrange(ctx, r)
	if err != nil {
		return result, err
	}
	for _, m := range census.Members {
		if result.Failure == "" || m.Kind != wire.Directory {
			inner.Of(t.permit).Deleted(memberPath(r.Path, m))
		}
		inner.Of(t.permit).Wrote(memberPath(r.To, m), cmp.Or(result.Left.Size, m.Size), string(result.Left.Version))
	}
	return result, nil
}

func (t *target) checkMoved(r wire.Rearrangement, m wire.Member) error {
	from, to := memberPath(r.Path, m), memberPath(r.To, m)
	if err := t.checkFound(from, from, capability.FileRead, capability.FileDelete); err != nil {
		return err
	}
	if err := wire.CheckPath(path.Join(r.To, m.Path)); err != nil {
		return wire.At(r.To, err)
	}
	if err := t.checkFound(to, from, capability.FileWrite); err != nil || m.Kind != wire.Link {
		return err
	}
	return t.checkCarriedLink(r.Root, from, to, m.Target)
}

func (t *target) removeAll(ctx context.Context, s *shim.Session, r wire.Rearrangement) (wire.Rearranged, error) {
	census, err := s.Census(ctx, r.Root, r.Path)
	if errors.Is(err, ErrNoFile) {
		return wire.Rearranged{}, nil
	} else if err != nil {
		return wire.Rearranged{}, err
	}
	for _, m := range census.Members {
		name := memberPath(r.Path, m)
		if err := t.checkFound(name, name, capability.FileDelete); err != nil {
			return wire.Rearranged{}, err
		}
	}
	r.Checked = census.Sum
	result, err := s.Rearrange(ctx, r)
	for _, m := range census.Members[max(len(census.Members)-result.Removed, 0):] {
		inner.Of(t.permit).Deleted(memberPath(r.Path, m))
	}
	return result, err
}
