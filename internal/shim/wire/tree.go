package wire

import (
	"io"
	"io/fs"
	"slices"
	"time"
)

const (
	// MaxTreeNodes bounds the files, folders and links of one tree: a large repository with its dependencies.
	MaxTreeNodes = 200_000
	// MaxTreeNames bounds their paths and targets together, in bytes, so that one audit record holds them all.
	MaxTreeNames = 10 << 20
	// MaxTreeBytes bounds their content, and so what a container can make a get write to the host's disk.
	MaxTreeBytes = 16 << 30
	// MaxTreeDepth bounds the folders that are held open. It is four times as deep as package managers nest.
	MaxTreeDepth = 128
)

// A Node is one file, folder or link of a tree.
type Node struct {
	Path  string
	Kind  Kind
	Size  int64
	Mode  fs.FileMode // permissions only
	SetID bool        // a file has a setuid or setgid bit

	// Target is a link's text. Leads is the path that it comes to once the tree's own links are followed.
	Target, Leads string
}

// Executable reports whether anyone may run the file.
func (m *Node) Executable() bool { return m.Mode&0o111 != 0 }

func (m *Node) fields(c *codec) {
	text(c, &m.Path)
	number(c, &m.Kind)
	number(c, &m.Size)
	number(c, &m.Mode)
	flag(c, &m.SetID)
	text(c, &m.Target)
	text(c, &m.Leads)
	c.bad = c.bad || m.Kind < File || m.Kind > Special || m.Size < 0 || m.Mode&^fs.ModePerm != 0
}

// A Tree is what to put under a root, with each folder before what is in it. The content of its files
// follows end to end, in packed Stdin frames. The shim answers Ready once all is staged.
type Tree struct {
	Root  Root
	Nodes []Node
}

func (m *Tree) fields(c *codec) {
	m.Root.fields(c)
	list(c, &m.Nodes, func(c *codec, n *Node) { n.fields(c) })
}

// A Selection is the files to fetch from a root. Each is answered in turn, with Skipped, or with a
// [Header] in a Found frame and then its content in Data frames. Those frames all travel packed, inside Data frames.
type Selection struct {
	Root  Root
	Paths []string
}

func (m *Selection) fields(c *codec) {
	m.Root.fields(c)
	list(c, &m.Paths, text)
}

// A Header describes a file whose content follows.
type Header struct {
	Node
	ModTime time.Time
}

func (m *Header) fields(c *codec) {
	m.Node.fields(c)
	seconds := m.ModTime.Unix()
	if number(c, &seconds); c.decoding {
		m.ModTime = time.Unix(seconds, 0).UTC()
	}
}

// A Staging is what a put leaves on disk while it runs: the paths beside which it stages something.
type Staging struct{ Paths []string }

func (m *Staging) fields(c *codec) { list(c, &m.Paths, text) }

// AppendRead appends one frame that holds the next size bytes of r.
func AppendRead(buf []byte, tag Tag, r io.Reader, size int) ([]byte, error) {
	grown := slices.Grow(buf, HeaderSize+size)[:len(buf)+HeaderSize+size]
	frame := grown[len(buf):]
	if _, err := io.ReadFull(r, frame[HeaderSize:]); err != nil {
		return buf, err
	}
	putHeader(frame, tag)
	return grown, nil
}
