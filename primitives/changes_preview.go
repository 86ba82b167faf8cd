package primitives

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/capdock/capdock/internal/shim/wire"
)

// maxPreviewText bounds the text of one batch that an approver is shown. It is more than a person
// will read, and fits in the approval queue however it is escaped.
const maxPreviewText = 64 << 10

// previewChanges tells an approver what each step does. It holds file content, which may be secret.
func previewChanges(steps []wire.Change) []string {
	p := changePreview{room: maxPreviewText}
	for _, step := range steps {
		what := describeStep(step)
		if step.IfVersion != "" {
			what += ", if its version is " + string(step.IfVersion)
		}
		// The path comes last and text is indented, so that neither can pose as part of a step.
		p.lines = append(p.lines, strings.ToValidUTF8(what, "?")+": "+step.Path)
		p.show("  old: ", string(step.Old))
		p.show("  new: ", string(step.New))
		p.show("  new: ", string(step.Data))
		p.show("  diff: ", step.Diff)
	}
	return p.lines
}

func describeStep(step wire.Change) string {
	switch {
	case step.Op == wire.Write:
		return fmt.Sprintf("write %d bytes with SHA-256 %x", len(step.Data), sha256.Sum256(step.Data))
	case step.Op == wire.Edit && step.All:
		return fmt.Sprintf("edit every occurrence, from %d bytes to %d", len(step.Old), len(step.New))
	case step.Op == wire.Edit:
		return fmt.Sprintf("edit, from %d bytes to %d", len(step.Old), len(step.New))
	case step.Op == wire.Hold:
		return "read, for a copy"
	case step.Held:
		return "read and delete, for a rename"
	case step.Op == wire.Patch:
		return fmt.Sprintf("patch, by a diff of %d bytes", len(step.Diff))
	case step.Diff != "":
		return fmt.Sprintf("delete, by a diff of %d bytes", len(step.Diff))
	}
	return "delete"
}

type changePreview struct {
	lines []string
	room  int // bytes of text that may still be shown
}

// show adds as much of the text as fits, and says how much does not.
func (p *changePreview) show(label, text string) {
	end := min(len(text), p.room)
	for end < len(text) && end > max(p.room-utf8.UTFMax, 0) && !utf8.RuneStart(text[end]) {
		end--
	}
	p.room -= end
	for line := range strings.Lines(text[:end]) {
		if utf8.ValidString(line) {
			p.lines = append(p.lines, label+line)
		} else { // an approval can cover only UTF-8
			p.lines = append(p.lines, fmt.Sprintf("  escaped %s%q", strings.TrimLeft(label, " "), line))
		}
	}
	if end < len(text) {
		p.lines = append(p.lines, fmt.Sprintf("  %d more bytes, not shown", len(text)-end))
	}
}
