package wire

import (
	"crypto/sha256"
	"encoding/hex"
	"io/fs"
	"path"
	"strings"
	"time"
)

const (
	// MaxFileSize bounds a file that is versioned or changed, one read, and the files of one batch
	// together, all of which are held in the container's memory.
	MaxFileSize = 32 << 20
	// MaxChanges bounds a batch, and so its journal.
	MaxChanges = 4096
	// MaxPath is Linux's PATH_MAX.
	MaxPath = 4096
	// MaxLine bounds the text of one match, so that minified code cannot fill a result.
	MaxLine = 1024
	// ReservedPrefix starts the names of the shim's journals and staged files.
	ReservedPrefix = ".capdock~"
	// IgnoreFile is the name of the files that say what a search leaves out.
	IgnoreFile = ".gitignore"
)

// CheckPath accepts "." and clean, relative, slash-separated paths that stay below it.
func CheckPath(p string) error {
	switch {
	case len(p) > MaxPath:
		return Refuse(TooLarge, "", "a path may have %d bytes", MaxPath)
	case p != path.Clean(p) || path.IsAbs(p) || p == ".." || strings.HasPrefix(p, "../") || strings.ContainsRune(p, 0):
		return Refuse(Invalid, p, `give a clean path relative to the root, such as "src/main.go"`)
	case strings.Contains(strings.ToLower("/"+p), "/"+ReservedPrefix): // a bind mount may ignore case
		return Refuse(Invalid, p, "names that start with %s belong to the shim", ReservedPrefix)
	}
	return nil
}

// A Root is a directory that file calls cannot leave.
type Root struct {
	Path string      // absolute, with no link in it
	Mode fs.FileMode // the permissions of new files

	// Impose makes a write give Mode to a file that exists, too.
	Impose bool
}

// Check accepts a usable root.
func (r Root) Check() error {
	if !path.IsAbs(r.Path) || r.Path != path.Clean(r.Path) || r.Mode&^fs.ModePerm != 0 {
		return Refuse(Invalid, r.Path, "a root needs a clean absolute path and a mode within 0777")
	}
	return nil
}

func (r *Root) fields(c *codec) {
	text(c, &r.Path)
	number(c, &r.Mode)
	flag(c, &r.Impose)
}

// A Version names a file's content: its SHA-256 in hex.
type Version string

// Absent is the version of a file that does not exist.
const Absent Version = "absent"

// VersionOf returns the version of a file that holds data.
func VersionOf(data []byte) Version {
	sum := sha256.Sum256(data)
	return Version(hex.EncodeToString(sum[:]))
}

// Valid reports whether v is empty, Absent or a hash.
func (v Version) Valid() bool {
	return v == "" || v == Absent || len(v) == 2*sha256.Size && strings.Trim(string(v), "0123456789abcdef") == ""
}

func version(c *codec, v *Version) {
	text(c, v)
	c.bad = c.bad || !v.Valid()
}

// A Kind is a type of file.
type Kind uint8

// The kinds.
const (
	File Kind = iota + 1
	Directory
	Link
	Special
)

// An Entry describes a file.
type Entry struct {
	Path    string // relative to the root
	Kind    Kind
	Size    int64
	Mode    fs.FileMode // permissions only
	ModTime time.Time
	Version Version // from Stat and Read, for a regular file of at most MaxFileSize bytes
	Target  string  // of a link, as it is written
}

func (m *Entry) fields(c *codec) {
	text(c, &m.Path)
	number(c, &m.Kind)
	number(c, &m.Size)
	number(c, &m.Mode)
	nanos := m.ModTime.UnixNano()
	number(c, &nanos)
	if c.decoding {
		m.ModTime = time.Unix(0, nanos).UTC()
	}
	version(c, &m.Version)
	text(c, &m.Target)
	c.bad = c.bad || len(m.Target) > MaxPath || m.Kind < File || m.Kind > Special || m.Size < 0 || m.Mode&^fs.ModePerm != 0
}

// A Match is a line that a search found.
type Match struct {
	Path string
	Line int    // from 1
	Text string // without its line ending
	Cut  bool   // the line has more than MaxLine bytes, and Text is its start

	Context bool // the line is only near one that matches
}

func (m *Match) fields(c *codec) {
	text(c, &m.Path)
	number(c, &m.Line)
	text(c, &m.Text)
	flag(c, &m.Cut)
	flag(c, &m.Context)
	c.bad = c.bad || m.Line < 1 || len(m.Text) > MaxLine
}

// A Span says where in a file the lines of a read are.
type Span struct{ Start, End int64 }

func (m *Span) fields(c *codec) {
	number(c, &m.Start)
	number(c, &m.End)
	c.bad = c.bad || m.Start < 0 || m.End < m.Start
}

// A Query is a request that changes nothing.
type Query struct {
	Root           Root
	Path           string
	Hash           bool  // Stat: include the version
	Offset, Length int64 // Read
	Glob           string
	Pattern        string // Grep: RE2
	Context        int    // Grep: lines before and after each match

	// FirstLine, if set, keeps a Read to these lines. A LastLine of zero is the file's last.
	FirstLine, LastLine int64

	// Find and Grep leave out what matches a glob of Exclude, and with Ignore what git would. With
	// Ask, they open a .gitignore only once the library has agreed.
	Exclude     []string
	Ignore, Ask bool

	// Listed makes Grep search the files in Paths, and open no other.
	Listed bool
	Paths  []string
}

func (m *Query) fields(c *codec) {
	m.Root.fields(c)
	text(c, &m.Path)
	flag(c, &m.Hash)
	number(c, &m.Offset)
	number(c, &m.Length)
	text(c, &m.Glob)
	text(c, &m.Pattern)
	number(c, &m.Context)
	number(c, &m.FirstLine)
	number(c, &m.LastLine)
	list(c, &m.Exclude, text)
	flag(c, &m.Ignore)
	flag(c, &m.Ask)
	flag(c, &m.Listed)
	list(c, &m.Paths, text)
}
