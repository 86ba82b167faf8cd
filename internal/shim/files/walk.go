package files

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/capdock/capdock/internal/shim/wire"
)

// maxDepth bounds the directories that a walk holds open. Deeper ones are reported as skipped.
const maxDepth = 256

// A Sink takes the results of a search as they come: [wire.Found] and [wire.Skipped] frames. The
// library filters and counts them, and stops the search by ending its context.
type Sink func(wire.Tag, wire.Message)

// Find sends each entry below q.Path that matches q.Glob.
func Find(ctx context.Context, fsys FS, q *wire.Query, sink Sink) error {
	w := newWalk(ctx, q, sink, func(dir Dir, child Child, p string) error {
		info, err := dir.Stat(child.Name)
		if err == nil {
			sink(wire.Found, info.entry(p))
		}
		return err
	})
	return visit(ctx, fsys, q, func(dir Dir, name string) error { return w.enter(dir, name, "", 1) })
}

// A walk goes depth first, in order of name, and into no link.
type walk struct {
	ctx   context.Context
	start string
	glob  string
	base  string // the directory that every match is under, with a final slash, or empty
	depth int    // no match is deeper than this
	sink  Sink
	found func(dir Dir, child Child, path string) error
}

func newWalk(ctx context.Context, q *wire.Query, sink Sink, found func(Dir, Child, string) error) *walk {
	w := &walk{ctx: ctx, start: q.Path, glob: q.Glob, depth: strings.Count(q.Glob, "/") + 1, sink: sink, found: found}
	if strings.Contains(q.Glob, "**") {
		w.depth = maxDepth + 1
	}
	if base, _ := doublestar.SplitPattern(q.Glob); base != "." && !strings.Contains(q.Glob, `\`) {
		w.base = base + "/"
	}
	return w
}

// enter walks one directory. prefix is its path from the start, with a final slash, or empty.
func (w *walk) enter(parent Dir, name, prefix string, depth int) error {
	if depth > maxDepth {
		return wire.TooLarge
	}
	dir, err := parent.OpenDir(name)
	if err != nil {
		return err
	}
	defer dir.Close()
	children, err := dir.Children()
	if err != nil {
		return err
	}
	slices.SortFunc(children, func(a, b Child) int { return strings.Compare(a.Name, b.Name) })

	for _, child := range children {
		if w.ctx.Err() != nil {
			return wire.Abandoned
		}
		rel := prefix + child.Name
		p := path.Join(w.start, rel)
		if err := wire.CheckPath(p); err != nil { // one of the shim's own files, or a path that is too long
			if folder := path.Dir(p); errors.Is(err, wire.TooLarge) {
				w.sink(wire.Skipped, (*wire.Text)(&folder))
			}
			continue
		}
		var err error
		if w.glob == "**" || doublestar.MatchUnvalidated(w.glob, rel) {
			err = w.found(dir, child, p)
		}
		below := rel + "/"
		if err == nil && child.Kind == wire.Directory && depth < w.depth &&
			(strings.HasPrefix(below, w.base) || strings.HasPrefix(w.base, below)) {
			err = w.enter(dir, child.Name, below, depth+1)
		}
		if errors.Is(err, wire.Abandoned) {
			return err
		}
		if err != nil && !errors.Is(err, wire.NotFound) {
			w.sink(wire.Skipped, (*wire.Text)(&p))
		}
	}
	return nil
}
