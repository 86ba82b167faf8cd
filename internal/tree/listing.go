// Package tree is the host's side of putting and getting a whole tree. It checks what a tree holds,
// reads one from a tar or a folder, and writes one to either. It trusts neither a tar nor a container.
package tree

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/capdock/capdock/internal/shim/wire"
)

// A Reason says why something is left out of a tree.
type Reason string

// The reasons.
const (
	BadLink    Reason = "link"
	Special    Reason = "special"
	SetID      Reason = "setuid"
	Unreadable Reason = "unreadable"
)

// An Omission is something that is left out.
type Omission struct {
	Path   string
	Reason Reason
}

// A Listing is what a tree holds, by paths from its top. Add all of it, and then Settle it.
type Listing struct {
	Nodes   []wire.Node
	LeftOut []Omission
	Bytes   int64

	kinds map[string]wire.Kind
	names int // bytes

	// merges says that the tree goes among other files, where later calls can change what its links pass through.
	merges bool
}

// Add adds a node, and the folders above it. It refuses one that does not fit with the others.
func (l *Listing) Add(node wire.Node) error {
	switch known, seen := l.kinds[node.Path]; {
	case node.Kind == wire.Directory && (known == wire.Directory || node.Path == "."):
		return nil
	case seen || node.Path == ".":
		return wire.Refuse(wire.Invalid, node.Path, "the tree has it twice, or has something below it though it is no folder")
	case !utf8.ValidString(node.Path):
		return wire.Refuse(wire.Invalid, node.Path, "a path must be UTF-8; rename it")
	case strings.Count(node.Path, "/") > wire.MaxTreeDepth:
		return wire.Refuse(wire.TooLarge, node.Path, "a tree may be %d folders deep", wire.MaxTreeDepth)
	}
	if err := wire.CheckPath(node.Path); err != nil {
		return err
	}
	if err := l.Add(wire.Node{Path: path.Dir(node.Path), Kind: wire.Directory}); err != nil {
		return err
	}
	if l.kinds == nil {
		l.kinds = map[string]wire.Kind{}
	}
	l.kinds[node.Path], l.Nodes = node.Kind, append(l.Nodes, node)
	return cmp.Or(l.count(len(node.Path)+len(node.Target)), l.Grow(node.Size))
}

// Skip notes something that cannot be read.
func (l *Listing) Skip(name string) error {
	l.Omit(name, Unreadable)
	return l.count(len(name))
}

// Omit notes that a node, or a part of it, is left out.
func (l *Listing) Omit(name string, why Reason) { l.LeftOut = append(l.LeftOut, Omission{name, why}) }

func (l *Listing) count(nameBytes int) error {
	if l.names += nameBytes; l.names > wire.MaxTreeNames || len(l.Nodes)+len(l.LeftOut) > wire.MaxTreeNodes {
		return wire.Refuse(wire.TooLarge, "", "a tree may have %d files, folders and links, with %d MiB of paths; move it in parts",
			wire.MaxTreeNodes, wire.MaxTreeNames>>20)
	}
	return nil
}

// Grow counts content against the limit.
func (l *Listing) Grow(size int64) error {
	if size < 0 || size > wire.MaxTreeBytes-l.Bytes {
		return wire.Refuse(wire.TooLarge, "", "a tree may hold %d GiB; move it in parts", wire.MaxTreeBytes>>30)
	}
	l.Bytes += size
	return nil
}

// Settle sorts the nodes depth first, and takes out special files and the links that do not stay inside.
// It also takes out a link that keep refuses, once its Leads is set.
func (l *Listing) Settle(keep func(link *wire.Node) bool) error {
	slices.SortFunc(l.Nodes, func(a, b wire.Node) int { return depthFirst(a.Path, b.Path) })
	links := newLinks(l)
	kept := l.Nodes[:0]
	for _, node := range l.Nodes {
		if node.Kind == wire.Link {
			node.Leads = links.follow(node.Path, 0).path
		}
		switch {
		case links.bytes > wire.MaxTreeNames:
			return wire.Refuse(wire.TooLarge, "", "the paths that a tree's links lead to may have %d MiB; move it in parts", wire.MaxTreeNames>>20)
		case node.Kind == wire.Special:
			l.Omit(node.Path, Special)
		case node.Kind == wire.Link && (node.Leads == "" || !keep(&node)):
			l.Omit(node.Path, BadLink)
		default:
			if node.SetID {
				l.Omit(node.Path, SetID)
			}
			kept = append(kept, node)
		}
	}
	l.Nodes, l.kinds = kept, nil
	return nil
}

// depthFirst orders paths so that nothing comes between a folder and what is in it.
func depthFirst(a, b string) int {
	for i := range min(len(a), len(b)) {
		switch {
		case a[i] == b[i]:
		case a[i] == '/':
			return -1
		case b[i] == '/':
			return 1
		default:
			return cmp.Compare(a[i], b[i])
		}
	}
	return cmp.Compare(len(a), len(b))
}

// Paths returns what the tree names, as a single call would: each file, link and empty folder, and where each
// link leads. As in a write, the folders above them go without saying. The top of an empty tree is ".".
func (l *Listing) Paths() (paths []string) {
	for i, node := range l.Nodes {
		if i+1 == len(l.Nodes) || !strings.HasPrefix(l.Nodes[i+1].Path, node.Path+"/") {
			paths = append(paths, node.Path)
		}
		if node.Kind == wire.Link {
			paths = append(paths, node.Leads)
		}
	}
	if len(paths) == 0 {
		return []string{"."}
	}
	slices.SortFunc(paths, depthFirst)
	return slices.Compact(paths)
}

// Count returns how many nodes are of a kind.
func (l *Listing) Count(kind wire.Kind) (n int) {
	for i := range l.Nodes {
		if l.Nodes[i].Kind == kind {
			n++
		}
	}
	return n
}
