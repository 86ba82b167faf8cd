package shim

import (
	"cmp"
	"strings"

	"github.com/bluekeyes/go-gitdiff/gitdiff"

	"github.com/capdock/capdock/internal/shim/wire"
)

const (
	byteOrderMark = "\uFEFF"

	// The modes that git gives a regular file. Only its early versions wrote the last.
	regularMode, executableMode, sharedMode = 0o100644, 0o100755, 0o100664

	// maxDiffLines bounds the parser's memory, which is over a hundred bytes a line.
	maxDiffLines = 1_000_000
)

// SplitDiff turns a unified diff into one change for each file, so that each path can be checked.
// A file that the diff removes becomes a Delete, and any other a Patch. A diff is refused if it
// tells of any change that these cannot make, such as a rename or a change of mode.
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
	changes := make([]wire.Change, len(files))
	for i, file := range files {
		if err := wire.CheckPath(paths[i]); err != nil {
			return nil, err
		}
		changes[i] = changeOf(file.File, paths[i])
	}
	return changes, nil
}

func parseDiff(diff string) ([]fileDiff, error) {
	diff = strings.TrimPrefix(diff, byteOrderMark)
	if !strings.HasSuffix(diff, "\n") {
		diff += "\n" // a file's missing newline has its own marker
	}
	// If all of a diff's lines were converted to CRLF, the file's own line endings cannot be told.
	_, header, _ := strings.Cut(diff, "\n+++ ")
	if header, _, _ = strings.Cut(header, "\n"); strings.HasSuffix(header, "\r") {
		return nil, errSavedWithCRLF()
	}
	files, _, err := gitdiff.Parse(strings.NewReader(diff))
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

func unsupported(file *gitdiff.File) string {
	const typeBits, regular = 0o170000, 0o100000
	mode := cmp.Or(file.NewMode, file.OldMode, regularMode)
	switch {
	case file.IsRename || file.IsCopy:
		return "rename or copy a file; use git diff --no-renames"
	case file.IsBinary:
		return "change a binary file; write it instead"
	case mode&typeBits != regular:
		return "change a link or a submodule"
	case file.NewMode != 0 && !file.IsNew:
		return "change a file's mode"
	case file.IsNew && mode != regularMode && mode != executableMode && mode != sharedMode:
		return "give a new file a mode other than 100644 or 100755"
	case len(file.TextFragments) == 0 && !file.IsNew && !file.IsDelete:
		return "name a file and have no hunk for it"
	}
	return ""
}

// changeOf keeps the hunks, which are what is sent. That keeps the parser out of the shim.
func changeOf(file *gitdiff.File, path string) wire.Change {
	change := wire.Change{Op: wire.Patch, Path: path, Creates: file.IsNew, Executable: file.IsNew && file.NewMode == executableMode}
	// String writes git's headers, which say that a file is new or deleted only beside a mode.
	if file.IsNew && !change.Executable {
		file.NewMode = regularMode
	}
	if file.IsDelete {
		change.Op, file.OldMode = wire.Delete, regularMode
	}
	change.Diff = file.String()

	for _, fragment := range file.TextFragments {
		hunk := wire.Hunk{Skip: int(fragment.OldPosition)}
		if fragment.OldLines > 0 { // an empty range names the line before it
			hunk.Skip--
		}
		for _, line := range fragment.Lines {
			if line.Old() {
				hunk.Old = append(hunk.Old, line.Line...)
			}
			if line.New() {
				hunk.New = append(hunk.New, line.Line...)
			}
		}
		change.Hunks = append(change.Hunks, hunk)
	}
	if file.IsDelete && len(change.Hunks) == 0 {
		change.Hunks = []wire.Hunk{{}} // the diff of an empty file still demands that it be empty
	}
	return change
}
