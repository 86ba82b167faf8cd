package shim

import (
	"cmp"
	"io"
	"io/fs"
	"strings"

	"github.com/bluekeyes/go-gitdiff/gitdiff"

	"github.com/capdock/capdock/internal/shim/wire"
)

const (
	// The modes that git gives a regular file, and a link. Only its early versions wrote sharedMode.
	regularMode, executableMode, sharedMode, linkMode = 0o100644, 0o100755, 0o100664, 0o120000

	// Git names content by 40 or 64 hex digits, and abbreviates that to 7 unless it is told otherwise.
	fullBlobName, shortBlobName = 40, 7
)

// unsupported says what a file's part of a diff asks for that a patch cannot do, if anything.
func unsupported(file *gitdiff.File) string {
	known := func(mode fs.FileMode) bool {
		return mode == 0 || mode == regularMode || mode == executableMode || mode == sharedMode || mode == linkMode
	}
	carried, hasHunks := file.IsRename || file.IsCopy, len(file.TextFragments) > 0
	switch {
	case !known(file.OldMode) || !known(file.NewMode):
		return "change a submodule, or use a mode other than 100644, 100755 and 120000"
	case file.NewMode != 0 && !file.IsNew && (file.OldMode == 0 || file.OldMode == linkMode || file.NewMode == linkMode):
		return `change a mode without "old mode", or that of a link`
	case carried && (file.IsNew || file.IsDelete || file.IsRename && file.IsCopy), file.IsNew && file.IsDelete:
		return "do more than one of add, delete, rename and copy to a file"
	case file.IsBinary && (file.BinaryFragment == nil || min(len(file.OldOIDPrefix), len(file.NewOIDPrefix)) < fullBlobName):
		return "change a binary file without its data; use git diff --binary"
	case isLink(file) && (file.IsBinary || len(file.TextFragments) > 1 || !hasHunks && !carried):
		return "change a link, except by one hunk that gives its target"
	case !hasHunks && !file.IsBinary && !file.IsNew && !file.IsDelete && !carried && file.NewMode == 0:
		return "name a file and have no hunk for it"
	}
	return ""
}

func isLink(file *gitdiff.File) bool { return cmp.Or(file.NewMode, file.OldMode) == linkMode }

// changeOf keeps the hunks, which are what is sent. That keeps the parser out of the shim.
func changeOf(file *gitdiff.File, path string) wire.Change {
	change := wire.Change{
		Op: wire.Patch, Path: path, Link: isLink(file), Creates: file.IsNew || file.IsRename || file.IsCopy,
		Executable: file.NewMode == executableMode, Plain: !file.IsNew && file.NewMode != 0 && file.NewMode != executableMode,
	}
	if len(file.NewOIDPrefix) >= shortBlobName && !file.IsDelete {
		change.NewBlob = file.NewOIDPrefix
	}
	// String writes git's headers, which say that a file is new or deleted only beside a mode.
	if file.IsNew && !change.Executable && !change.Link {
		file.NewMode = regularMode
	}
	if file.IsDelete {
		if change.Op, change.Prune = wire.Delete, strings.Count(path, "/"); !change.Link {
			file.OldMode = regularMode
		}
	}
	file.ReverseBinaryFragment = nil
	change.Diff, change.Hunks = file.String(), hunksOf(file)
	switch {
	case change.Link && len(change.Hunks) > 0:
		change.Target = string(change.Hunks[0].New)
	case file.IsDelete && len(change.Hunks) == 0:
		change.Hunks = []wire.Hunk{{}} // the diff of an empty file still demands that it be empty
	}
	return change
}

func hunksOf(file *gitdiff.File) (hunks []wire.Hunk) {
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
		hunks = append(hunks, hunk)
	}
	return hunks
}

// inflate puts a binary hunk in its change, and takes its size from room, since a short one can unpack to any size.
func inflate(file *gitdiff.File, change *wire.Change, room *int64) error {
	hunk := file.BinaryFragment
	if hunk.Size > *room {
		return wire.Refuse(wire.TooLarge, change.Path, "the binary hunks of a diff may unpack to %d MiB together; split it", wire.MaxFileSize>>20)
	}
	*room -= hunk.Size
	data, err := io.ReadAll(hunk.Data())
	if err != nil || int64(len(data)) != hunk.Size {
		return wire.Refuse(wire.Invalid, change.Path, "the binary hunk is damaged; make the diff again")
	}
	if change.Data, change.Binary = data, wire.Literal; hunk.Method == gitdiff.BinaryPatchDelta {
		change.Binary = wire.Delta
	}
	if !file.IsNew {
		change.OldBlob = file.OldOIDPrefix
	}
	return nil
}

// A series puts the changes of a diff in order. Within one commit, each rename and copy starts from its
// source as that was before the commit, wherever in the diff it stands.
type series struct {
	done                  []wire.Change
	copied, renamed, rest []wire.Change   // of the present commit
	patched               map[string]bool // by it, in place
}

func (s *series) add(file fileDiff, change wire.Change) {
	// No one commit both patches a file and renames it, so here two diffs have been joined.
	if file.beginsCommit || file.IsRename && s.patched[change.From] {
		s.endCommit()
	}
	source := wire.Change{Op: wire.Hold, Path: change.From, Held: true, Link: change.Link}
	switch {
	case file.IsCopy:
		s.copied = append(s.copied, source)
	case file.IsRename:
		source.Op, source.Prune = wire.Delete, strings.Count(source.Path, "/")
		s.renamed = append(s.renamed, source)
	case s.patched == nil:
		s.patched = map[string]bool{change.Path: true}
	default:
		s.patched[change.Path] = true
	}
	s.rest = append(s.rest, change)
}

// endCommit returns all the changes so far.
func (s *series) endCommit() []wire.Change {
	*s = series{done: append(append(append(s.done, s.copied...), s.renamed...), s.rest...)}
	return s.done
}
