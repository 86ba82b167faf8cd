package wire

import "strings"

// An Op is a kind of change.
type Op uint8

// The kinds of change.
const (
	Write Op = iota + 1
	Edit
	Patch
	Delete
	Hold // changes nothing; see [Change.Held]
)

// A BinaryForm says how a patch gives binary content.
type BinaryForm uint8

// The forms.
const (
	NotBinary BinaryForm = iota
	Literal              // Data is the new content
	Delta                // Data tells how to make it from the old, as in git's packs
)

// maxNewDepth is twice as deep as package managers nest. Each new folder is reached from the root,
// so their cost grows with the square of their depth.
const maxNewDepth = 64

// A Change is one step of a batch. Changes to one path build on each other.
type Change struct {
	Op   Op
	Path string
	// IfVersion, if set, is the version that the file must have before the batch. It may be Absent.
	IfVersion Version

	// Data is the content for Write, which makes missing parents. With Blind the file is replaced even
	// if it has that content, so that the outcome does not tell whether it had.
	Data  []byte
	Blind bool

	// Edit replaces Old with New. Old must occur exactly once, or with All at least once.
	Old, New []byte
	All      bool

	// Hunks are for Patch, or for a Delete, whose file they must leave empty. Each must match, at its
	// line or at one other place. Diff is their text, for approvers and digests, and is not sent.
	Hunks      []Hunk
	Diff       string
	Creates    bool // the patched file must not exist yet
	Executable bool // whoever may read the patched file may run it
	Plain      bool // nobody may

	// Binary puts Data in the place of hunks. OldBlob and NewBlob begin git's names for the content before
	// and after, where the diff gives them.
	Binary           BinaryForm
	OldBlob, NewBlob string

	// Link says that the patched file is a link, whose content is its target. That must come out as Target.
	Link   bool
	Target string

	// Held, on a Hold or a Delete, keeps the file's content and mode for a later Patch, which names it in
	// From and starts from that. Together they are a copy or a rename.
	Held bool
	From string

	// Prune is how many of the folders above a deleted file are removed too, if that empties them.
	Prune int
}

// Matches reports whether the change looks for text in its file, so that its outcome tells the content.
func (c *Change) Matches() bool { return c.Op == Edit || c.Held || c.Diff != "" && !c.Creates }

// Check refuses a change that could not work on any files.
func (c *Change) Check() error {
	switch {
	case c.Op < Write || c.Op > Hold:
		return Refuse(Invalid, "", "a change is a write, an edit, a patch or a delete")
	case !c.IfVersion.Valid():
		return Refuse(Invalid, "", "a version is one that a read returned, or %q", Absent)
	case c.Op == Edit && len(c.Old) == 0:
		return Refuse(Invalid, "", "an edit needs the text to replace")
	case (c.Op == Write || c.Op == Patch) && strings.Count(c.Path, "/") > maxNewDepth:
		return Refuse(TooLarge, "", "a file that is written may be %d folders deep", maxNewDepth)
	}
	return CheckPath(c.Path)
}

// A Hunk replaces whole lines.
type Hunk struct {
	Skip     int // how many lines the diff says come before it
	Old, New []byte
}

// A Batch is a list of changes that apply together or not at all.
type Batch struct {
	Root    Root
	Changes []Change
}

func (m *Batch) fields(c *codec) {
	m.Root.fields(c)
	list(c, &m.Changes, func(c *codec, ch *Change) {
		number(c, &ch.Op)
		text(c, &ch.Path)
		version(c, &ch.IfVersion)
		if ch.Op == Edit {
			text(c, &ch.New)
		} else {
			text(c, &ch.Data)
		}
		text(c, &ch.Old)
		flag(c, &ch.All)
		list(c, &ch.Hunks, func(c *codec, h *Hunk) {
			number(c, &h.Skip)
			text(c, &h.Old)
			text(c, &h.New)
		})
		flag(c, &ch.Creates)
		flag(c, &ch.Executable)
		flag(c, &ch.Plain)
		flag(c, &ch.Blind)
		number(c, &ch.Binary)
		text(c, &ch.OldBlob)
		text(c, &ch.NewBlob)
		flag(c, &ch.Link)
		text(c, &ch.Target)
		flag(c, &ch.Held)
		text(c, &ch.From)
		number(c, &ch.Prune)
	})
}

// Left is what a batch leaves at the path of one change.
type Left struct {
	Version Version
	Size    int64
}

func (m *Left) fields(c *codec) {
	version(c, &m.Version)
	number(c, &m.Size)
	c.bad = c.bad || m.Size < 0
}

// Applied is the result of a batch.
type Applied struct {
	Changed bool // false if every file was as asked already
}

func (m *Applied) fields(c *codec) { flag(c, &m.Changed) }

// A Journal is what a batch leaves on disk while it runs, so that it can be undone.
type Journal struct {
	ID    string   // part of the name of every staged file
	Dirs  []string // the directories that the batch makes, parents first
	Steps []Step

	Moves   []Renaming
	Emptied []string // the directories to remove afterwards if they are empty, children first
}

// A Renaming is one rename of a move.
type Renaming struct{ From, To string }

// A Step is what a batch does to one file.
type Step struct {
	Path    string
	Existed bool
	After   Version
}

func (m *Journal) fields(c *codec) {
	text(c, &m.ID)
	list(c, &m.Dirs, text)
	list(c, &m.Steps, func(c *codec, s *Step) {
		text(c, &s.Path)
		flag(c, &s.Existed)
		version(c, &s.After)
	})
	if c.decoding && len(c.buf) == 0 { // a shim of protocol 2 wrote no more
		return
	}
	list(c, &m.Moves, func(c *codec, r *Renaming) {
		text(c, &r.From)
		text(c, &r.To)
	})
	list(c, &m.Emptied, text)
}
