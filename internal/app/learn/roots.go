package learn

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/primitives/catalog"
)

// addRoots gives each folder that was copied from or to a root, unless one holds it. Two roots must not hold one path, so
// the outer folders go first.
func (d *drafter) addRoots(targets []*target) error {
	s, folders := d.sections[capability.FileRead], set[string]{}
	for _, t := range targets {
		for u := range t.uses {
			folders[u.folder] = true
		}
	}
	var added []string
	for _, folder := range slices.Sorted(maps.Keys(folders)) {
		inside := func(outer string) bool { return strings.HasPrefix(folder, outer+"/") }
		if folder == "" || len(d.rootsOf(folder)) > 0 || slices.ContainsFunc(added, inside) {
			continue
		}
		if !utf8.ValidString(folder) || d.passwords.in(folder) {
			d.reportf(NoEquivalent, "a copy whose path is not text, or holds a password")
			continue
		}
		entry, name := nodeOf(catalog.Root{Path: escape(folder)}), cmp.Or(slug(path.Base(folder)), "top")
		switch _, err := s.compile(entry); {
		case err != nil:
			d.reportf(NoEquivalent, "a copy in %s: %v", quote(folder), err)
		case folder == "/":
			d.reportf(Dangerous, "It copies files at the top of a container, so its root would be the whole file system.\nCopy in a folder instead.")
			if err := s.disable(s.name(name), entry, "This holds every file of the container. A grant must also name it."); err != nil {
				return err
			}
		default:
			remark(entry, "path", "review: this holds all below it; copies act as the container's user unless you set user")
			s.add(s.name(name), entry)
			added = append(added, folder)
		}
	}
	return nil
}

// rootsOf returns the roots that hold a folder.
func (d *drafter) rootsOf(folder string) (found []fit) {
	for _, entry := range d.catalog.Entries(capability.FileRead) {
		if m, err := entry.MatchPath(folder); err == nil {
			if root, err := d.catalog.Root(entry.Name, m.Args); err == nil {
				found = append(found, fit{entry.Name, root.Args})
			}
		}
	}
	return found
}
