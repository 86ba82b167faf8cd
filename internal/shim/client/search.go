package shim

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/capdock/capdock/internal/shim/wire"
)

const (
	// defaultLimit caps results where no limit is given: more than a person or a model will read.
	defaultLimit = 1000
	// MaxLimit is the highest limit: every file of a large repository.
	MaxLimit = 200_000
	// maxResultBytes caps results whose paths and lines are all as long as they may be.
	maxResultBytes = 32 << 20
	// maxPattern bounds a glob or a regular expression, whose cost grows with its size.
	maxPattern = 4096
	// maxGlobGroups and maxGlobChoices bound the {a,b} groups of a glob. Each way to choose among
	// them is tried on each file.
	maxGlobGroups, maxGlobChoices = 6, 256
	// maxExcludes bounds the globs to leave out, each of which is tried on each file.
	maxExcludes = 64
	// maxContext bounds the lines that the shim holds in case a match follows. For more, read the file.
	maxContext = 1000
)

// A Filter selects the results of a listing or a search.
type Filter struct {
	// Keep, if set, leaves out each path for which it returns false. Such paths count toward
	// nothing: neither Limit, nor Truncated, nor Skipped.
	Keep func(path string) bool
	// Impartial says that Keep hides no file's content from the caller. Without it, Grep lists the
	// files first, so that it opens none that Keep refuses, and no such .gitignore is read.
	Impartial bool
	// Limit caps the results, not counting lines of context. Zero means defaultLimit.
	Limit int
	// Exclude leaves out what matches one of these globs: by name if it has no slash, and else by path.
	Exclude []string
	// Ignore leaves out .git, and what the .gitignore files from the root down name.
	Ignore bool
}

// Results are what a listing or a search found, depth first in order of name.
type Results[T wire.Entry | wire.Match] struct {
	Items     []T
	Truncated bool     // there was more than the limit allows
	Skipped   []string // what could not be read, searched or named; see [spelled]
	Omissions
}

// A Search says what Grep looks for.
type Search struct {
	Pattern    string // RE2, matched against each line without its ending
	Literal    bool   // Pattern is plain text
	IgnoreCase bool
	Glob       string // as for Find; every file if empty
	Context    int    // lines before and after each match
}

// Find returns the entries below dir whose path from dir matches glob, such as "**/*.go".
func (s *Session) Find(ctx context.Context, root wire.Root, dir, glob string, filter Filter) (Results[wire.Entry], error) {
	if err := CheckFind(glob, filter); err != nil {
		return Results[wire.Entry]{}, err
	}
	q := &wire.Query{Root: root, Path: dir, Glob: glob}
	return gather(ctx, s, wire.Find, q, filter, func(e *wire.Entry) (wire.Message, *string) { return e, &e.Path })
}

// Grep returns the matching lines of one file, or of the regular files below a directory. It gives
// no lines of binary files, which have a NUL byte near their start, and lists as skipped those that may match.
func (s *Session) Grep(ctx context.Context, root wire.Root, name string, search Search, filter Filter) (Results[wire.Match], error) {
	if err := CheckGrep(search, filter); err != nil {
		return Results[wire.Match]{}, err
	}
	pattern := search.Pattern
	if search.Literal {
		pattern = regexp.QuoteMeta(pattern)
	}
	if search.IgnoreCase {
		pattern = "(?i)" + pattern
	}
	q := &wire.Query{Root: root, Path: name, Glob: cmp.Or(search.Glob, "**"), Pattern: pattern, Context: search.Context}
	// Dropping a refused file's matches is not enough: the time that the search takes would hint at its content.
	var listing Results[wire.Entry]
	if q.Listed = filter.screens(); q.Listed {
		var err error
		if listing, err = s.candidates(ctx, q, filter); err != nil {
			return Results[wire.Match]{}, err
		}
		for _, entry := range listing.Items {
			if entry.Kind == wire.File || entry.Path == name {
				q.Paths = append(q.Paths, entry.Path)
			}
		}
	}
	results, err := gather(ctx, s, wire.Grep, q, filter, func(m *wire.Match) (wire.Message, *string) { return m, &m.Path })
	if err != nil {
		return Results[wire.Match]{}, err
	}
	if q.Listed {
		results.Omissions = listing.Omissions
	}
	results.Items = dropStrayContext(results.Items, search.Context)
	results.Truncated = results.Truncated || listing.Truncated
	results.Skipped = append(listing.Skipped, results.Skipped...)
	return results, nil
}

// dropStrayContext takes off the lines that led up to a match which was over the limit.
func dropStrayContext(lines []wire.Match, size int) []wire.Match {
	for i, last := range slices.Backward(lines) {
		if !last.Context {
			end := i + 1
			for end < len(lines) && lines[end].Path == last.Path && lines[end].Line-last.Line <= size {
				end++
			}
			return lines[:end]
		}
	}
	return nil
}

// candidates lists what a grep covers and the filter allows, and opens none of it.
func (s *Session) candidates(ctx context.Context, q *wire.Query, filter Filter) (Results[wire.Entry], error) {
	entry, err := s.stat(ctx, &wire.Query{Root: q.Root, Path: q.Path})
	switch {
	case err != nil:
		return Results[wire.Entry]{}, err
	case entry.Kind == wire.Directory:
		filter.Limit = MaxLimit
		return s.Find(ctx, q.Root, q.Path, q.Glob, filter)
	case filter.keeps(q.Path):
		return Results[wire.Entry]{Items: []wire.Entry{entry}}, nil
	}
	return Results[wire.Entry]{}, nil
}

// CheckGrep refuses what [Session.Grep] would before it asks the shim.
func CheckGrep(search Search, filter Filter) error {
	if search.Pattern == "" || len(search.Pattern) > maxPattern {
		return wire.Refuse(wire.Invalid, "", "a pattern must have 1 to %d bytes", maxPattern)
	}
	if search.Context < 0 || search.Context > maxContext {
		return wire.Refuse(wire.Invalid, "", "a context must be between 0 and %d lines", maxContext)
	}
	return CheckFind(cmp.Or(search.Glob, "**"), filter)
}

// CheckFind does the same for [Session.Find].
func CheckFind(glob string, filter Filter) error {
	switch {
	case filter.Limit < 0 || filter.Limit > MaxLimit:
		return wire.Refuse(wire.Invalid, "", "a limit must be between 0 and %d", MaxLimit)
	case len(filter.Exclude) > maxExcludes:
		return wire.Refuse(wire.TooLarge, "", "a search may exclude %d globs", maxExcludes)
	}
	for _, excluded := range filter.Exclude {
		if err := checkGlob(excluded); err != nil {
			return err
		}
	}
	return checkGlob(glob)
}

func checkGlob(glob string) error {
	switch {
	case len(glob) > maxPattern || strings.Count(glob, "{") > maxGlobGroups || globChoices(glob) > maxGlobChoices:
		return wire.Refuse(wire.TooLarge, "", "a glob may have %d bytes, and %d groups in braces that give %d choices together",
			maxPattern, maxGlobGroups, maxGlobChoices)
	case !doublestar.ValidatePattern(glob) || wire.CheckPath(glob) != nil:
		return wire.Refuse(wire.Invalid, "", `%q is not a relative glob such as "**/*.go"`, glob)
	}
	return nil
}

// globChoices may count too many, for groups that are nested, but never too few.
func globChoices(glob string) int {
	choices := 1
	for _, group := range strings.Split(glob, "{")[1:] {
		choices = min(choices*(strings.Count(group, ",")+1), maxGlobChoices+1)
	}
	return choices
}

// gather filters a stream of results, and stops the shim once it has enough. parts returns an item
// as a message, and the place of its path.
func gather[T wire.Entry | wire.Match](ctx context.Context, s *Session, tag wire.Tag, q *wire.Query, filter Filter,
	parts func(*T) (wire.Message, *string),
) (Results[T], error) {
	q.Exclude, q.Ignore, q.Ask = filter.Exclude, filter.Ignore, filter.screens()
	c, err := s.query(ctx, tag, q)
	if err != nil {
		return Results[T]{}, err
	}
	defer c.close()

	var (
		results  Results[T]
		size     int
		counted  int    // items that are not context
		lastPath string // a file's matches come together, and Keep is asked once for them
		kept     bool
		reported bool // lastPath is among the skipped
	)
	for {
		tag, payload, err := c.next()
		if err != nil {
			return Results[T]{}, err
		}
		var item T
		message, name := parts(&item)
		switch tag {
		case wire.Done:
			return results, nil
		case wire.Skipped:
			message = (*wire.Text)(name)
		case wire.Ask, wire.Ignored, wire.Unheeded:
			if err := results.take(c, tag, payload, q, filter); err != nil {
				return Results[T]{}, err
			}
			continue
		case wire.Found:
		default:
			return Results[T]{}, c.violation("frame %d in a search", tag)
		}
		if err := c.decode(payload, message); err != nil {
			return Results[T]{}, err
		}
		if wire.CheckPath(*name) != nil || !within(q.Path, *name) {
			return Results[T]{}, c.violation("a path outside the search")
		}
		if *name != lastPath {
			lastPath, kept = *name, filter.keeps(*name)
			reported = false
		}
		if !utf8.ValidString(*name) { // no call could name it, and JSON could not carry it
			tag, *name = wire.Skipped, spelled(*name)
		}
		if !kept || tag == wire.Skipped && reported {
			continue
		}
		reported = tag == wire.Skipped
		size += max(len(payload), len(*name))
		if match, ok := message.(*wire.Match); tag == wire.Found && (!ok || !match.Context) {
			counted++
		}
		switch {
		case size > maxResultBytes, counted > cmp.Or(filter.Limit, defaultLimit), tag == wire.Found && len(results.Items) == MaxLimit,
			len(results.Skipped) == MaxLimit:
			results.Truncated = true
			return results, nil
		case tag == wire.Found:
			results.Items = append(results.Items, item)
		default:
			results.Skipped = append(results.Skipped, *name)
		}
	}
}

// spelled writes each byte of a name that is not UTF-8 as \xNN.
func spelled(name string) string {
	var b strings.Builder
	for len(name) > 0 {
		r, size := utf8.DecodeRuneInString(name)
		if r == utf8.RuneError && size == 1 {
			fmt.Fprintf(&b, `\x%02x`, name[0])
		} else {
			b.WriteRune(r)
		}
		name = name[size:]
	}
	return b.String()
}

func within(dir, name string) bool {
	return dir == "." || name == dir || strings.HasPrefix(name, dir+"/")
}
