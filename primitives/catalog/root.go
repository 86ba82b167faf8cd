package catalog

import (
	"cmp"
	"io/fs"
)

const defaultFileMode = 0o644

type root struct {
	*entry
	path, user setting[string]
	mode       fs.FileMode
}

func (k *compiler) root(s Root) *root {
	k.start(s.Description, s.Params, nil)
	r := &root{
		entry: k.entry,
		path:  required(k, k.at, "path", s.Path, inSetting, absolutePath),
		user:  k.user(s.User),
		mode:  cmp.Or(s.Mode, defaultFileMode),
	}
	if r.mode&^fs.ModePerm != 0 {
		k.Addf(k.at.Key("mode"), "must be permission bits alone, such as 0o644")
	}
	s.Params, s.Mode = nil, r.mode
	k.finish(s)
	return r
}

// A BoundRoot is a root with checked arguments. It is immutable.
type BoundRoot struct {
	binding
	path, user string
	mode       fs.FileMode
}

// BindRoot checks args against the named root, as [Catalog.BindCommand] does for a command.
func (c *Catalog) BindRoot(name string, args map[string]any) (*BoundRoot, error) {
	r := c.orEmpty().roots[name]
	if r == nil {
		return nil, &UnknownError{"root", name}
	}
	return r.bindRoot(args)
}

func (r *root) bindRoot(args map[string]any) (*BoundRoot, error) {
	b, err := r.bind(args)
	if err != nil {
		return nil, err
	}
	f := filler{binding: b}
	bound := &BoundRoot{b, r.path.fill(&f), r.user.fill(&f), r.mode}
	if f.err != nil {
		return nil, f.err
	}
	return bound, nil
}

// Path returns the root's clean, absolute path in the container.
func (b *BoundRoot) Path() string { return b.path }

// User returns the user who reads and writes there. It is empty for the container's own.
func (b *BoundRoot) User() string { return b.user }

// Mode returns the mode of files that are written there.
func (b *BoundRoot) Mode() fs.FileMode { return b.mode }
