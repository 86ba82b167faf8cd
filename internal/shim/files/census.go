package files

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/capdock/capdock/internal/shim/wire"
)

// Census sends q.Path and everything below it, for the library to check before a move or a removal.
// Unlike a search it leaves nothing out: what it cannot list is an error.
func Census(ctx context.Context, fsys FS, q *wire.Query, sink Sink) error {
	c := census{ctx: ctx, top: q.Path, found: func(m *wire.Member) { sink(wire.Found, m) }}
	return visit(ctx, fsys, q, func(dir Dir, name string) error {
		_, err := c.count(dir, name, ".", 0)
		return err
	})
}

// A member is an entry as a census found it.
type member struct {
	name      string
	kind      wire.Kind
	mode      fs.FileMode
	children  []member // in order of name
	leftovers []string // staged files that a crash left in it, which no caller can name
}

// each calls f for m, whose path is rel, and then for all below it.
func (m *member) each(rel string, f func(m *member, rel string)) {
	f(m, rel)
	for i := range m.children {
		m.children[i].each(path.Join(rel, m.children[i].name), f)
	}
}

type census struct {
	ctx   context.Context
	top   string
	tally wire.Tally
	found func(*wire.Member) // may be nil
}

// recount returns what is at p, provided that it is what the library checked.
func (t tree) recount(ctx context.Context, p string, checked wire.Version) (top member, err error) {
	c := census{ctx: ctx, top: p}
	err = t.at(p, func(dir Dir, name string) (err error) {
		if top, err = c.count(dir, name, ".", 0); err == nil && c.tally.Sum() != checked {
			return errChanged()
		}
		return err
	})
	return top, err
}

func errChanged() error {
	return wire.Refuse(wire.Stale, "", "it changed while its paths were being checked; try again")
}

func (c *census) count(parent Dir, name, rel string, depth int) (m member, err error) {
	switch {
	case c.ctx.Err() != nil:
		return m, wire.Abandoned
	case depth > maxDepth || len(c.top)+len(rel) >= wire.MaxPath && depth > 0:
		return m, wire.Refuse(wire.TooLarge, "", "it is more than %d folders deep, or holds a path of over %d bytes", maxDepth, wire.MaxPath)
	}
	info, err := parent.Stat(name)
	found := wire.Member{Path: rel, Kind: info.Kind}
	switch info.Kind {
	case wire.File:
		found.Size = info.Size
	case wire.Link:
		found.Target, err = parent.ReadLink(name)
	}
	if err == nil {
		err = c.tally.Add(found)
	}
	if err != nil {
		return m, err
	}
	if c.found != nil {
		c.found(&found)
	}
	if m = (member{name: name, kind: info.Kind, mode: info.Mode}); m.kind == wire.Directory {
		err = c.enter(parent, &m, rel, depth)
	}
	return m, err
}

// enter counts what is in a folder. Its errors name no path, since caveats may hide those from the caller.
func (c *census) enter(parent Dir, m *member, rel string, depth int) error {
	dir, err := parent.OpenDir(m.name)
	if err != nil {
		return unlisted(err)
	}
	defer dir.Close()
	children, err := dir.Children()
	if err != nil {
		return unlisted(err)
	}
	slices.SortFunc(children, func(a, b Child) int { return strings.Compare(a.Name, b.Name) })
	for _, child := range children {
		if wire.CheckPath(child.Name) != nil {
			if child.Kind == wire.Directory || !strings.HasSuffix(child.Name, stagedSuffix) {
				return wire.Refuse(wire.Busy, "", "it holds files of an unfinished change, whose names start with %s", wire.ReservedPrefix)
			}
			m.leftovers = append(m.leftovers, child.Name)
			continue
		}
		below, err := c.count(dir, child.Name, path.Join(rel, child.Name), depth+1)
		if errors.Is(err, wire.NotFound) { // a command has just removed it
			continue
		} else if err != nil {
			return err
		}
		m.children = append(m.children, below)
	}
	return nil
}

func unlisted(err error) error {
	if isAny(err, wire.NotFound, wire.NotDirectory, wire.IsLink) {
		return errChanged()
	}
	return wire.Refuse(wire.ReasonOf(err), "", "it is or holds a folder that cannot be listed, so its paths cannot be checked")
}
