package files_test

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	fakeshim "github.com/capdock/capdock/internal/fake/shim"
	"github.com/capdock/capdock/internal/shim/files"
	"github.com/capdock/capdock/internal/shim/wire"
)

func (d faultyDir) Symlink(target, name string) error {
	return d.try(func() error { return d.Dir.Symlink(target, name) })
}

func (d faultyDir) Chmod(name string, mode fs.FileMode) error {
	return d.try(func() error { return d.Dir.Chmod(name, mode) })
}

func (d faultyDir) MoveNew(name string, to files.Dir, newName string) error {
	if info, _ := d.Stat(name); d.layered && info.Kind == wire.Directory {
		return wire.Crossing
	}
	return d.try(func() error { return d.Dir.MoveNew(name, to, newName) })
}

// checked returns the action as the library sends it, once it has seen what is at the path.
func checked(t *testing.T, fsys files.FS, action wire.Action, path, to string) *wire.Rearrangement {
	var tally wire.Tally
	require.NoError(t, files.Census(t.Context(), fsys, &wire.Query{Root: root, Path: path}, func(_ wire.Tag, m wire.Message) {
		require.NoError(t, tally.Add(*m.(*wire.Member)))
	}))
	return &wire.Rearrangement{Root: root, Action: action, Path: path, To: to, Checked: tally.Sum()}
}

// survivesCrashes crashes a change at each step, and then its recovery at each. It returns what the change leaves.
func survivesCrashes(t *testing.T, like faulty, change func(files.FS) error) map[string]fakeshim.Node {
	attempt := func(fails func(int) bool) (*fakeshim.FS, int, error) {
		fsys, f := seeded(t), like
		require.NoError(t, fsys.Symlink("b", "/work/sub/deep/link"))
		f.FS, f.fails = fsys, fails
		err := change(&f)
		return fsys, f.changes, err
	}
	untouched, _, _ := attempt(from(0))
	whole, changes, err := attempt(func(int) bool { return false })
	require.NoError(t, err)
	before, after := untouched.Snapshot(), whole.Snapshot()
	for crash := 1; crash <= changes; crash++ {
		for again := 1; again <= changes; again++ {
			fsys, _, err := attempt(from(crash))
			_ = nextCall(t, &faulty{FS: fsys, fails: from(again)})
			require.NoError(t, nextCall(t, fsys))
			want := before
			if err == nil {
				want = after
			}
			require.Equal(t, want, fsys.Snapshot(), "crashes at %d and %d", crash, again)
		}
	}
	return after
}

func TestACrashLeavesAFolderWhollyMovedOrNot(t *testing.T) {
	for _, layered := range []bool{false, true} {
		after := survivesCrashes(t, faulty{layered: layered}, func(fsys files.FS) error {
			_, err := files.Rearrange(t.Context(), fsys, checked(t, fsys, wire.Move, "sub", "new/place"))
			return err
		})
		assert.Equal(t, "b", after["/work/new/place/deep/link"].Data)
		assert.Equal(t, fs.FileMode(0o755), after["/work/new/place/deep"].Mode)
		assert.NotContains(t, after, "/work/sub")
	}
}

func TestACrashLeavesFilesAndFoldersWhollyExchangedOrNot(t *testing.T) {
	for _, noLinks := range []bool{false, true} {
		after := survivesCrashes(t, faulty{noLinks: noLinks}, func(fsys files.FS) error {
			_, _, err := files.Apply(t.Context(), fsys, &wire.Batch{Root: root, Changes: []wire.Change{
				{Op: wire.Delete, Path: "a", Held: true},
				{Op: wire.Patch, Path: "a/a", Creates: true, From: "a"},
				{Op: wire.Patch, Path: "sub", Creates: true, Link: true, Target: "a", Hunks: []wire.Hunk{{New: []byte("a")}}},
				{Op: wire.Delete, Path: "sub/b", Prune: 1},
				{Op: wire.Delete, Path: "sub/d", Prune: 1},
				{Op: wire.Delete, Path: "sub/deep/link", Prune: 2},
			}})
			return err
		})
		assert.Equal(t, "old", after["/work/a/a"].Data)
		assert.Equal(t, wire.Link, after["/work/sub"].Kind)
		assert.Len(t, after, 6)
	}
}

func TestOnlyWhatWasCheckedIsMovedOrRemoved(t *testing.T) {
	for _, action := range []wire.Action{wire.Move, wire.RemoveAll} {
		for name, meddle := range map[string]func(*fakeshim.FS) error{
			"a new file":     func(f *fakeshim.FS) error { return f.WriteFile("/work/sub/.env", nil, 0o600) },
			"another target": func(f *fakeshim.FS) error { return f.Symlink("../.env", "/work/sub/link") },
			"another kind":   func(f *fakeshim.FS) error { return f.Symlink("old", "/work/sub/b") },
		} {
			fsys := seeded(t)
			require.NoError(t, fsys.Symlink("b", "/work/sub/link"))
			r := checked(t, fsys, action, "sub", "new")
			require.NoError(t, meddle(fsys))
			before := fsys.Snapshot()
			_, err := files.Rearrange(t.Context(), fsys, r)
			assert.ErrorIs(t, err, wire.Stale, name)
			assert.Equal(t, before, fsys.Snapshot(), name)

			r = checked(t, fsys, action, "sub", "new")
			require.NoError(t, fsys.WriteFile("/work/sub/d", []byte("content may change"), 0o600))
			_, err = files.Rearrange(t.Context(), fsys, r)
			assert.NoError(t, err, name)
			assert.NotContains(t, fsys.Snapshot(), "/work/sub")
		}
	}
}

func TestARearrangementThatCouldWorkOnNoFilesIsRefused(t *testing.T) {
	below := func(folders int) string { return strings.Repeat("d/", folders) + "x" }
	for name, c := range map[string]struct {
		action   wire.Action
		path, to string
		want     error
	}{
		"the last action":           {wire.MakePlain, "a", "", nil},
		"one past it":               {wire.MakePlain + 1, "a", "", wire.Invalid},
		"no action":                 {0, "a", "", wire.Invalid},
		"the deepest folder":        {wire.MakeFolder, below(63), "", nil},
		"a deeper folder":           {wire.MakeFolder, below(64), "", wire.TooLarge},
		"the deepest move":          {wire.Move, "a", below(64), nil},
		"a deeper move":             {wire.Move, "a", below(65), wire.TooLarge},
		"a move to the root":        {wire.Move, "a", ".", wire.Invalid},
		"a move to itself":          {wire.Move, "a", "a", wire.Invalid},
		"a move out of the root":    {wire.Move, "a", "../outside/a", wire.Invalid},
		"a move to the shim's name": {wire.Move, "a", ".capdock~journal", wire.Invalid},
	} {
		fsys := seeded(t)
		r, before := checked(t, fsys, c.action, "a", c.to), fsys.Snapshot()
		r.Path = c.path
		_, err := files.Rearrange(t.Context(), fsys, r)
		if assert.ErrorIs(t, err, c.want, name); c.want != nil {
			assert.Equal(t, before, fsys.Snapshot(), name)
		}
	}
}

func TestAFolderThatAnUnfinishedChangeNeedsIsNotRemoved(t *testing.T) {
	for name, want := range map[string]error{
		".capdock~x.0.new":   nil, // only staged, so nothing is lost with it
		".capdock~x.0.old":   wire.Busy,
		".capdock~journal":   wire.Busy,
		".capdock~x.0.new/f": wire.Busy,
	} {
		fsys := seeded(t)
		r := checked(t, fsys, wire.RemoveAll, "sub", "")
		require.NoError(t, fsys.WriteFile("/work/sub/"+name, []byte("old"), 0o600))
		before := fsys.Snapshot()
		_, err := files.Rearrange(t.Context(), fsys, r)
		if assert.ErrorIs(t, err, want, name); want != nil {
			assert.Equal(t, before, fsys.Snapshot(), name)
		} else {
			assert.NotContains(t, fsys.Snapshot(), "/work/sub")
		}
	}
}

// A shut file system shows the folder "deep", and then fails to open it with err.
type shut struct {
	files.FS
	err error
}

func (s shut) Top() (files.Dir, error) {
	dir, err := s.FS.Top()
	return shutDir{dir, s.err}, err
}

type shutDir struct {
	files.Dir
	err error
}

func (d shutDir) OpenDir(name string) (files.Dir, error) {
	if name == "deep" && d.err != nil {
		return nil, d.err
	}
	dir, err := d.Dir.OpenDir(name)
	return shutDir{dir, d.err}, err
}

func TestACensusTellsAFolderThatChangedFromOneThatCannotBeListed(t *testing.T) {
	fsys := seeded(t)
	require.NoError(t, fsys.MkdirAll("/work/sub/deep"))
	for met, want := range map[error]error{
		nil: nil, wire.Permission: wire.Permission, wire.NotFound: wire.Stale, wire.NotDirectory: wire.Stale, wire.IsLink: wire.Stale,
	} {
		err := files.Census(t.Context(), shut{fsys, met}, &wire.Query{Root: root, Path: "sub"}, func(wire.Tag, wire.Message) {})
		assert.ErrorIs(t, err, want, met)
	}
}

func TestAJournalOfTheReleasedShimIsStillUndone(t *testing.T) {
	fsys := seeded(t)
	require.NoError(t, fsys.WriteFile("/work/.capdock~abcdefghijkl.0.old", []byte("older"), 0o600))
	journal := "\x18abcdefghijkl\x00\x02\x02a\x02\x80\x01" + wire.VersionOf([]byte("old"))
	require.NoError(t, fsys.WriteFile("/work/.capdock~journal", []byte(journal), 0o400))
	require.NoError(t, nextCall(t, fsys))
	assert.Equal(t, "older", fsys.Snapshot()["/work/a"].Data)
}
