package shim

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/bluekeyes/go-gitdiff/gitdiff"

	"github.com/capdock/capdock/internal/shim/wire"
)

const (
	byteOrderMark = "\uFEFF"

	// maxDiffLines bounds the parser's memory, which is over a hundred bytes a line.
	maxDiffLines = 1_000_000
)

var gitHeaderInCRLF = regexp.MustCompile(`\Adiff --git .*\r\n`)

// SplitDiff turns a unified diff into changes of one file each, so that each path can be checked.
// A file that the diff removes becomes a Delete, and any other a Patch. A rename or a copy also holds
// its source. A diff is refused if it tells of any change that these cannot make.
func SplitDiff(diff string) ([]wire.Change, error) {
	if len(diff) > wire.MaxFileSize || strings.Count(diff, "\n") > maxDiffLines {
		return nil, wire.Refuse(wire.TooLarge, "", "a diff may have %d MiB and %d lines; split it", wire.MaxFileSize>>20, maxDiffLines)
	}
	files, err := parseDiff(diff)
	if err != nil {
		return nil, err
	}
	paths, err := nameFiles(files)
	if err != nil {
		return nil, err
	}
	var changes series
	room := int64(wire.MaxFileSize)
	for i, file := range files {
		change := changeOf(file.File, paths[i])
		err := wire.CheckPath(change.Path)
		if err == nil && (file.IsRename || file.IsCopy) {
			change.From, err = file.OldName, wire.CheckPath(file.OldName)
		}
		if err == nil && file.IsBinary {
			err = inflate(file.File, &change, &room)
		}
		if err != nil {
			return nil, err
		}
		changes.add(file, change)
	}
	return changes.endCommit(), nil
}

func parseDiff(diff string) ([]fileDiff, error) {
	diff = strings.TrimPrefix(diff, byteOrderMark)
	if !strings.HasSuffix(diff, "\n") {
		diff += "\n" // a file's missing newline has its own marker
	}
	// If all of a diff's lines were converted to CRLF, the file's own line endings cannot be told.
	_, header, _ := strings.Cut(diff, "\n+++ ")
	if header, _, _ = strings.Cut(header, "\n"); strings.HasSuffix(header, "\r") || gitHeaderInCRLF.MatchString(diff) {
		return nil, errSavedWithCRLF()
	}
	files, _, err := gitdiff.Parse(strings.NewReader(mend(diff)))
	if err != nil {
		return nil, wire.Refuse(wire.Invalid, "", "%v", err)
	}
	if len(files) == 0 {
		return nil, wire.Refuse(wire.Invalid, "", `not a unified diff: it needs "---" and "+++" lines, then "@@" hunks`)
	}
	for _, file := range files {
		if what := unsupported(file); what != "" {
			return nil, wire.Refuse(wire.Invalid, cmp.Or(file.NewName, file.OldName), "a diff cannot %s", what)
		}
	}
	return readOutline(diff, files)
}

func errSavedWithCRLF() error {
	return wire.Refuse(wire.Invalid, "", "the diff was saved with CRLF line endings; save it as diff or git wrote it")
}
