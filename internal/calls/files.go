package calls

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/primitives"
)

// MaxData bounds what a write or a patch holds in memory. It is above the shim's limit on a file.
const MaxData = 64 << 20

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
}

// A File is the result of file-read.
type File struct {
	FileInfo
	Content Stream `json:"content"`

	// Truncated says that the file goes on, from NextOffset.
	Truncated  bool  `json:"truncated,omitzero"`
	NextOffset int64 `json:"next_offset,omitzero"`
}

// Files is the result of file-ls and file-find.
type Files struct {
	Items     []FileInfo `json:"items"`
	Truncated bool       `json:"truncated,omitzero"`
	Skipped   []string   `json:"skipped,omitempty"`
}

func files() []Call {
	call := func(name string, verb capability.Verb, summary string, run func(context.Context, *invocation) (any, error), fields ...Field) Call {
		fields = slices.Concat([]Field{container, positional("root", Entry, "the declared root")}, fields,
			[]Field{option("args", Arguments, "the root's arguments, if it declares any", primitives.RootArgs)})
		if verb != capability.FileRead {
			fields = append(fields, operation)
		}
		return Call{Name: "file-" + name, Verb: verb, Summary: summary, Fields: fields, run: run}
	}
	return []Call{
		call("read", capability.FileRead, "Read a file", readFile, path,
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
		}, positional("glob", Text, "the paths to find, such as **/*.go"), folder, limit),
		call("grep", capability.FileRead, "Find lines in files", grep,
			positional("pattern", Text, "a regular expression (RE2)"),
			positional("path", Text, "the file or folder, relative to the root; by default the root itself").optional(),
			Field{Name: "literal", Type: Bool, Short: "F", Help: "the pattern is plain text"},
			Field{Name: "ignore_case", Type: Bool, Short: "i", Help: "match upper and lower case alike"},
			Field{Name: "glob", Type: Text, Help: "the files to search, such as **/*.go"}, limit),
		call("write", capability.FileWrite, "Write a file, atomically", applying("write"), path, content, version),
		call("edit", capability.FileWrite, "Replace text in a file, atomically", applying("edit"), path, before, after, every, version),
		call("patch", capability.FileWrite, "Apply a unified diff, wholly or not at all", applying("patch"), diff),
		call("batch", capability.FileWrite, "Apply several changes to files, wholly or not at all", func(ctx context.Context, in *invocation) (any, error) {
			return in.ChangeFiles(ctx, in.container(), in.root(), get[[]primitives.Change](in.values, "changes"), in.options...)
		}, Field{Name: "changes", Type: Changes, Required: true, Help: "the changes, in order"}),
		call("rm", capability.FileDelete, "Delete a file", applying("delete"), path, version),
	}
}

func (in *invocation) root() string   { return in.values.text("root") }
func (in *invocation) path() string   { return in.values.text(path.Name) }
func (in *invocation) folder() string { return cmp.Or(in.path(), ".") }

func describe(info primitives.FileInfo) FileInfo {
	kinds := map[fs.FileMode]string{0: "file", fs.ModeDir: "folder", fs.ModeSymlink: "link"}
	return FileInfo{info.Path, cmp.Or(kinds[info.Mode.Type()], "other"), info.Size, fmt.Sprintf("%04o", uint32(info.Mode.Perm())), info.Modified, info.Version}
}

func listing(found primitives.Found[primitives.FileInfo], err error) (Files, error) {
	result := Files{make([]FileInfo, len(found.Items)), found.Truncated, found.Skipped}
	for i, info := range found.Items {
		result.Items[i] = describe(info)
	}
	return result, err
}

func readFile(ctx context.Context, in *invocation) (any, error) {
	offset, length := int64(get[int](in.values, "offset")), get[int](in.values, "length")
	if in.MaxOutput > 0 {
		length = min(cmp.Or(length, in.MaxOutput), in.MaxOutput)
	}
	file, err := in.ReadFile(ctx, in.container(), in.root(), in.path(), append(in.options, primitives.Range(offset, int64(length)))...)
	result := File{FileInfo: describe(file.FileInfo), Truncated: file.Truncated}
	if file.Truncated {
		// Ending on a whole character keeps this part and the next as text.
		if whole := wholeRunes(file.Data); len(whole) > 0 && isText(whole) {
			file.Data = whole
		}
		result.NextOffset = offset + int64(len(file.Data))
	}
	result.Content = NewStream(file.Data, primitives.Gap{}, 0)
	return result, err
}

func grep(ctx context.Context, in *invocation) (any, error) {
	v := in.values
	query := primitives.Search{Pattern: v.text("pattern"), Literal: get[bool](v, "literal"), IgnoreCase: get[bool](v, "ignore_case"), Glob: v.text("glob")}
	found, err := in.Grep(ctx, in.container(), in.root(), in.folder(), query, in.options...)
	found.Items = orEmpty(found.Items)
	return found, err
}

func applying(action string) func(context.Context, *invocation) (any, error) {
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
	action := Field{Name: "action", Type: Text, Required: true, Help: "what to do", Choices: []string{"write", "edit", "patch", "delete"}}
	return map[string][]Field{
		"write":  {action, path, content, version},
		"edit":   {action, path, before, after, every, version},
		"patch":  {action, diff},
		"delete": {action, path, version},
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
	var data []byte
	switch name := v.text(path.Name); {
	case action == "write":
		data, err = v.bytes(content.Name)
		change = primitives.Write(name, data)
	case action == "patch":
		data, err = v.bytes(diff.Name)
		change = primitives.Patch(string(data))
	case action == "delete":
		change = primitives.Delete(name)
	case get[bool](v, every.Name):
		change = primitives.EditAll(name, v.text(before.Name), v.text(after.Name))
	default:
		change = primitives.Edit(name, v.text(before.Name), v.text(after.Name))
	}
	if expected, given := v[version.Name].(string); given {
		if expected == "" {
			return change, &InputError{version.Name, "is empty"}
		}
		change = change.IfVersion(primitives.Version(expected))
	}
	return change, err
}

func (v values) bytes(name string) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(get[io.Reader](v, name), MaxData+1))
	if len(data) > MaxData {
		err = errors.New("it is too large")
	}
	if err != nil {
		return nil, &InputError{name, fmt.Sprintf("could not be read, up to the limit of %d MiB: %v", MaxData>>20, err)}
	}
	return data, nil
}
