package shim

import (
	"cmp"
	"slices"
	"strings"

	"github.com/bluekeyes/go-gitdiff/gitdiff"

	"github.com/capdock/capdock/internal/shim/wire"
)

// SplitDiff turns a unified diff into one change for each file, so that each path can be checked.
// A file that the diff removes becomes a Delete, and any other a Patch. Renames, copies, changes of
// mode and binary patches are refused. New files take the root's mode.
func SplitDiff(diff string) ([]Change, error) {
	if len(diff) > wire.MaxFileSize || strings.Count(diff, "\n") > maxDiffLines {
		return nil, wire.Refuse(wire.TooLarge, "", "a diff may have %d MiB and %d lines; split it", wire.MaxFileSize>>20, maxDiffLines)
	}
	files, err := parseDiff(diff)
	if err != nil {
		return nil, err
	}
	someBare := slices.ContainsFunc(files, func(f fileDiff) bool { return f.naming == bareNames })

	changes := make([]Change, len(files))
	for i, file := range files {
		// String writes git's headers, which say that a file is new or deleted only beside a mode.
		if file.IsNew {
			file.NewMode = regularMode
		}
		if file.IsDelete {
			file.OldMode = regularMode
		}
		change := Change{Op: Patch, Path: file.NewName, Diff: file.String(), creates: file.IsNew}
		prefix := "b/"
		if file.IsDelete {
			change.Op, change.Path, prefix = Delete, file.OldName, "a/"
		}
		if name, prefixed := strings.CutPrefix(change.Path, prefix); prefixed && file.naming == plainNames {
			if someBare {
				return nil, wire.Refuse(wire.Invalid, change.Path, "the diff uses a/ or b/ both as a folder and as a prefix; give every file the prefixes")
			}
			change.Path = name
		}
		change.Path = strings.TrimPrefix(change.Path, "./")
		if err := wire.CheckPath(change.Path); err != nil {
			return nil, err
		}
		changes[i] = change
	}
	return changes, nil
}

const (
	byteOrderMark = "\uFEFF"
	regularMode   = 0o100644

	// maxDiffLines bounds the parser's memory, which is over a hundred bytes a line.
	maxDiffLines = 1_000_000
)

func parseDiff(diff string) ([]fileDiff, error) {
	diff = strings.TrimPrefix(diff, byteOrderMark)
	if !strings.HasSuffix(diff, "\n") {
		diff += "\n" // a file's missing newline has its own marker
	}
	// With its own lines ending in CRLF, a diff no longer says which of the file's lines do.
	_, header, _ := strings.Cut(diff, "\n+++ ")
	if header, _, _ = strings.Cut(header, "\n"); strings.HasSuffix(header, "\r") {
		return nil, wire.Refuse(wire.Invalid, "", "the diff was saved with CRLF line endings; save it as diff or git wrote it")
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

func unsupported(file *gitdiff.File) string {
	const typeBits, regular = 0o170000, 0o100000
	mode := cmp.Or(file.NewMode, file.OldMode, regular)
	switch {
	case file.IsRename || file.IsCopy:
		return "rename or copy a file; use git diff --no-renames"
	case file.IsBinary:
		return "change a binary file; write it instead"
	case mode&typeBits != regular:
		return "change a link or a submodule"
	case file.OldMode != 0 && file.OldMode != mode:
		return "change a file's mode"
	case len(file.TextFragments) == 0 && !file.IsNew && !file.IsDelete:
		return "name a file and have no hunk for it"
	}
	return ""
}

// encodeDiff sends hunks rather than text, which keeps the parser out of the shim.
func encodeDiff(diff string, out *wire.Change) error {
	files, err := parseDiff(diff)
	switch {
	case err != nil:
		return err
	case len(files) > 1:
		return wire.Refuse(wire.Invalid, "", "the diff covers %d files, and a patch changes one", len(files))
	case files[0].IsDelete != (out.Op == Delete):
		return wire.Refuse(wire.Invalid, "", "a diff that removes its file must be a delete, and no other may be")
	}
	out.Creates = files[0].IsNew
	for _, fragment := range files[0].TextFragments {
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
		out.Hunks = append(out.Hunks, hunk)
	}
	if out.Op == Delete && len(out.Hunks) == 0 {
		out.Hunks = []wire.Hunk{{}} // the diff of an empty file still demands that it be empty
	}
	return nil
}
