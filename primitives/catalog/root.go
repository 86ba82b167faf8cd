package catalog

import (
	"cmp"
	"io/fs"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/bound"
)

const defaultFileMode = 0o644

type root struct {
	*entry
	path, user setting[string]
	mode       fs.FileMode
	declared   bool // the mode is not just the default
}

func (k *compiler) root(s Root) *root {
	k.start(s.Description, s.Params, nil)
	r := &root{
		entry:    k.entry,
		path:     required(k, k.at, "path", s.Path, inSetting, absolutePath),
		user:     k.user(s.User),
		mode:     cmp.Or(s.Mode, defaultFileMode),
		declared: s.Mode != 0,
	}
	if r.mode&^fs.ModePerm != 0 {
		k.Addf(k.at.Key("mode"), "must be permission bits alone, such as 0o644")
	}
	s.Params, s.Mode = nil, r.mode
	k.finish(s)
	return r
}

func (r *root) bind(args map[string]any) (*bound.Root, error) {
	b, err := r.bindArgs(args)
	if err != nil {
		return nil, err
	}
	f := filler{binding: b}
	root := &bound.Root{Path: r.path.fill(&f), User: r.user.fill(&f), Mode: r.mode, ModeDeclared: r.declared}
	if f.err != nil {
		return nil, f.err
	}
	root.Call = b.call(enforce.Entry{Preview: []string{"under " + root.Path}})
	return root, nil
}
