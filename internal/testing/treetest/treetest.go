// Package treetest writes trees down as maps, and turns them into tars and folders and back.
package treetest

import (
	"archive/tar"
	"bytes"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
)

// A Tree holds each file's content by its path. Content that starts with "#!" is executable, and
// "-> TARGET" is a link. A path that ends in a slash is a folder, of which only empty ones are listed.
type Tree map[string]string

const arrow = "-> "

func mode(content string) fs.FileMode {
	if strings.HasPrefix(content, "#!") {
		return 0o755
	}
	return 0o644
}

// Tar returns the tree as a tar, after which come more entries, without content.
func (tree Tree) Tar(t require.TestingT, more ...*tar.Header) *bytes.Reader {
	var buf bytes.Buffer
	archive := tar.NewWriter(&buf)
	for _, name := range slices.Sorted(maps.Keys(tree)) {
		content := tree[name]
		header := &tar.Header{Name: name, Mode: int64(mode(content)), Size: int64(len(content))}
		if target, isLink := strings.CutPrefix(content, arrow); isLink {
			header.Typeflag, header.Linkname, header.Size, content = tar.TypeSymlink, target, 0, ""
		}
		require.NoError(t, archive.WriteHeader(header))
		_, err := io.WriteString(archive, content)
		require.NoError(t, err)
	}
	for _, header := range more {
		require.NoError(t, archive.WriteHeader(header))
	}
	require.NoError(t, archive.Close())
	return bytes.NewReader(buf.Bytes())
}

// Write makes the tree in a folder, and returns that.
func (tree Tree) Write(t require.TestingT, folder string) string {
	for name, content := range tree {
		full := filepath.Join(folder, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(full), 0o755))
		if target, isLink := strings.CutPrefix(content, arrow); isLink {
			require.NoError(t, os.Symlink(target, full))
		} else if strings.HasSuffix(name, "/") {
			require.NoError(t, os.MkdirAll(full, 0o755))
		} else {
			require.NoError(t, os.WriteFile(full, []byte(content), mode(content)))
		}
	}
	return folder
}

// add fails if a file's mode does not go with its content.
func (tree Tree) add(t require.TestingT, name string, m fs.FileMode, content string) {
	for parent := name; strings.Contains(parent, "/"); {
		parent = parent[:strings.LastIndex(parent, "/")]
		delete(tree, parent+"/")
	}
	switch m.Type() {
	case fs.ModeDir:
		tree[name+"/"] = ""
	case fs.ModeSymlink:
		tree[name] = arrow + content
	default:
		require.Equal(t, mode(content)&0o100, m&^0o677, "the mode of %s", name)
		tree[name] = content
	}
}

// OfTar reads a tar.
func OfTar(t require.TestingT, r io.Reader) Tree {
	tree := Tree{}
	for archive := tar.NewReader(r); ; {
		header, err := archive.Next()
		if err != nil {
			require.ErrorIs(t, err, io.EOF)
			return tree
		}
		content, err := io.ReadAll(archive)
		require.NoError(t, err)
		tree.add(t, strings.TrimSuffix(header.Name, "/"), header.FileInfo().Mode(), header.Linkname+string(content))
	}
}

// OfFolder reads a folder.
func OfFolder(t require.TestingT, folder string) Tree {
	tree, fsys := Tree{}, os.DirFS(folder)
	require.NoError(t, fs.WalkDir(fsys, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		info, err := entry.Info()
		require.NoError(t, err)
		var content string
		if entry.Type() == fs.ModeSymlink {
			content, err = fs.ReadLink(fsys, name)
		} else if !entry.IsDir() {
			var data []byte
			data, err = fs.ReadFile(fsys, name)
			content = string(data)
		}
		tree.add(t, name, info.Mode()&^fs.ModeSetgid, content)
		return err
	}))
	return tree
}
