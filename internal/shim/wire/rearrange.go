package wire

import (
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"path"
	"strings"
)

const (
	// MaxMembers bounds what one move or removal covers, all of which both sides hold in memory. A large
	// node_modules has 200,000 entries.
	MaxMembers = 500_000
	// MaxMemberBytes bounds their paths and targets together.
	MaxMemberBytes = 64 << 20
)

// An Action is a change to a name or a mode, which touches no content.
type Action uint8

// The actions.
const (
	Move Action = iota + 1
	RemoveAll
	MakeFolder
	MakeExecutable
	MakePlain
)

// A Rearrangement asks for one action.
type Rearrangement struct {
	Root   Root
	Action Action
	Path   string
	To     string // for Move; it must not exist

	// Checked is the [Tally] of the members that the library has checked. Move and RemoveAll are
	// refused unless those are what is at Path.
	Checked Version
}

// Check refuses a rearrangement that could not work on any files.
func (m *Rearrangement) Check() error {
	switch {
	case m.Action < Move || m.Action > MakePlain:
		return Refuse(Invalid, "", "unknown action %d", m.Action)
	case m.Path == "." && (m.Action == Move || m.Action == RemoveAll):
		return Refuse(Invalid, m.Path, "the root itself stays; name something in it")
	case m.Action == MakeFolder && strings.Count(m.Path, "/") >= maxNewDepth, strings.Count(m.To, "/") > maxNewDepth:
		return Refuse(TooLarge, "", "a new path may be %d folders deep", maxNewDepth)
	case m.Action != Move:
		return CheckPath(m.Path)
	case m.To == "." || m.To == m.Path:
		return Refuse(Invalid, m.To, "give the whole new path, such as %q", path.Join("elsewhere", path.Base(m.Path)))
	case strings.HasPrefix(m.To, m.Path+"/"):
		return Refuse(Invalid, m.To, "nothing can be moved into itself")
	}
	if err := CheckPath(m.To); err != nil {
		return err
	}
	return CheckPath(m.Path)
}

func (m *Rearrangement) fields(c *codec) {
	m.Root.fields(c)
	number(c, &m.Action)
	text(c, &m.Path)
	text(c, &m.To)
	version(c, &m.Checked)
}

// Rearranged is the result of an action that was done, wholly or in part.
type Rearranged struct {
	Changed bool
	Left    Left   // of a regular file that was moved or given a mode, if it can be read
	Removed int    // RemoveAll works from the last member to the first, and got this far
	Failure string // why the rest was not done
}

func (m *Rearranged) fields(c *codec) {
	flag(c, &m.Changed)
	m.Left.fields(c)
	number(c, &m.Removed)
	text(c, &m.Failure)
	c.bad = c.bad || m.Removed < 0
}

// A Member is one of the things that a move or a removal covers. A folder comes before what is in it.
type Member struct {
	Path   string // from the first member, whose own is "."
	Kind   Kind
	Size   int64  // of a regular file
	Target string // of a link
}

func (m *Member) fields(c *codec) {
	text(c, &m.Path)
	number(c, &m.Kind)
	number(c, &m.Size)
	text(c, &m.Target)
	c.bad = c.bad || m.Kind < File || m.Kind > Special || m.Size < 0 || len(m.Target) > MaxPath
}

// A Tally sums up a list of members, and keeps it within its limits. The zero value is an empty list.
type Tally struct {
	hash           hash.Hash
	members, bytes int
}

// Add counts the next member. Its size is left out, since no check depends on it.
func (t *Tally) Add(m Member) error {
	if t.hash == nil {
		t.hash = sha256.New()
	}
	t.members, t.bytes, m.Size = t.members+1, t.bytes+len(m.Path)+len(m.Target), 0
	if t.members > MaxMembers || t.bytes > MaxMemberBytes {
		return Refuse(TooLarge, "", "one call may move or remove %d entries, with %d MiB of paths; take the folders in it one by one",
			MaxMembers, MaxMemberBytes>>20)
	}
	t.hash.Write(Encode(nil, &m))
	return nil
}

// Sum names the list.
func (t *Tally) Sum() Version {
	if t.hash == nil {
		return Absent
	}
	return Version(hex.EncodeToString(t.hash.Sum(nil)))
}
