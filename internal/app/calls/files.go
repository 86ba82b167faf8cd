package calls

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/primitives"
)

var (
	path    = positional("path", Text, "the file, relative to the root")
	folder  = positional("path", Text, "the folder, relative to the root; by default the root itself").optional()
	limit   = option("limit", Int, "the most results; by default 1000", primitives.Limit)
	version = Field{Name: "if_version", Type: Text, Help: `fail unless the file has this version, which may be "` + string(primitives.Absent) + `"`}
	content = Field{Name: "content", Type: Data, Required: true, Help: "the file's new content"}
	diff    = Field{Name: "diff", Type: Data, Required: true, Help: "a unified diff"}
	before  = positional("old", Text, "the text to replace, which must occur exactly once")
	after   = positional("new", Text, "the text to put in its place")
	every   = Field{Name: "all", Type: Bool, Help: "replace every occurrence"}
)

// FileInfo is [primitives.FileInfo] with a readable mode.
type FileInfo struct {
	Path     string             `json:"path"`
	Type     string             `json:"type"` // file, folder, link or other
	Size     int64              `json:"size"`
	Mode     string             `json:"mode"` // in octal
	Modified time.Time          `json:"modified"`
	Version  primitives.Version `json:"version,omitzero"`
	Target   string             `json:"target,omitzero"` // of a link
}

// A File is the result of file-read.
type File struct {
	FileInfo
	Content Stream `json:"content"`

	// Truncated says that the file goes on from NextOffset, or with lines that they do.
	Truncated  bool  `json:"truncated,omitzero"`
	NextOffset int64 `json:"next_offset,omitzero"`
	LinesEnd   int64 `json:"-"` // the offset at which those lines end

	// Redacted says that a secret is masked in Content.
	Redacted bool `json:"redacted,omitzero"`
}

func files() []Call {
	call := func(name string, verb capability.Verb, summary string, run runner, fields ...Field) Call {
		fields = slices.Concat([]Field{container, positional("root", Entry, "the declared root")}, fields,
			[]Field{option("args", Arguments, "the root's arguments, if it declares any", primitives.RootArgs)})
		if verb != capability.FileRead {
			fields = append(fields, operation)
		}
		return Call{Name: "file-" + name, Verb: verb, Summary: summary, Fields: fields, run: run}
	}
	return []Call{
		call("read", capability.FileRead, "Read a file", readFile, path, lineRange,
			Field{Name: "offset", Type: Int, Help: "the first byte to read"}, Field{Name: "length", Type: Int, Help: "the most bytes to read"}),
		call("stat", capability.FileRead, "Describe a file", func(ctx context.Context, in *invocation) (any, error) {
			info, err := in.StatFile(ctx, in.container(), in.root(), in.path(), in.options...)
			return describe(info), err
		}, path),
		call("ls", capability.FileRead, "List a folder", func(ctx context.Context, in *invocation) (any, error) {
			return listing(in.ListFiles(ctx, in.container(), in.root(), in.folder(), in.options...))
		}, folder, limit),
		call("find", capability.FileRead, "Find files by name", func(ctx context.Context, in *invocation) (any, error) {
			return listing(in.FindFiles(ctx, in.container(), in.root(), in.folder(), in.values.text("glob"), in.options...))
		}, positional("glob", Text, "the paths to find, such as **/*.go"), folder, exclude, alsoIgnored, limit),
		call("grep", capability.FileRead, "Find lines in files", grep,
			positional("pattern", Text, "a regular expression (RE2)"),
			positional("path", Text, "the file or folder, relative to the root; by default the root itself").optional(),
			Field{Name: "literal", Type: Bool, Short: "F", Help: "the pattern is plain text"},
			Field{Name: "ignore_case", Type: Bool, Short: "i", Help: "match upper and lower case alike"},
			Field{Name: "glob", Type: Text, Help: "the files to search, such as **/*.go"}, exclude, alsoIgnored,
			Field{Name: "context", Type: Int, Short: "C", Help: "lines to show around each match"}, limit),
		call("write", capability.FileWrite, "Write a file, atomically", applying("write"), path, content, version),
		call("edit", capability.FileWrite, "Replace text in a file, atomically", applying("edit"), path, before, after, every, version),
		call("patch", capability.FileWrite, "Apply a unified diff, wholly or not at all", applying("patch"), diff),
		call("batch", capability.FileWrite, "Apply several changes to files, wholly or not at all", func(ctx context.Context, in *invocation) (any, error) {
			return in.ChangeFiles(ctx, in.container(), in.root(), get[[]primitives.Change](in.values, "changes"), in.options...)
		}, Field{Name: "changes", Type: Changes, Required: true, Help: "the changes, in order"}),
		call("mv", capability.FileWrite, "Move or rename a file or folder", moveFile, origin, destination),
		call("mkdir", capability.FileWrite, "Make a folder and its parents", makeFolder, positional("path", Text, "the folder, relative to the root")),
		call("chmod", capability.FileWrite, "Make a file executable, or not", setExecutable, path, executable),
		call("rm", capability.FileDelete, "Delete a file, link or folder", deleteFile, path, recursive, version),
	}
}

func (in *invocation) root() string   { return in.values.text("root") }
func (in *invocation) path() string   { return in.values.text(path.Name) }
func (in *invocation) folder() string { return cmp.Or(in.path(), ".") }

func describe(info primitives.FileInfo) FileInfo {
	kinds := map[fs.FileMode]string{0: "file", fs.ModeDir: "folder", fs.ModeSymlink: "link"}
	return FileInfo{
		Path: info.Path, Type: cmp.Or(kinds[info.Mode.Type()], "other"), Size: info.Size, Mode: fmt.Sprintf("%04o", uint32(info.Mode.Perm())),
		Modified: info.Modified, Version: info.Version, Target: info.Target,
	}
}

func listing(found primitives.Found[primitives.FileInfo], err error) (List[FileInfo], error) {
	return searched(found, convert(found.Items, describe)), err
}

func readFile(ctx context.Context, in *invocation) (any, error) {
	offset, length := int64(get[int](in.values, "offset")), get[int](in.values, "length")
	if in.MaxOutput > 0 {
		length = min(cmp.Or(length, in.MaxOutput), in.MaxOutput)
	}
	lines, err := readLineRange(in.values.text(lineRange.Name))
	if err != nil {
		return nil, err
	}
	file, err := in.ReadFile(ctx, in.container(), in.root(), in.path(), append(in.options, lines, primitives.Range(offset, int64(length)))...)
	result := File{FileInfo: describe(file.FileInfo), Truncated: file.Truncated, LinesEnd: file.LinesEnd, Redacted: file.Redacted}
	if file.Truncated {
		// Ending on a whole character keeps this part and the next as text.
		if whole := wholeRunes(file.Data); len(whole) > 0 && isText(whole) {
			file.Data = whole
		}
		result.NextOffset = max(offset, file.Offset) + int64(len(file.Data))
	}
	result.Content = newStream(file.Data, primitives.Gap{}, 0)
	return result, err
}

func grep(ctx context.Context, in *invocation) (any, error) {
	v := in.values
	query := primitives.Search{
		Pattern: v.text("pattern"), Literal: get[bool](v, "literal"), IgnoreCase: get[bool](v, "ignore_case"), Glob: v.text("glob"),
		Context: get[int](v, "context"),
	}
	found, err := in.Grep(ctx, in.container(), in.root(), in.folder(), query, in.options...)
	return searched(found, found.Items), err
}

func applying(action string) runner {
	return func(ctx context.Context, in *invocation) (any, error) {
		change, err := newChange(action, in.values)
		if err != nil {
			return nil, err
		}
		return in.ChangeFiles(ctx, in.container(), in.root(), []primitives.Change{change}, in.options...)
	}
}

// ChangeFields returns the fields of a change in a batch, by the value of its "action".
func ChangeFields() map[string][]Field {
	action := func(name string) Field {
		return Field{Name: "action", Type: Text, Required: true, Help: "what to do", Choices: []string{name}}
	}
	return map[string][]Field{
		"write":  {action("write"), path, content, version},
		"edit":   {action("edit"), path, before, after, every, version},
		"patch":  {action("patch"), diff},
		"delete": {action("delete"), path, version},
	}
}

func readChanges(given any) ([]primitives.Change, error) {
	list, err := as[[]any](given, "must be an array of changes")
	changes, shapes := make([]primitives.Change, len(list)), ChangeFields()
	for i, element := range list {
		object, _ := element.(map[string]any)
		action, _ := object["action"].(string)
		if shapes[action] == nil {
			return nil, fmt.Errorf("at %d: must be an object whose action is write, edit, patch or delete", i+1)
		}
		v, err := readInput(shapes[action], object)
		if err == nil {
			changes[i], err = newChange(action, v)
		}
		if err != nil {
			return nil, fmt.Errorf("at %d: %w", i+1, err)
		}
	}
	return changes, err
}

func newChange(action string, v values) (change primitives.Change, err error) {
	switch name := v.text(path.Name); {
	case action == "write":
		change = primitives.Write(name, get[[]byte](v, content.Name))
	case action == "patch":
		change = primitives.Patch(string(get[[]byte](v, diff.Name)))
	case action == "delete":
		change = primitives.Delete(name)
	case get[bool](v, every.Name):
		change = primitives.EditAll(name, v.text(before.Name), v.text(after.Name))
	default:
		change = primitives.Edit(name, v.text(before.Name), v.text(after.Name))
	}
	switch expected, given := v[version.Name].(string); {
	case !given:
		return change, nil
	case expected == "":
		return change, &InputError{version.Name, "is empty"}
	default:
		return change.IfVersion(primitives.Version(expected)), nil
	}
}
