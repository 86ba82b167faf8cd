package shim

import (
	"regexp"
	"slices"
	"strings"

	"github.com/bluekeyes/go-gitdiff/gitdiff"

	"github.com/capdock/capdock/internal/shim/wire"
)

// A fileDiff is one file's part of a diff, with the file names as its header lines spell them.
type fileDiff struct {
	*gitdiff.File
	git, before, after string // "diff --git ", "--- " and "+++ "; empty where there is no such line
	beginsCommit       bool   // a commit's description comes before it
}

var (
	// notice matches the lines by which tools tell of a change that they give no hunk for.
	notice = regexp.MustCompile(`^(Only in .+: |(Binary files|Files|Symbolic links|(Character|Block) special files) .+ differ\s*$|Binary file .+ has changed|` +
		`File .+ is an? .+ while file |Common subdirectories: |Submodule .+ ([0-9a-f]+\.\.|contains )|\* Unmerged path |diff --(cc|combined) |diff: |` +
		`Cannot display: |Property changes on: |\*\*\* (Add|Delete|Update|Move)|\*{15}\s*$|\d+(,\d+)?[acd]\d+(,\d+)?\s*$|` +
		`(new file|deleted file|old|new) mode \d|(rename|copy) (from|to) \S+\s*$|GIT binary patch)`)

	// message matches the start of a commit's description, in which any words may stand.
	message = regexp.MustCompile(`^((From|commit) [0-9a-f]{40}|Subject: |# HG changeset patch)`)

	// mercurial matches the line that names a file for Mercurial, which looks like one of diff -r.
	mercurial = regexp.MustCompile(`^diff -r [0-9a-f]{12} `)
)

// An outline reads the lines between the hunks, which the parser skips.
type outline struct {
	files []fileDiff
	hunks []*gitdiff.TextFragment // those of the last file that are yet to come

	inGitHeader, inMessage bool

	// The output of diff -r holds no commentary, and words its notices in the user's language. So
	// there every line that is not understood counts as one.
	recursive bool
	unknown   error
}

// readOutline finds each file's header, and refuses a change that the parser has passed over as commentary.
func readOutline(diff string, parsed []*gitdiff.File) ([]fileDiff, error) {
	var o outline
	var number, passOver int
	for line := range strings.Lines(diff) {
		diff = diff[len(line):]
		number++
		switch {
		case line[0] == '\\': // the marker of a missing newline, which no count includes
			continue
		case passOver > 0:
			passOver--
			continue
		}
		line = strings.TrimSuffix(line, "\n")
		next, rest, _ := strings.Cut(diff, "\n")
		more := len(o.files) < len(parsed)
		o.inGitHeader = o.inGitHeader && startsWithAny(line, "--- ", "+++ ", "index ", "new file mode ", "deleted file mode ", "old mode ",
			"new mode ", "similarity index ", "dissimilarity index ", "rename from ", "rename to ", "copy from ", "copy to ", "GIT binary patch")
		switch {
		case o.inGitHeader:
			o.files[len(o.files)-1].note(line)
		case len(o.hunks) > 0:
			passOver, o.hunks = len(o.hunks[0].Lines), o.hunks[1:]
		case more && strings.HasPrefix(line, "diff --git "):
			o.begin(parsed, line)
			o.inGitHeader = true
		case more && strings.HasPrefix(line, "--- ") && strings.HasPrefix(next, "+++ ") && strings.HasPrefix(rest, "@@ -"):
			o.begin(parsed, line, next)
			passOver = 1
		default:
			if err := o.passOver(number, line, next); err != nil {
				return nil, err
			}
		}
	}
	switch {
	case len(o.files) < len(parsed):
		return nil, wire.Refuse(wire.Invalid, "", "a header of the diff is malformed")
	case o.recursive && o.unknown != nil:
		return nil, o.unknown
	}
	return o.files, nil
}

func (o *outline) begin(parsed []*gitdiff.File, header ...string) {
	file := fileDiff{File: parsed[len(o.files)], beginsCommit: o.inMessage}
	for _, line := range header {
		file.note(line)
	}
	o.files, o.hunks, o.inMessage = append(o.files, file), file.TextFragments, false
}

func (f *fileDiff) note(line string) {
	for start, field := range map[string]*string{"diff --git ": &f.git, "--- ": &f.before, "+++ ": &f.after} {
		if text, ok := strings.CutPrefix(line, start); ok {
			*field = text
		}
	}
}

// passOver refuses a line that is in no header and no hunk, unless it is commentary.
func (o *outline) passOver(number int, line, next string) error {
	leftOut := func() error {
		return wire.Refuse(wire.Invalid, "", "line %d of the diff tells of a change that it has no hunk for (%.200s); "+
			"make that change another way and remove the line, or use diff -ruN", number, line)
	}
	switch {
	case isSignature(line, next):
	case strings.HasPrefix(line, "+++ "), len(o.files) > 0 && startsWithAny(line, "+", "-"):
		return wire.Refuse(wire.Invalid, "",
			`line %d of the diff is in no hunk: a hunk needs a header like "@@ -1,2 +1,3 @@", and a space before each line that stays`, number)
	case strings.HasPrefix(line, "diff ") && strings.HasPrefix(next, "--- "):
		o.recursive = o.recursive || !mercurial.MatchString(line)
	case o.inMessage, strings.TrimSpace(line) == "", strings.HasPrefix(line, "```"):
	case message.MatchString(line):
		o.inMessage = true
	case notice.MatchString(line):
		return leftOut()
	case o.unknown == nil:
		o.unknown = leftOut()
	}
	return nil
}

// isSignature finds the start of a mail's signature.
func isSignature(line, next string) bool {
	return line == "-- " && next != "" && !startsWithAny(next, " ", "+", "-", "@")
}

func startsWithAny(text string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}
