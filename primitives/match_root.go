package primitives

import (
	"context"
	"path"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/bound"
)

// MatchRoot is for a translator, as [Client.MatchCommand] is. It finds the one root that holds a path of the container,
// among those that the token may read or, with write, change. It returns the path relative to that root.
//
// It asks the daemon nothing. The file call makes the checks: give it the selection's Args as [RootArgs].
func (c *Client) MatchRoot(ctx context.Context, container, name string, write bool) (s Selection, relative string, err error) {
	const remedy = "declare a folder that holds the path under roots:, and name it in the token's grant"
	verb, name := capability.FileRead, path.Join("/", name)
	if write {
		verb = capability.FileWrite
	}
	s, err = c.choose(ctx, verb, container, remedy, func(e *bound.Entry) (bound.Match, error) { return e.MatchPath(name) })
	if err != nil {
		return s, "", err
	}
	root, err := c.fleet.catalog.Root(s.Name, s.Args)
	if err != nil {
		return Selection{}, "", err
	}
	relative, _ = below(root.Path, name)
	return s, relative, nil
}
