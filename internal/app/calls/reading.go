package calls

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/capdock/capdock/primitives"
)

var (
	lineRange   = Field{Name: "lines", Type: Text, Help: "only these lines, as FROM:TO, from 1"}
	exclude     = option("exclude", Texts, "a glob to leave out", func(globs []string) primitives.Option { return primitives.Exclude(globs...) })
	alsoIgnored = toggle("all", "include .git and what .gitignore names", primitives.IncludeIgnored)
)

// readLineRange reads FROM:TO, in which either may be left out, or the number of one line.
func readLineRange(text string) (primitives.Option, error) {
	if text == "" {
		return primitives.Option{}, nil
	}
	from, to, isRange := strings.Cut(text, ":")
	if !isRange {
		to = from
	}
	first, badFirst := readInt(cmp.Or(from, "1"))
	last, badLast := readInt(cmp.Or(to, "0"))
	if badFirst != nil || badLast != nil || first < 1 || to != "" && last < first {
		return primitives.Option{}, &InputError{lineRange.Name, "must be FROM:TO, such as 10:40, 10: or :40; lines count from 1, and TO is not below FROM"}
	}
	return primitives.Lines(first, last), nil
}

func readTexts(given any) ([]string, error) {
	const rule = "must be a string, or an array of them"
	switch given := given.(type) {
	case string:
		return []string{given}, nil
	case []string:
		return given, nil
	}
	list, err := as[[]any](given, rule)
	texts := make([]string, len(list))
	for i := 0; i < len(list) && err == nil; i++ {
		texts[i], err = as[string](list[i], rule)
	}
	return texts, err
}

// searched returns the items of a search, with all that it says of what it left out.
func searched[From primitives.FileInfo | primitives.Match, To any](found primitives.Found[From], items []To) List[To] {
	list := listOf(items)
	list.Truncated, list.Skipped, list.Ignored = found.Truncated, found.Skipped, found.Ignored
	var notes []string
	if found.Ignored > 0 {
		notes = append(notes, fmt.Sprintf("left out .git and what .gitignore names (files and folders: %d); set all (--all) to include them", found.Ignored))
	}
	if unheeded := found.Unheeded; len(unheeded) > 0 {
		const shown = 3
		notes = append(notes, fmt.Sprintf("did not apply %d unreadable or very large .gitignore file(s): %.200q", len(unheeded), unheeded[:min(len(unheeded), shown)]))
	}
	list.Note = strings.Join(notes, "; ")
	return list
}
