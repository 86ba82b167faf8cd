package shim_test

import (
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	shim "github.com/capdock/capdock/internal/shim/client"
	"github.com/capdock/capdock/internal/shim/wire"
)

func version(data string) wire.Version { return wire.VersionOf([]byte(data)) }

func paths(entries []wire.Entry) (names []string) {
	for _, e := range entries {
		names = append(names, e.Path)
	}
	return names
}

func TestReadReturnsARangeAndTheWholeFilesVersion(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		big := strings.Repeat("0123456789", 300_000)
		w.seed(map[string]string{"d/a": "hello world", "empty": "", "big": big})
		for _, c := range []struct {
			name           string
			offset, length int64
			whole, want    string
			truncated      bool
		}{
			{"d/a", 0, 0, "hello world", "hello world", false},
			{"d/a", 2, 3, "hello world", "llo", true},
			{"d/a", 6, 5, "hello world", "world", false},
			{"d/a", 99, 5, "hello world", "", false},
			{"empty", 0, 0, "", "", false},
			{"big", 7, 0, big, big[7 : 7+1<<20], true},
		} {
			got, err := w.Read(w.ctx, w.root, c.name, c.offset, c.length)
			require.NoError(t, err)
			assert.True(t, c.want == string(got.Data), "%s from %d", c.name, c.offset)
			assert.Equal(t, c.truncated, got.Truncated)
			assert.Equal(t, version(c.whole), got.Version)
			assert.EqualValues(t, len(c.whole), got.Size)
		}

		entry, err := w.Stat(w.ctx, w.root, "d/a")
		require.NoError(t, err)
		assert.Equal(t, version("hello world"), entry.Version)
		assert.Equal(t, fs.FileMode(0o644), entry.Mode)
	})
}

func TestAHugeFileIsReadInRangesButNotEdited(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		w.write("huge", strings.Repeat("x", wire.MaxFileSize)+"end", 0o644)
		got, err := w.Read(w.ctx, w.root, "huge", wire.MaxFileSize, 0)
		require.NoError(t, err)
		assert.Equal(t, "end", string(got.Data))
		assert.Empty(t, got.Version)
		_, err = w.apply(wire.Change{Op: wire.Edit, Path: "huge", Old: []byte("end")})
		assert.ErrorIs(t, err, wire.TooLarge)
	})
}

func TestNoCallFollowsALinkOrLeavesTheRoot(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		w.seed(map[string]string{"real/f": "text", "../outside/f": "text"})
		w.symlink("../outside", "out")
		w.symlink("real", "in")
		w.symlink("real/f", "alias")
		w.symlink("nowhere", "dangling")
		w.fifo("fifo")
		change := func(c wire.Change) func(string) error {
			return func(p string) error { c.Path = p; _, err := w.apply(c); return err }
		}
		calls := []func(string) error{
			func(p string) error { _, err := w.Read(w.ctx, w.root, p, 0, 0); return err },
			func(p string) error { _, err := w.CheckPath(w.ctx, w.root, p, false); return err },
			func(p string) error {
				_, err := w.Grep(w.ctx, w.root, p, shim.Search{Pattern: "t"}, shim.Filter{})
				return err
			},
			change(wire.Change{Op: wire.Edit, Old: []byte("text"), New: []byte("new")}),
			change(wire.Change{Op: wire.Write, Data: []byte("x")}),
			change(wire.Change{Op: wire.Delete}),
		}
		before := w.snapshot()
		for p, want := range map[string]wire.Reason{
			"out/f": wire.IsLink, "in/f": wire.IsLink, "alias": wire.IsLink, "dangling": wire.IsLink,
			"out/new/f": wire.IsLink, "fifo": wire.NotRegular, "real/f/g": wire.NotDirectory,
			"../outside/f": wire.Invalid, "/etc/passwd": wire.Invalid, "real/../real/f": wire.Invalid,
			"": wire.Invalid, "a\x00": wire.Invalid, ".capdock~journal": wire.Invalid, "real/.CAPDOCK~x": wire.Invalid,
		} {
			for i, call := range calls {
				if isLink := p == "alias" || p == "dangling"; isLink && i == len(calls)-1 {
					continue // a delete removes the link itself
				}
				assert.ErrorIs(t, call(p), want, "call %d on %q", i, p)
			}
		}
		_, err := w.Find(w.ctx, wire.Root{Path: w.root.Path + "/out"}, ".", "*", shim.Filter{})
		assert.ErrorIs(t, err, wire.IsLink)
		found, err := w.Grep(w.ctx, w.root, ".", shim.Search{Pattern: "text"}, shim.Filter{})
		require.NoError(t, err)
		assert.Equal(t, shim.Results[wire.Match]{Items: []wire.Match{{Path: "real/f", Line: 1, Text: "text"}}}, found)
		entry, err := w.Stat(w.ctx, w.root, "alias")
		require.NoError(t, err)
		assert.Equal(t, wire.Link, entry.Kind)
		assert.Equal(t, before, w.snapshot())

		require.NoError(t, calls[len(calls)-1]("alias"))
		delete(before, "alias")
		assert.Equal(t, before, w.snapshot())
		for i, call := range calls {
			assert.NoError(t, call("real/f"), "call %d", i)
		}
	})
}

func TestFindMatchesGlobsInOrder(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		w.seed(map[string]string{"b.go": "", "a/x.go": "", "a/b/y.go": "", "a/é\xff.txt": "", ".capdock~x.new": ""})
		for _, c := range []struct {
			dir, glob string
			want      []string
		}{
			{".", "*", []string{"a", "b.go"}},
			{".", "**/*.go", []string{"a/b/y.go", "a/x.go", "b.go"}},
			{".", "a/b/*", []string{"a/b/y.go"}},
			{".", "{a/b,c}/*.go", []string{"a/b/y.go"}},
			{"a", "*", []string{"a/b", "a/x.go"}},
			{".", "*.c", nil},
		} {
			got, err := w.Find(w.ctx, w.root, c.dir, c.glob, shim.Filter{})
			require.NoError(t, err)
			assert.Equal(t, c.want, paths(got.Items), c.glob)
		}
		for _, glob := range []string{"[", "../*", "/*", ""} {
			_, err := w.Find(w.ctx, w.root, ".", glob, shim.Filter{})
			assert.ErrorIs(t, err, wire.Invalid, glob)
		}
		_, err := w.Find(w.ctx, w.root, "missing", "*", shim.Filter{})
		assert.ErrorIs(t, err, wire.NotFound)
	})
}

func TestRefusedPathsUseUpNothing(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		w.seed(map[string]string{"m1": "hit", "m2": "hit"})
		for i := range 20 {
			w.seed(map[string]string{fmt.Sprint("a", i): "hit", fmt.Sprint("z", i): "hit"})
		}
		keep := func(p string) bool { return p[0] == 'm' }
		for limit, truncated := range map[int]bool{1: true, 2: false} {
			listed, err := w.Find(w.ctx, w.root, ".", "*", shim.Filter{Keep: keep, Limit: limit})
			require.NoError(t, err)
			assert.Equal(t, []string{"m1", "m2"}[:limit], paths(listed.Items))
			assert.Equal(t, truncated, listed.Truncated)
			found, err := w.Grep(w.ctx, w.root, ".", shim.Search{Pattern: "hit"}, shim.Filter{Keep: keep, Limit: limit})
			require.NoError(t, err)
			assert.Len(t, found.Items, limit)
			assert.Equal(t, truncated, found.Truncated)
		}
	})
}

func TestGrepFindsLines(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		w.seed(map[string]string{
			"dos.txt": "\uFEFFone\r\nTwo\r\n", "last.go": "a.c\nabc", "binary": "one\x00",
			"long": strings.Repeat("filler\n", 50_000) + "x" + strings.Repeat("é", 200_000) + "needle\n",
		})
		for search, want := range map[shim.Search][]wire.Match{
			{Pattern: "^one$"}:                 {{Path: "dos.txt", Line: 1, Text: "one"}},
			{Pattern: "tWO", IgnoreCase: true}: {{Path: "dos.txt", Line: 2, Text: "Two"}},
			{Pattern: "a.c", Literal: true}:    {{Path: "last.go", Line: 1, Text: "a.c"}},
			{Pattern: "one|bc", Glob: "*.go"}:  {{Path: "last.go", Line: 2, Text: "abc"}},
			{Pattern: "needle"}:                {{Path: "long", Line: 50_001, Text: "x" + strings.Repeat("é", 511), Cut: true}},
		} {
			got, err := w.Grep(w.ctx, w.root, ".", search, shim.Filter{})
			require.NoError(t, err)
			assert.Equal(t, want, got.Items, search.Pattern)
		}
		_, err := w.Grep(w.ctx, w.root, ".", shim.Search{Pattern: "("}, shim.Filter{})
		assert.ErrorIs(t, err, wire.Invalid)
	})
}

func TestASearchSaysWhatItCouldNotReach(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		w.write(strings.Repeat("d/", 300)+"f", "hit", 0o644)
		got, err := w.Grep(w.ctx, w.root, ".", shim.Search{Pattern: "hit"}, shim.Filter{})
		require.NoError(t, err)
		assert.Len(t, got.Skipped, 1)
		got, err = w.Grep(w.ctx, w.root, ".", shim.Search{Pattern: "hit"}, shim.Filter{Keep: func(string) bool { return false }})
		require.NoError(t, err)
		assert.Zero(t, got)
	})
}
