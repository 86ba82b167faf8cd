package files

import (
	"bytes"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/git-pkgs/gitignore"

	"github.com/capdock/capdock/internal/shim/wire"
)

const (
	gitFolder = ".git"

	// maxIgnoreWeight bounds the .gitignore files that bear on one folder, and so their memory: a few MiB.
	// The largest that projects have weigh a tenth of it.
	maxIgnoreWeight = 512 << 10
	// lineWeight is added for each line, since a short pattern takes as much memory as a usual one.
	lineWeight = 16
	// maxIgnoreWork bounds one match, which cannot be cancelled, to about a second. Only a very long
	// and deep path under very many patterns comes near it.
	maxIgnoreWork = 1 << 32
)

// A Consent says whether a search may read a .gitignore file.
type Consent func(path string) bool

// An ignorer holds the .gitignore files that bear on the folder that a walk is in. A nil one ignores nothing.
type ignorer struct {
	sink    Sink
	consent Consent

	files   []ignoreFile // from the root down
	weight  int          // of files
	matcher *gitignore.Matcher

	// stale is the weight of the patterns in matcher whose folders the walk has left. They match
	// nothing more, but the matcher cannot drop them.
	stale int
}

type ignoreFile struct {
	folder string // empty for the root
	data   []byte
	weight int
}

func newIgnorer(q *wire.Query, sink Sink, consent Consent) *ignorer {
	if !q.Ignore {
		return nil
	}
	// The library's constructor would read the user's own git settings.
	return &ignorer{sink: sink, consent: consent, matcher: new(gitignore.Matcher)}
}

// descend takes in the files of the folders above start. If they name start itself, they are dropped:
// whoever asks for an ignored folder wants to see what is in it.
func (g *ignorer) descend(root Dir, start string) {
	if g == nil || start == "." {
		return
	}
	dir, at, names := root, ".", strings.Split(start, "/")
	for _, name := range names {
		g.enter(dir, at)
		next, err := dir.OpenDir(name)
		if dir != root {
			dir.Close()
		}
		if err != nil {
			return // the walk will meet the same error
		}
		dir, at = next, path.Join(at, name)
	}
	dir.Close()
	if slices.Contains(names, gitFolder) || g.names(start, true) {
		g.files, g.weight = nil, 0
		g.compile()
	}
}

// enter takes in the file of a folder, and reports whether there was one to leave.
func (g *ignorer) enter(dir Dir, folder string) bool {
	p := path.Join(folder, wire.IgnoreFile)
	if g == nil || wire.CheckPath(p) != nil {
		return false
	}
	// Git too passes over one that is a link.
	if checkRegular(dir, wire.IgnoreFile) != nil || !g.consent(p) {
		return false
	}
	data, err := load(dir, wire.IgnoreFile, int64(maxIgnoreWeight-g.weight))
	file := ignoreFile{data: data, weight: weigh(data)}
	if err != nil || g.weight+file.weight > maxIgnoreWeight {
		if !errors.Is(err, wire.NotFound) {
			g.sink(wire.Unheeded, (*wire.Text)(&p))
		}
		return false
	}
	if folder != "." {
		file.folder = folder
	}
	g.files, g.weight = append(g.files, file), g.weight+file.weight
	g.matcher.AddPatterns(file.data, file.folder)
	return true
}

func (g *ignorer) leave() {
	const slack = 4 << 10 // so that a few small files are not compiled over and over
	last := g.files[len(g.files)-1]
	g.files, g.weight, g.stale = g.files[:len(g.files)-1], g.weight-last.weight, g.stale+last.weight
	if g.stale > g.weight+slack {
		g.compile()
	}
}

func (g *ignorer) compile() {
	g.matcher, g.stale = new(gitignore.Matcher), 0
	for _, file := range g.files {
		g.matcher.AddPatterns(file.data, file.folder)
	}
}

// names reports whether a path is to be left out. In doubt it is not, since that only shows more.
func (g *ignorer) names(p string, isFolder bool) bool {
	if g == nil {
		return false
	}
	work := int64(strings.Count(p, "/")+1) * int64(len(p)) * int64(g.weight)
	return path.Base(p) == gitFolder || work <= maxIgnoreWork && g.matcher.MatchPath(p, isFolder)
}

// weigh says what a file's patterns cost. The matcher reads the rest of a line again for each [: in it.
func weigh(data []byte) int {
	var weight int64
	for line := range bytes.Lines(data) {
		weight += lineWeight + int64(len(line))*int64(1+bytes.Count(line, []byte("[:")))
	}
	return int(min(weight, maxIgnoreWeight+1))
}
