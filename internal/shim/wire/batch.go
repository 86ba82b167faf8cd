package wire

// An Op is a kind of change.
type Op uint8

// The kinds of change.
const (
	Write Op = iota + 1
	Edit
	Patch
	Delete
)

// A Change is one step of a batch.
type Change struct {
	Op        Op
	Path      string
	IfVersion Version
	Data      []byte // Write: the content. Edit: the replacement.
	Old       []byte // Edit
	All       bool   // Edit
	Hunks     []Hunk // Patch; for Delete, they must leave the file empty
	Creates   bool   // Patch: the file must not exist yet

	Executable bool // Patch: the file that it creates may be run
	Blind      bool // Write: replace the file even if it has this content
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
		text(c, &ch.Data)
		text(c, &ch.Old)
		flag(c, &ch.All)
		list(c, &ch.Hunks, func(c *codec, h *Hunk) {
			number(c, &h.Skip)
			text(c, &h.Old)
			text(c, &h.New)
		})
		flag(c, &ch.Creates)
		flag(c, &ch.Executable)
		flag(c, &ch.Blind)
	})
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
}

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
}
