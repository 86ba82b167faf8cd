package tree

import (
	"io/fs"
	"path"
	"strings"
	"unicode/utf8"

	"github.com/capdock/capdock/internal/shim/wire"
)

// maxHops is how many links Linux follows in one path.
const maxHops = 40

// links follows a tree's links as the kernel would, each only once.
type links struct {
	kinds    map[string]wire.Kind
	targets  map[string]string
	followed map[string]destination
	bytes    int // of the paths in followed, since a short target can lead to a long path
}

// A destination is where a link leads, through how many links. Its path is empty if the link must be left out.
type destination struct {
	path string
	hops int
}

func newLinks(l *Listing) *links {
	ls := &links{kinds: l.kinds, targets: map[string]string{}, followed: map[string]destination{}}
	for _, node := range l.Nodes {
		// A link with no target is left out, and so is each that leads through it.
		if node.Kind == wire.Link && (!l.merges || !climbsLate(node.Target)) {
			ls.targets[node.Path] = node.Target
		}
	}
	return ls
}

// climbsLate reports whether a target has ".." after a name. It leaves the tree once that name is a link to ".".
func climbsLate(target string) bool {
	descended := false
	for name := range strings.SplitSeq(target, "/") {
		if name == ".." && descended {
			return true
		}
		descended = descended || name != ".." && name != "." && name != ""
	}
	return false
}

func (ls *links) follow(link string, depth int) destination {
	to, known := ls.followed[link]
	if !known && depth < maxHops {
		ls.followed[link] = destination{} // which is what a loop finds
		to = ls.walk(link, depth)
		ls.followed[link], ls.bytes = to, ls.bytes+len(to.path)
	}
	return to
}

func (ls *links) walk(link string, depth int) destination {
	target := ls.targets[link]
	// Some programs, and Windows, take ".." from the text alone, so that reading must stay inside too.
	if target == "" || len(target) >= wire.MaxPath || path.IsAbs(target) || !utf8.ValidString(target) ||
		!fs.ValidPath(path.Join(path.Dir(link), target)) {
		return destination{}
	}
	at := destination{path.Dir(link), 1}
	names := strings.Split(target, "/")
	for i, name := range names {
		if at.path != "." && ls.kinds[at.path] != wire.Directory {
			return at.beyondTheTree(names[i:])
		}
		if name == ".." && at.path == "." {
			return destination{}
		}
		if at.path = path.Join(at.path, name); ls.kinds[at.path] == wire.Link {
			next := ls.follow(at.path, depth+1)
			if at = (destination{next.path, at.hops + next.hops}); at.path == "" || at.hops > maxHops {
				return destination{}
			}
		}
	}
	return at.beyondTheTree(nil)
}

// beyondTheTree goes on through names of which nothing is known. Any of them may come to be a link, so there is no
// telling where ".." would lead.
func (d destination) beyondTheTree(names []string) destination {
	for _, name := range names {
		if name == ".." {
			return destination{}
		}
	}
	if d.path = path.Join(d.path, strings.Join(names, "/")); wire.CheckPath(d.path) != nil {
		return destination{}
	}
	return d
}
