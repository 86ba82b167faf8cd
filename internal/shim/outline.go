package shim

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bluekeyes/go-gitdiff/gitdiff"

	"github.com/capdock/capdock/internal/shim/wire"
)

// A fileDiff is one file's part of a diff.
type fileDiff struct {
	*gitdiff.File
	naming naming
}

// A naming says what an a/ or b/ at the start of a parsed name is.
type naming int

const (
	gitNames   naming = iota // a folder: under "diff --git" the parser has removed the prefix
	plainNames               // a prefix
	bareNames                // a folder, since it is on the wrong side for a prefix
)

// readOutline reads the lines between the hunks, of which the parser says nothing. It finds how each
// file is named, and refuses a change that the parser has passed over as commentary.
func readOutline(diff string, parsed []*gitdiff.File) ([]fileDiff, error) {
	type hunk struct {
		*gitdiff.TextFragment
		file *fileDiff
	}
	files := make([]fileDiff, len(parsed))
	var hunks []hunk
	for i, file := range parsed {
		files[i].File = file
		for _, fragment := range file.TextFragments {
			hunks = append(hunks, hunk{fragment, &files[i]})
		}
	}
	startsHunk := func(text string) bool {
		return len(hunks) > 0 && strings.HasPrefix(text, "@@ -") && strings.HasPrefix(text, fmt.Sprint("@@ -", hunks[0].OldPosition))
	}

	var begun, underGit bool
	var number, passOver int
	for line := range strings.Lines(diff) {
		diff = diff[len(line):]
		number++
		next, afterNext, _ := strings.Cut(diff, "\n")
		switch {
		case line[0] == '\\': // the marker of a missing newline, which no count includes
		case passOver > 0:
			passOver--
		case startsHunk(line):
			passOver, hunks, underGit = len(hunks[0].Lines), hunks[1:], false
		case strings.HasPrefix(line, "diff --git "):
			begun, underGit = true, true
		case strings.HasPrefix(line, "--- ") && strings.HasPrefix(next, "+++ ") && startsHunk(afterNext):
			if begun, passOver = true, 1; !underGit {
				hunks[0].file.naming = namingOf(line, next)
			}
		case line == "-- \n" && next != "" && !startsWithAny(next, " ", "+", "-", "@"): // a mail's signature
		case strings.HasPrefix(line, "+++ "), begun && startsWithAny(line, "+", "-"):
			return nil, wire.Refuse(wire.Invalid, "",
				`line %d of the diff is in no hunk: a hunk has more lines than its header says, or no header like "@@ -1,2 +1,3 @@"`, number)
		case !startsWithAny(line, "index ", "new file mode ", "deleted file mode ", "old mode ", "new mode ", "similarity index ", "dissimilarity index "):
			underGit = false
		}
	}
	return files, nil
}

func namingOf(oldLine, newLine string) naming {
	if startsWithAny(oldLine, "--- b/", `--- "b/`) || startsWithAny(newLine, "+++ a/", `+++ "a/`) {
		return bareNames
	}
	return plainNames
}

func startsWithAny(text string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}
