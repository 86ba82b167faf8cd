package primitives

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/capdock/capdock/capability"
	shim "github.com/capdock/capdock/internal/shim/client"
	"github.com/capdock/capdock/internal/shim/wire"
)

// Found is the result of a listing or a search, depth first and in order of name. Paths that the
// token's caveats refuse are left out, and leave no trace.
type Found[T FileInfo | Match] struct {
	Items     []T  `json:"items"`
	Truncated bool `json:"truncated,omitzero"` // there is more than the [Limit]

	// Skipped lists what may belong among the items and is not: what cannot be read, a binary file that
	// a grep names or that may match, and a name that is not UTF-8, with each such byte as \xNN.
	Skipped []string `json:"skipped,omitempty"`

	// Ignored counts the files and folders that were left out because they are .git, or a .gitignore names
	// them; see [IncludeIgnored]. Unheeded lists .gitignore files that were unreadable or too large.
	Ignored  int      `json:"ignored,omitzero"`
	Unheeded []string `json:"unheeded,omitempty"`
}

// A Search says what [Client.Grep] looks for.
type Search struct {
	Pattern    string // RE2, matched against each line
	Literal    bool   // Pattern is plain text
	IgnoreCase bool
	Glob       string // the files to search, such as **/*.go; empty means all
	Context    int    // how many lines to give before and after each match
}

// A Match is a line that [Client.Grep] found.
type Match struct {
	Path string `json:"path"`
	Line int    `json:"line"` // counted from 1
	Text string `json:"text"`
	Cut  bool   `json:"cut,omitzero"` // the line goes on after 1 KiB

	// Context says that the line is only near one that matches.
	Context bool `json:"context,omitzero"`
}

// ListFiles lists all that is in one folder under a root. The root itself is ".".
func (c *Client) ListFiles(ctx context.Context, container, root, dir string, opts ...Option) (Found[FileInfo], error) {
	return c.find(ctx, call{container: container, entry: root, given: opts}, dir, "*")
}

// FindFiles returns what is below a folder and whose path from there matches a glob, such as **/*.go.
// It leaves out .git and what .gitignore files name; see [IncludeIgnored] and [Exclude].
func (c *Client) FindFiles(ctx context.Context, container, root, dir, glob string, opts ...Option) (Found[FileInfo], error) {
	return c.find(ctx, call{container: container, entry: root, given: opts, accepts: searching}, dir, glob)
}

func (c *Client) find(ctx context.Context, find call, dir, glob string) (Found[FileInfo], error) {
	return search(ctx, c, find, dir, searcher[wire.Entry, FileInfo]{
		what:  fmt.Sprintf("find %q", glob),
		check: func(filter shim.Filter) error { return shim.CheckFind(glob, filter) },
		ask: func(ctx context.Context, s *shim.Session, root wire.Root, dir string, filter shim.Filter) (shim.Results[wire.Entry], error) {
			return s.Find(ctx, root, dir, glob, filter)
		},
		convert: (*target).describeFile,
	})
}

// Grep returns the matching lines of one file, or of the text files below a folder that [Client.FindFiles]
// would find. A file that the token's caveats refuse is never opened.
func (c *Client) Grep(ctx context.Context, container, root, name string, query Search, opts ...Option) (Found[Match], error) {
	what := fmt.Sprintf("grep %q in %q, literal: %t, ignoring case: %t", query.Pattern, query.Glob, query.Literal, query.IgnoreCase)
	if query.Context != 0 {
		what += fmt.Sprintf(", with %d lines of context", query.Context)
	}
	return search(ctx, c, call{container: container, entry: root, given: opts, accepts: searching}, name, searcher[wire.Match, Match]{
		what:  what,
		check: func(filter shim.Filter) error { return shim.CheckGrep(shim.Search(query), filter) },
		ask: func(ctx context.Context, s *shim.Session, root wire.Root, name string, filter shim.Filter) (shim.Results[wire.Match], error) {
			return s.Grep(ctx, root, name, shim.Search(query), filter)
		},
		convert: func(_ *target, _ wire.Root, m wire.Match) Match { return Match(m) },
	})
}

// mayJudgePaths is false only if no caveat of the token reads path. CEL has one spelling of a
// variable's name, so a caveat without the word cannot read it.
func mayJudgePaths(token capability.Token) bool {
	contents, err := token.Contents()
	return err != nil || slices.ContainsFunc(contents.Links, func(link capability.Link) bool {
		return slices.ContainsFunc(link.Caveats, func(text string) bool { return strings.Contains(text, "path") })
	})
}

// A searcher is what differs between a search for files and one for lines.
type searcher[S wire.Entry | wire.Match, T FileInfo | Match] struct {
	what    string // for an approver
	check   func(shim.Filter) error
	ask     func(context.Context, *shim.Session, wire.Root, string, shim.Filter) (shim.Results[S], error)
	convert func(*target, wire.Root, S) T
}

func search[S wire.Entry | wire.Match, T FileInfo | Match](ctx context.Context, c *Client, look call, where string, by searcher[S, T]) (found Found[T], err error) {
	ignores := look.accepts&searching != 0
	look.verb, look.accepts = capability.FileRead, look.accepts|limited
	var filter shim.Filter
	look.bind = func(d *draft) (err error) {
		filter = shim.Filter{Impartial: !mayJudgePaths(d.token), Limit: d.limit, Exclude: d.exclude, Ignore: ignores && !d.includeIgnored}
		if err := by.check(filter); err != nil {
			return err
		}
		// The folder is left out of the request's paths, since a caveat may refuse it and yet allow files in it.
		where, err = cleanPath(where)
		d.request.Entry.Preview = append(d.request.Entry.Preview, by.what)
		d.request.Options = map[string]string{"in": where}
		maps.Copy(d.request.Options, d.values)
		return err
	}
	err = c.guardFiles(ctx, fileCall{call: look}, func(ctx context.Context, t *target, s *shim.Session, root wire.Root) (Outcome, error) {
		filter.Keep = t.permit.AllowsPath
		results, err := by.ask(ctx, s, root, where, filter)
		// An error about a refused path would tell whether it exists. One about the root or the query does not.
		if refusal, ok := errors.AsType[*wire.Refusal](err); ok && fs.ValidPath(refusal.Path) && !t.permit.AllowsPath(where) {
			err = nil
		}
		if matches, ok := any(results.Items).([]wire.Match); ok {
			t.redactMatches(matches)
		}
		found = Found[T]{Items: make([]T, len(results.Items)), Truncated: results.Truncated, Skipped: results.Skipped}
		found.Ignored, found.Unheeded = results.Ignored, results.Unheeded
		for i, item := range results.Items {
			found.Items[i] = by.convert(t, root, item)
		}
		return Done, err
	})
	return found, err
}
