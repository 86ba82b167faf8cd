package primitives

import (
	"fmt"
	"strings"
)

// reading holds the options that say which lines to read, and which files to search.
type reading struct {
	firstLine, lastLine int64
	exclude             []string
	includeIgnored      bool
}

// Lines makes ReadFile return the lines from first to last, counted from 1, with their endings. A last
// of zero means the end of the file. With a [Range], it returns the part of those lines that
// begins at or after the offset, up to the length.
func Lines(first, last int) Option {
	set := func(o *options) { o.firstLine, o.lastLine = int64(first), int64(last) }
	return Option{name: "lines", kind: ranged, value: fmt.Sprintf("%d:%d", first, last), set: set}.
		unless(last != 0 && last < first, "ends before it begins").unless(first < 1, "counts from 1")
}

// Exclude makes FindFiles and Grep leave out the files and folders that match a glob. One with no slash
// matches a name at any depth, and any other the path from the folder that is searched. Give all
// the globs at once, since a later Exclude replaces an earlier one.
func Exclude(globs ...string) Option {
	trimmed := make([]string, len(globs))
	for i, glob := range globs {
		trimmed[i] = strings.TrimSuffix(glob, "/")
	}
	return Option{name: "exclude", kind: searching, value: fmt.Sprintf("%q", trimmed), set: func(o *options) { o.exclude = trimmed }}
}

// IncludeIgnored makes FindFiles and Grep cover .git, and what .gitignore files name.
func IncludeIgnored() Option {
	return Option{name: "all", kind: searching, value: "true", set: func(o *options) { o.includeIgnored = true }}
}
