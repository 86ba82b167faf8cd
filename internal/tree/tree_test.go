package tree_test

import (
	"archive/tar"
	"bytes"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/capdock/capdock/internal/shim/wire"
	"github.com/capdock/capdock/internal/testing/seeded"
	"github.com/capdock/capdock/internal/testing/treetest"
	"github.com/capdock/capdock/internal/tree"
)

func read(t *testing.T, r io.Reader) *tree.Source {
	source, err := tree.ReadTar(t.Context(), r)
	require.NoError(t, err)
	t.Cleanup(source.Close)
	return source
}

// settled lists a tar as a get would, which keeps more links than a put.
func settled(t require.TestingT, r io.Reader) *tree.Listing {
	listing, archive := new(tree.Listing), tar.NewReader(r)
	kinds := map[byte]wire.Kind{tar.TypeReg: wire.File, tar.TypeDir: wire.Directory, tar.TypeSymlink: wire.Link}
	for h, err := archive.Next(); err == nil; h, err = archive.Next() {
		require.NoError(t, listing.Add(wire.Node{Path: path.Clean(h.Name), Kind: kinds[h.Typeflag], Target: h.Linkname}))
	}
	require.NoError(t, listing.Settle(func(*wire.Node) bool { return true }))
	return listing
}

func contents(t *testing.T, source *tree.Source) (treetest.Tree, error) {
	files := treetest.Tree{}
	return files, source.Each(t.Context(), func(node *wire.Node, content io.Reader) error {
		data, err := io.ReadAll(content)
		files[node.Path] = string(data)
		return err
	})
}

func TestALinkIsKeptOnlyIfItStaysInside(t *testing.T) {
	others := treetest.Tree{
		"a/b/f": "x", "a/up": "-> ..", "deep": "-> a/b", "absolute": "-> /etc", "out": "-> ../x", "loop": "-> loop",
	}
	for target, leads := range map[string]string{
		"b/f": "a/b/f", "..": ".", ".": "a", "b/../b//./f": "a/b/f", "missing/x": "a/missing/x", "b/": "a/b",
		"up/a/b": "a/b", "../deep/f": "a/b/f", "../deep/..": "a", "up/deep": "a/b",
		"/a/b/f": "", "../..": "", "../../a/b": "", "up/..": "", "up/a/up/../x": "", "../absolute": "", "../absolute/passwd": "",
		"../out": "", "../loop": "", "link": "", "missing/../b": "", "b/f/../f": "", "../deep/../..": "", ".capdock~journal": "",
		"\xff": "", "": "",
	} {
		source := settled(t, others.Tar(t, &tar.Header{Typeflag: tar.TypeSymlink, Name: "a/link", Linkname: target}))
		var got string
		for _, node := range source.Nodes {
			if node.Path == "a/link" {
				got = node.Leads
			}
		}
		assert.Equal(t, leads, got, target)
		if leads == "" {
			assert.Contains(t, source.LeftOut, tree.Omission{Path: "a/link", Reason: tree.BadLink}, target)
		} else {
			assert.Contains(t, source.Paths(), leads)
		}
	}
}

func TestKeptLinksLeadWhereTheKernelTakesThem(t *testing.T) {
	top, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	var kept, dropped int
	seeded.Check(t, func(r *rapid.T) {
		files := treetest.Tree{"d/d/f": "x"}
		for _, name := range []string{"l", "m", "d/l", "d/m", "d/d/l"} {
			files[name] = "-> " + strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{"..", "d", ".", "l", "m"}), 1, 4).Draw(r, name), "/")
		}
		source := settled(r, files.Tar(r))
		for _, o := range source.LeftOut {
			delete(files, o.Path)
			dropped++
		}
		folder := files.Write(r, filepath.Join(top, "tree"))
		defer os.RemoveAll(folder)
		for _, node := range source.Nodes {
			if actual, err := filepath.EvalSymlinks(filepath.Join(folder, node.Path)); node.Kind == wire.Link && err == nil {
				require.Equal(r, filepath.Join(folder, node.Leads), actual)
				require.NoError(r, wire.CheckPath(node.Leads))
				kept++
			}
		}
	})
	assert.Greater(t, min(kept, dropped), 20)
}

func TestATarThatBreaksOffAnywhereIsRefused(t *testing.T) {
	whole, _ := io.ReadAll(treetest.Tree{"a": string(make([]byte, 1024)), strings.Repeat("é", 99): "x"}.Tar(t))
	for size := 0; size < len(whole); size += 128 {
		_, err := tree.ReadTar(t.Context(), bytes.NewReader(whole[:size]))
		require.Error(t, err, size)
	}
	assert.Len(t, read(t, bytes.NewReader(append(whole, make([]byte, 9000)...))).Nodes, 2)
	_, err := tree.ReadTar(t.Context(), bytes.NewReader(append(whole, whole...)))
	assert.ErrorContains(t, err, "one tar at a time")
	_, err = tree.ReadTar(t.Context(), strings.NewReader(strings.Repeat("\x1f\x8b", 999)))
	assert.ErrorContains(t, err, "decompress")
}

func TestATarWhoseNamesDoNotFitIsRefused(t *testing.T) {
	for _, name := range []string{"../x", "/etc/x", "a/../../x", "link/x", "file/x", "./file", "dir", ".", "dir/.capdock~journal", "\xff"} {
		_, err := tree.ReadTar(t.Context(), treetest.Tree{"file": "x", "link": "-> /etc", "dir/f": "x"}.Tar(t, &tar.Header{Name: name}))
		assert.ErrorIs(t, err, wire.Invalid, name)
	}
}

func TestEntriesThatAddNothingCannotGoOnForEver(t *testing.T) {
	const block, batch = 512, 1000
	one, err := io.ReadAll(treetest.Tree{"./": ""}.Tar(t))
	require.NoError(t, err)
	many, end := bytes.Repeat(one[:block], batch), one[block:]
	repeated := func(entries int) io.Reader {
		var parts []io.Reader
		for range entries / batch {
			parts = append(parts, bytes.NewReader(many))
		}
		return io.MultiReader(append(parts, bytes.NewReader(end))...)
	}
	assert.Empty(t, read(t, repeated(2*wire.MaxTreeNodes)).Nodes)
	source, err := tree.ReadTar(t.Context(), repeated(2*wire.MaxTreeNodes+batch))
	assert.ErrorIs(t, err, wire.TooLarge)
	assert.Nil(t, source)
}

func TestATarsOddEntriesAreCopiedOrReported(t *testing.T) {
	big := strings.Repeat("0123456789", 300_000)
	source := read(t, treetest.Tree{"./": "", "./big": big, "small": "x"}.Tar(t,
		&tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{"comment": "commit"}},
		&tar.Header{Typeflag: tar.TypeLink, Name: "copy", Linkname: "./big"},
		&tar.Header{Typeflag: tar.TypeLink, Name: "passwd", Linkname: "/etc/passwd"},
		&tar.Header{Typeflag: tar.TypeChar, Name: "null"},
		&tar.Header{Name: "su", Mode: 0o4755},
	))
	files, err := contents(t, source)
	require.NoError(t, err)
	assert.True(t, assert.ObjectsAreEqual(treetest.Tree{"big": big, "copy": big, "small": "x", "su": ""}, files))
	assert.Equal(t, []tree.Omission{{Path: "null", Reason: tree.Special}, {Path: "passwd", Reason: tree.Special}, {Path: "su", Reason: tree.SetID}}, source.LeftOut)
}

func TestAFolderThatChangesAfterItWasListedIsNotSent(t *testing.T) {
	for what, change := range map[string]func(top *os.Root) error{
		"":             func(*os.Root) error { return nil },
		"content":      func(top *os.Root) error { return top.WriteFile("d/f", []byte("two"), 0o644) },
		"size":         func(top *os.Root) error { return top.WriteFile("d/f", []byte("one more"), 0o644) },
		"another file": func(top *os.Root) error { return top.Rename("d/twin", "d/f") },
		"a link":       func(top *os.Root) error { return top.Rename("d/link", "d/f") },
	} {
		folder := treetest.Tree{"d/f": "one", "d/twin": "one", "d/link": "-> twin"}.Write(t, t.TempDir())
		source, err := tree.ReadFolder(t.Context(), folder)
		require.NoError(t, err)
		_, err = source.Digest(t.Context())
		require.NoError(t, err)
		top, err := os.OpenRoot(folder)
		require.NoError(t, err)
		require.NoError(t, change(top))
		if _, err = contents(t, source); what == "" {
			assert.NoError(t, err)
		} else {
			assert.ErrorIs(t, err, wire.Stale, what)
		}
		source.Close()
		top.Close()
	}
}

func TestAFolderThatIsNotWholeKeepsNoLinkAndNoPartOfAFile(t *testing.T) {
	folder := t.TempDir()
	sink, err := tree.NewFolder(folder)
	require.NoError(t, err)
	add := func(node wire.Node, content io.Reader) error { return sink.Add(&wire.Header{Node: node}, content) }
	require.NoError(t, add(wire.Node{Path: "f", Kind: wire.File}, strings.NewReader("x")))
	require.NoError(t, add(wire.Node{Path: "l", Kind: wire.Link, Target: "f"}, nil))
	require.Error(t, add(wire.Node{Path: "l", Kind: wire.File}, strings.NewReader("through")))
	broken, pipe := io.Pipe()
	pipe.CloseWithError(assert.AnError)
	require.ErrorIs(t, add(wire.Node{Path: "half", Kind: wire.File}, io.MultiReader(strings.NewReader("x"), broken)), assert.AnError)
	require.NoError(t, sink.Close(false))
	assert.Equal(t, treetest.Tree{"f": "x"}, treetest.OfFolder(t, folder))
}

func FuzzReadTar(f *testing.F) {
	seed, _ := io.ReadAll(treetest.Tree{"a/f": "#!x", "a/up": "-> ..", "l": "-> a/up/a", "e/": ""}.Tar(f))
	f.Add(seed, "a/l", "up/../x")
	f.Fuzz(func(t *testing.T, archive []byte, name, target string) {
		if bytes.Contains(archive, []byte("sparse")) {
			t.Skip("a few bytes could fill the disk up to the limit")
		}
		source, err := tree.ReadTar(t.Context(), bytes.NewReader(archive))
		if err != nil {
			return
		}
		defer source.Close()
		_, err = contents(t, source)
		require.NoError(t, err)

		// Checksums keep most changes from reaching a name, so one more link is added directly.
		var listing tree.Listing
		for _, node := range source.Nodes {
			require.NoError(t, listing.Add(node))
		}
		if listing.Add(wire.Node{Path: name, Kind: wire.Link, Target: target}) != nil {
			return
		}
		require.NoError(t, listing.Settle(func(*wire.Node) bool { return true }))
		folders := map[string]bool{".": true}
		for _, node := range listing.Nodes {
			require.NoError(t, wire.CheckPath(node.Path))
			require.True(t, folders[path.Dir(node.Path)], "%q is not in a folder", node.Path)
			if folders[node.Path] = node.Kind == wire.Directory; node.Kind == wire.Link {
				require.NoError(t, wire.CheckPath(node.Leads))
				require.False(t, path.IsAbs(node.Target))
			}
		}
	})
}
