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

// A Sink takes the results of a search as they come, such as [wire.Found] and [wire.Skipped] frames. The
// library filters and counts them, and stops the search by ending its context.
type Sink func(wire.Tag, wire.Message)

// Find sends each entry below q.Path that matches q.Glob.
func Find(ctx context.Context, fsys FS, q *wire.Query, sink Sink, consent Consent) error {
	t, err := openTree(ctx, fsys, q.Root, false)
	if err != nil {
		return err
	}
	defer t.close()
	w := newWalk(ctx, q, sink, consent, func(dir Dir, child Child, p string) error {
		entry, err := describe(dir, child.Name, p)
		if err == nil {
			sink(wire.Found, entry)
		}
		return err
	})
	return t.at(q.Path, func(dir Dir, name string) error { return w.begin(t, dir, name) })
}

// A walk goes depth first, in order of name, and into no link.
type walk struct {
	ctx     context.Context
	start   string
	glob    string
	base    string // the directory that every match is under, with a final slash, or empty
	depth   int    // no match is deeper than this
	exclude []string
	ignorer *ignorer
	sink    Sink
	found   func(dir Dir, child Child, path string) error
}

func newWalk(ctx context.Context, q *wire.Query, sink Sink, consent Consent, found func(Dir, Child, string) error) *walk {
	w := &walk{ctx: ctx, start: q.Path, glob: q.Glob, depth: strings.Count(q.Glob, "/") + 1, sink: sink, found: found}
	w.exclude, w.ignorer = q.Exclude, newIgnorer(q, sink, consent)
	if strings.Contains(q.Glob, "**") {
		w.depth = maxDepth + 1
	}
	if base, _ := doublestar.SplitPattern(q.Glob); base != "." && !strings.Contains(q.Glob, `\`) {
		w.base = base + "/"
	}
	return w
}

// begin walks from the start, which has this name in parent.
func (w *walk) begin(t tree, parent Dir, name string) error {
	w.ignorer.descend(t.root, w.start)
	return w.enter(parent, name, "", 1)
}

// excludes takes a glob with no slash for a name at any depth, as grep does.
func (w *walk) excludes(rel, name string) bool {
	return slices.ContainsFunc(w.exclude, func(glob string) bool {
		if strings.Contains(glob, "/") {
			return doublestar.MatchUnvalidated(glob, rel)
		}
		return doublestar.MatchUnvalidated(glob, name)
	})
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
	hasRules := slices.ContainsFunc(children, func(c Child) bool { return c.Name == wire.IgnoreFile })
	if hasRules && w.ignorer.enter(dir, path.Join(w.start, prefix)) {
		defer w.ignorer.leave()
	}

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
		isFolder, below := child.Kind == wire.Directory, rel+"/"
		matches := w.glob == "**" || doublestar.MatchUnvalidated(w.glob, rel)
		leadsOn := isFolder && depth < w.depth && (strings.HasPrefix(below, w.base) || strings.HasPrefix(w.base, below))
		if !matches && !leadsOn || w.excludes(rel, child.Name) {
			continue
		}
		if w.ignorer.names(p, isFolder) {
			w.sink(wire.Ignored, (*wire.Text)(&p))
			continue
		}
		var err error
		if matches {
			err = w.found(dir, child, p)
		}
		if err == nil && leadsOn {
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
