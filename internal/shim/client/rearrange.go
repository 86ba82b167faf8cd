package shim

import (
	"cmp"
	"context"

	"github.com/capdock/capdock/internal/shim/wire"
)

// A Census is a path with everything below it.
type Census struct {
	Members []wire.Member // never empty
	Sum     wire.Version  // what a rearrangement that covers them gives as Checked
}

// Census lists what a move or a removal of name would cover.
func (s *Session) Census(ctx context.Context, root wire.Root, name string) (Census, error) {
	c, err := s.query(ctx, wire.Census, &wire.Query{Root: root, Path: name})
	if err != nil {
		return Census{}, err
	}
	defer c.close()
	var members []wire.Member
	var tally wire.Tally
	for {
		tag, payload, err := c.next()
		switch {
		case err != nil:
			return Census{}, err
		case tag == wire.Done && len(members) > 0:
			return Census{members, tally.Sum()}, nil
		case tag != wire.Found:
			return Census{}, c.violation("frame %d in a census", tag)
		}
		var m wire.Member
		if err := c.decode(payload, &m); err != nil {
			return Census{}, err
		}
		if wire.CheckPath(m.Path) != nil || (m.Path == ".") != (len(members) == 0) || tally.Add(m) != nil {
			return Census{}, c.violation("a census with a bad path, or too many")
		}
		members = append(members, m)
	}
}

// Rearrange moves, removes, makes a folder or sets a mode. It excludes batches as they do each other.
// A result with a Failure was done only in part.
func (s *Session) Rearrange(ctx context.Context, r wire.Rearrangement) (wire.Rearranged, error) {
	if err := cmp.Or(r.Root.Check(), r.Check()); err != nil {
		return wire.Rearranged{}, err
	}
	c, err := s.begin(ctx, placeWait, wire.Rearrange, &r)
	if err != nil {
		return wire.Rearranged{}, err
	}
	defer c.close()
	defer c.watch(ctx)()
	var result wire.Rearranged
	if err := c.expect(wire.Done, &result); err != nil {
		return wire.Rearranged{}, err
	}
	result.Failure = wire.Printable(result.Failure)
	return result, nil
}

// ReadLink returns a link's target, or nothing for any other kind of file.
func (s *Session) ReadLink(ctx context.Context, root wire.Root, name string) (string, error) {
	entry, err := s.stat(ctx, &wire.Query{Root: root, Path: name})
	return entry.Target, err
}
