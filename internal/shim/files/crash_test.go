package files_test

import (
	"io/fs"
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	fakeshim "github.com/capdock/capdock/internal/fake/shim"
	"github.com/capdock/capdock/internal/shim/files"
	"github.com/capdock/capdock/internal/shim/wire"
)

var root = wire.Root{Path: "/work", Mode: 0o644}

var batch = &wire.Batch{Root: root, Changes: []wire.Change{
	{Op: wire.Write, Path: "a", Data: []byte("new a")},
	{Op: wire.Delete, Path: "sub/b"},
	{Op: wire.Write, Path: "made/deep/c", Data: []byte("new c")},
	{Op: wire.Edit, Path: "sub/d", Old: []byte("old"), New: []byte("new")},
}}

func seeded(t *testing.T) *fakeshim.FS {
	fsys := fakeshim.NewFS()
	for _, name := range []string{"/work/a", "/work/sub/b", "/work/sub/d", "/outside/f"} {
		require.NoError(t, fsys.WriteFile(name, []byte("old"), 0o600))
	}
	return fsys
}

// A faulty file system fails the changes for which fails says so. One that fails them all from
// some point on leaves what a crash at that point would.
type faulty struct {
	files.FS
	fails   func(change int) bool
	noLinks bool
	layered bool // it cannot rename a folder, as overlayfs cannot one of the image
	changes int
}

func (f *faulty) Top() (files.Dir, error) { return f.wrap(f.FS.Top()) }

func (f *faulty) wrap(dir files.Dir, err error) (files.Dir, error) { return faultyDir{dir, f}, err }

func (f *faulty) try(change func() error) error {
	if f.changes++; f.fails(f.changes) {
		return wire.NoResources
	}
	return change()
}

type faultyDir struct {
	files.Dir
	*faulty
}

func (d faultyDir) OpenDir(name string) (files.Dir, error) { return d.wrap(d.Dir.OpenDir(name)) }
func (d faultyDir) Sync() error                            { return d.try(d.Dir.Sync) }

func (d faultyDir) Create(name string, data []byte, mode fs.FileMode) error {
	return d.try(func() error { return d.Dir.Create(name, data, mode) })
}

func (d faultyDir) CreateSuccessor(name string, data []byte, mode fs.FileMode, of string) error {
	return d.try(func() error { return d.Dir.CreateSuccessor(name, data, mode, of) })
}

func (d faultyDir) Mkdir(name string, mode fs.FileMode) error {
	return d.try(func() error { return d.Dir.Mkdir(name, mode) })
}

func (d faultyDir) Link(name, to string) error {
	if d.noLinks {
		return wire.Permission
	}
	return d.try(func() error { return d.Dir.Link(name, to) })
}

func (d faultyDir) Rename(name, to string) error {
	return d.try(func() error { return d.Dir.Rename(name, to) })
}

func (d faultyDir) Remove(name string) error {
	return d.try(func() error { return d.Dir.Remove(name) })
}

func (d faultyDir) RemoveDir(name string) error {
	return d.try(func() error { return d.Dir.RemoveDir(name) })
}

func from(n int) func(int) bool { return func(change int) bool { return change >= n } }

func nextCall(t *testing.T, fsys files.FS) error {
	_, err := files.Stat(t.Context(), fsys, &wire.Query{Root: root, Path: "."})
	return err
}

// outcomes returns the file system before and after the batch, and how many changes that takes.
func outcomes(t *testing.T) (before, after map[string]fakeshim.Node, changes int) {
	fsys := seeded(t)
	before = fsys.Snapshot()
	counter := &faulty{FS: fsys, fails: func(int) bool { return false }}
	_, _, err := files.Apply(t.Context(), counter, batch)
	require.NoError(t, err)
	return before, fsys.Snapshot(), counter.changes
}

func TestACrashAtAnyStepLeavesAllOrNothing(t *testing.T) {
	before, after, changes := outcomes(t)
	for _, noLinks := range []bool{false, true} {
		for crash := 1; crash <= changes+1; crash++ {
			for again := 1; again <= changes; again++ { // the recovery crashes too
				fsys := seeded(t)
				_, _, err := files.Apply(t.Context(), &faulty{FS: fsys, fails: from(crash), noLinks: noLinks}, batch)
				_ = nextCall(t, &faulty{FS: fsys, fails: from(again)})
				require.NoError(t, nextCall(t, fsys))
				want := before
				if err == nil {
					want = after
				}
				require.Equal(t, want, fsys.Snapshot(), "crashes at %d and %d", crash, again)
			}
		}
	}
}

func TestAFailureAtAnyStepIsUndoneAtOnce(t *testing.T) {
	before, after, changes := outcomes(t)
	for step := 1; step <= changes; step++ {
		fsys := seeded(t)
		_, _, err := files.Apply(t.Context(), &faulty{FS: fsys, fails: func(n int) bool { return n == step }}, batch)
		if got := fsys.Snapshot(); err != nil {
			assert.ErrorIs(t, err, wire.NoResources)
			assert.Equal(t, before, got, "step %d", step)
		} else {
			maps.DeleteFunc(got, func(name string, _ fakeshim.Node) bool { return wire.CheckPath(name[1:]) != nil })
			assert.Equal(t, after, got, "step %d", step)
		}
	}
}

func TestRecoveryKeepsWhatACommandWroteAfterTheCrash(t *testing.T) {
	fsys := seeded(t)
	swapped := func(int) bool { return fsys.Snapshot()["/work/sub/d"].Data == "new" }
	_, _, err := files.Apply(t.Context(), &faulty{FS: fsys, fails: swapped}, batch)
	require.ErrorIs(t, err, wire.ErrDoubt)
	require.NoError(t, fsys.WriteFile("/work/a", []byte("later"), 0o600))
	require.NoError(t, nextCall(t, fsys))
	assert.Equal(t, "later", fsys.Snapshot()["/work/a"].Data)
	assert.Equal(t, "old", fsys.Snapshot()["/work/sub/d"].Data)
}

func TestAForgedJournalReachesNothingOutside(t *testing.T) {
	forge := func(path string) []byte {
		return wire.Encode(nil, &wire.Journal{ID: "abcdefghijkl", Steps: []wire.Step{{Path: path, After: wire.VersionOf([]byte("old"))}}})
	}
	for name, c := range map[string]struct {
		journal []byte
		mode    fs.FileMode
		removes string
	}{
		"climbing":       {journal: forge("../outside/f"), mode: 0o400},
		"absolute":       {journal: forge("/outside/f"), mode: 0o400},
		"through a link": {journal: forge("link/f"), mode: 0o400},
		"torn":           {journal: forge("a")[:20], mode: 0o400},
		"a plain file":   {journal: forge("a"), mode: 0o644},
		"a true one":     {journal: forge("a"), mode: 0o400, removes: "/work/a"},
	} {
		fsys := seeded(t)
		require.NoError(t, fsys.Symlink("/outside", "/work/link"))
		want := fsys.Snapshot()
		delete(want, c.removes)
		require.NoError(t, fsys.WriteFile("/work/.capdock~journal", c.journal, c.mode))
		require.NoError(t, nextCall(t, fsys), name)
		assert.Equal(t, want, fsys.Snapshot(), name)
	}
}

func FuzzJournal(f *testing.F) {
	f.Add(wire.Encode(nil, &wire.Journal{ID: "abcdefghijkl", Dirs: []string{"sub"}, Steps: []wire.Step{{Path: "link/f", Existed: true}}}))
	f.Fuzz(func(t *testing.T, journal []byte) {
		fsys := seeded(t)
		require.NoError(t, fsys.Symlink("/outside", "/work/link"))
		require.NoError(t, fsys.WriteFile("/work/.capdock~journal", journal, 0o400))
		require.NoError(t, nextCall(t, fsys))
		assert.Equal(t, "old", fsys.Snapshot()["/outside/f"].Data)
	})
}
