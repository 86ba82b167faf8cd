package shim

import (
	"path"
	"strings"

	"github.com/capdock/capdock/internal/shim/wire"
)

// maxUnheeded is enough to show a person where the trouble is.
const maxUnheeded = 100

// Omissions tell of a search under [Filter.Ignore].
type Omissions struct {
	Ignored  int      // how many files and folders were left out; what is in such a folder is not counted
	Unheeded []string // .gitignore files that were unreadable or too large
}

// take handles a frame that is about .gitignore files.
func (o *Omissions) take(c *call, tag wire.Tag, payload []byte, q *wire.Query, filter Filter) error {
	var name string
	if err := c.decode(payload, (*wire.Text)(&name)); err != nil {
		return err
	}
	fits := path.Base(name) == wire.IgnoreFile
	if tag == wire.Ignored {
		fits = within(q.Path, name)
	}
	if !q.Ignore || !fits || wire.CheckPath(name) != nil {
		return c.violation("frame %d about a path that has no place in the search", tag)
	}
	switch kept := filter.keeps(name); {
	case tag == wire.Ask:
		answer := wire.Decline
		if kept {
			answer = wire.Go
		}
		if err := c.Send(answer, nil); err != nil {
			return c.fail(err)
		}
	case !kept:
	case tag == wire.Ignored:
		o.Ignored++
	case len(o.Unheeded) < maxUnheeded:
		o.Unheeded = append(o.Unheeded, spelled(name))
	}
	return nil
}

func (f Filter) keeps(name string) bool {
	return f.Keep == nil || f.Keep(strings.ToValidUTF8(name, "\uFFFD"))
}

// screens reports whether the shim must open no file that Keep refuses.
func (f Filter) screens() bool { return f.Keep != nil && !f.Impartial }
