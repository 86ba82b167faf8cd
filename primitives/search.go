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
}

// A Search says what [Client.Grep] looks for.
type Search struct {
	Pattern    string // RE2, matched against each line
	Literal    bool   // Pattern is plain text
	IgnoreCase bool
	Glob       string // the files to search, such as **/*.go; empty means all
}

// A Match is a line that [Client.Grep] found.
type Match struct {
	Path string `json:"path"`
	Line int    `json:"line"` // counted from 1
	Text string `json:"text"`
	Cut  bool   `json:"cut,omitzero"` // the line goes on after 1 KiB
}

// ListFiles lists one folder under a root. The root itself is ".".
func (c *Client) ListFiles(ctx context.Context, container, root, dir string, opts ...Option) (Found[FileInfo], error) {
	return c.FindFiles(ctx, container, root, dir, "*", opts...)
}

// FindFiles returns all below a folder whose path from there matches a glob, such as **/*.go.
func (c *Client) FindFiles(ctx context.Context, container, root, dir, glob string, opts ...Option) (Found[FileInfo], error) {
	find := call{container: container, entry: root, given: opts, bind: func(d *draft) error { return shim.CheckFind(glob, d.limit) }}
	return search(ctx, c, find, dir, fmt.Sprintf("find %q", glob), fileInfo,
		func(ctx context.Context, s *shim.Session, root wire.Root, dir string, filter shim.Filter) (shim.Results[wire.Entry], error) {
			return s.Find(ctx, root, dir, glob, filter)
		})
}

// Grep returns the matching lines of one file, or of the text files below a folder. A file that the
// token's caveats refuse is never opened.
func (c *Client) Grep(ctx context.Context, container, root, name string, query Search, opts ...Option) (Found[Match], error) {
	what := fmt.Sprintf("grep %q in %q, literal: %t, ignoring case: %t", query.Pattern, query.Glob, query.Literal, query.IgnoreCase)
	var impartial bool
	grep := call{container: container, entry: root, given: opts, bind: func(d *draft) error {
		impartial = !mayJudgePaths(d.token)
		return shim.CheckGrep(shim.Search(query), d.limit)
	}}
	return search(ctx, c, grep, name, what,
		func(m wire.Match) Match { return Match(m) },
		func(ctx context.Context, s *shim.Session, root wire.Root, name string, filter shim.Filter) (shim.Results[wire.Match], error) {
			filter.Impartial = impartial
			return s.Grep(ctx, root, name, shim.Search(query), filter)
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

func search[S wire.Entry | wire.Match, T FileInfo | Match](
	ctx context.Context, c *Client, look call, where, what string, convert func(S) T,
	ask func(context.Context, *shim.Session, wire.Root, string, shim.Filter) (shim.Results[S], error),
) (found Found[T], err error) {
	look.verb, look.accepts = capability.FileRead, limited
	check := look.bind
	look.bind = func(d *draft) (err error) {
		if err := check(d); err != nil {
			return err
		}
		// The folder is left out of the request's paths, since a caveat may refuse it and yet allow files in it.
		where, err = cleanPath(where)
		d.request.Entry.Preview = append(d.request.Entry.Preview, what)
		d.request.Options = map[string]string{"in": where}
		maps.Copy(d.request.Options, d.values)
		return err
	}
	err = c.guardFiles(ctx, fileCall{call: look}, func(ctx context.Context, t *target, s *shim.Session, root wire.Root) (Outcome, error) {
		results, err := ask(ctx, s, root, where, shim.Filter{Keep: t.permit.AllowsPath, Limit: t.limit})
		// An error about a refused path would tell whether it exists. One about the root or the query does not.
		if refusal, ok := errors.AsType[*wire.Refusal](err); ok && fs.ValidPath(refusal.Path) && !t.permit.AllowsPath(where) {
			err = nil
		}
		if matches, ok := any(results.Items).([]wire.Match); ok {
			t.redactMatches(matches)
		}
		found = Found[T]{Items: make([]T, len(results.Items)), Truncated: results.Truncated, Skipped: results.Skipped}
		for i, item := range results.Items {
			found.Items[i] = convert(item)
		}
		return Done, err
	})
	return found, err
}
