package shim

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/capdock/capdock/internal/shim/wire"
)

const noFile = "/dev/null"

// A naming says what a file's own header shows about the first folder in its name.
type naming int

const (
	prefixed naming = iota // it is a prefix, since the two sides have different ones
	bare                   // it is a folder
	guessed                // it is a/ or b/, but the header has no second name to confirm that it is a prefix
	exact                  // a rename or a copy gives the name with no prefix, and so shows nothing
)

// nameFiles returns the path of each file. Where a/ or b/ could be a prefix or a folder, and the
// rest of the diff speaks against the usual reading, it refuses.
func nameFiles(files []fileDiff) ([]string, error) {
	paths, namings := make([]string, len(files)), make([]naming, len(files))
	for i, file := range files {
		if slices.ContainsFunc([]string{file.git, file.before, file.after}, func(line string) bool { return strings.HasSuffix(line, "\r") }) {
			return nil, errSavedWithCRLF()
		}
		name := file.plainName
		if file.git != "" {
			name = file.gitName
		}
		var err error
		if paths[i], namings[i], err = name(); err != nil {
			return nil, err
		}
		paths[i] = strings.TrimPrefix(paths[i], "./")
	}
	someBare, somePrefixed := slices.Contains(namings, bare), slices.Contains(namings, prefixed)
	for i, file := range files {
		// When git compares two folders and only one has the file, both names start with that folder.
		oneOfTwo := namings[i] == bare && file.git != "" && (file.IsNew || file.IsDelete)
		if namings[i] == guessed && someBare || oneOfTwo && somePrefixed {
			return nil, wire.Refuse(wire.Invalid, paths[i], "the diff uses a first name both as a folder and as a prefix; give every file the prefixes a/ and b/")
		}
	}
	return paths, nil
}

// gitName corrects the parser, which drops a first folder whether or not it is a prefix.
func (f fileDiff) gitName() (string, naming, error) {
	if f.IsRename || f.IsCopy {
		return f.NewName, exact, nil
	}
	before, after := spelling(f.before), spelling(f.after)
	agrees := func(side string, inHeader bool) bool {
		return inHeader || side == noFile || !strings.Contains(side, "/")
	}
	if !agrees(before, strings.HasPrefix(f.git, before+" ")) || !agrees(after, strings.HasSuffix(f.git, " "+after)) {
		return "", 0, wire.Refuse(wire.Invalid, "", `the names differ between the line "diff --git %s" and its "---" and "+++" lines`, f.git)
	}
	how := prefixed
	if name, twice := repeated(f.git); twice {
		f.OldName, f.NewName, how = unquote(name), unquote(name), bare
	}
	return f.settle(before == noFile, after == noFile), how, nil
}

func (f fileDiff) plainName() (string, naming, error) {
	const absentInSubversion = "\t(nonexistent)"
	name := f.settle(strings.HasSuffix(f.before, absentInSubversion), strings.HasSuffix(f.after, absentInSubversion))
	before, after, prefix := unquote(spelling(f.before)), unquote(spelling(f.after)), "b/"
	if f.IsDelete {
		prefix = "a/"
	}
	short, hasPrefix := strings.CutPrefix(name, prefix)
	switch {
	case hasPrefix && strings.HasPrefix(before, "a/") && strings.HasPrefix(after, "b/"):
		return short, prefixed, nil
	case (f.IsNew || f.IsDelete) && before != after && before != noFile && after != noFile:
		// With no lines to match in the right file, a wrong guess would go unnoticed.
		return "", 0, wire.Refuse(wire.Invalid, name, "the diff adds or deletes a file under two names; compare folders that are named a and b")
	case hasPrefix && !strings.HasPrefix(before, "b/") && !strings.HasPrefix(after, "a/"):
		return short, guessed, nil
	}
	return name, bare, nil
}

// settle marks a file as new or deleted where the parser missed that, and returns its name.
func (f fileDiff) settle(isNew, isDelete bool) string {
	if f.IsDelete = f.IsDelete || isDelete; f.IsDelete {
		f.NewName = ""
	} else if f.IsNew = f.IsNew || isNew; f.IsNew {
		f.OldName = ""
	}
	return cmp.Or(f.NewName, f.OldName)
}

// repeated reports whether the two names after "diff --git" are the same, and so have no prefixes.
func repeated(names string) (name string, twice bool) {
	name = names[:len(names)/2]
	return name, names == name+" "+name
}

// spelling drops the time that may follow a name.
func spelling(side string) string {
	name, _, _ := strings.Cut(side, "\t")
	return name
}

func unquote(name string) string {
	if unquoted, err := strconv.Unquote(name); err == nil && name[0] == '"' {
		return unquoted
	}
	return name
}
