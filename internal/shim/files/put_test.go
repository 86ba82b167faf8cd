package files_test

import (
	"io"
	"io/fs"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	fakeshim "github.com/capdock/capdock/internal/fake/shim"
	"github.com/capdock/capdock/internal/shim/files"
	"github.com/capdock/capdock/internal/shim/wire"
)

var putTree = &wire.Tree{Root: root, Nodes: []wire.Node{
	{Path: "a", Kind: wire.File, Size: 1, Mode: 0o755},
	{Path: "made", Kind: wire.Directory},
	{Path: "made/c", Kind: wire.File, Size: 2},
	{Path: "made/l", Kind: wire.Link, Target: "c", Leads: "made/c"},
	{Path: "sub", Kind: wire.Directory},
	{Path: "sub/d", Kind: wire.File, Size: 3},
	{Path: "sub/e", Kind: wire.File, Size: 4},
}}

// confirmed is an upload whose files are rows of x.
type confirmed func() error

func (confirmed) Next(size int64) io.WriterTo {
	return strings.NewReader(strings.Repeat("x", int(size)))
}
func (c confirmed) Confirm() error { return c() }

var always = confirmed(func() error { return nil })

// A putFaulty file system also fails the calls that only a put makes.
type putFaulty struct{ *faulty }

func (f putFaulty) Top() (files.Dir, error) { return f.wrapPut(f.faulty.Top()) }

func (f putFaulty) wrapPut(dir files.Dir, err error) (files.Dir, error) {
	return putFaultyDir{dir, f}, err
}

type putFaultyDir struct {
	files.Dir
	putFaulty
}

func (d putFaultyDir) OpenDir(name string) (files.Dir, error) { return d.wrapPut(d.Dir.OpenDir(name)) }
func (d putFaultyDir) SyncAll() error                         { return d.try(d.Dir.SyncAll) }

func (d putFaultyDir) Stage(name string, content io.WriterTo, mode fs.FileMode, of string) error {
	return d.try(func() error { return d.Dir.Stage(name, content, mode, of) })
}

func (d putFaultyDir) MoveNew(name string, to files.Dir, newName string) error {
	return d.try(func() error { return d.Dir.MoveNew(name, to, newName) })
}

// visible leaves out the shim's own names.
func visible(fsys *fakeshim.FS) map[string]fakeshim.Node {
	all := fsys.Snapshot()
	for name := range all {
		if strings.Contains(name, wire.ReservedPrefix) {
			delete(all, name)
		}
	}
	return all
}

func putOutcomes(t *testing.T) (before, after map[string]fakeshim.Node, changes int) {
	fsys := seeded(t)
	before = fsys.Snapshot()
	counter := &faulty{FS: fsys, fails: func(int) bool { return false }}
	require.NoError(t, files.Put(t.Context(), putFaulty{counter}, putTree, always))
	after = fsys.Snapshot()
	require.Equal(t, fakeshim.Node{Kind: wire.File, Mode: 0o700, Data: "x"}, after["/work/a"])
	require.Equal(t, fakeshim.Node{Kind: wire.File, Mode: 0o644, Data: "xx"}, after["/work/made/c"])
	require.Equal(t, visible(fsys), after)
	return before, after, counter.changes
}

func TestAPutThatFailsAtAnyStepIsUndone(t *testing.T) {
	before, after, changes := putOutcomes(t)
	for _, noLinks := range []bool{false, true} {
		for step := 1; step <= changes; step++ {
			fsys := seeded(t)
			failing := &faulty{FS: fsys, fails: func(change int) bool { return change == step }, noLinks: noLinks}
			err := files.Put(t.Context(), putFaulty{failing}, putTree, always)
			if err == nil || strings.Contains(err.Error(), "power cut") {
				require.Equal(t, after, visible(fsys), step)
			} else {
				require.NotErrorIs(t, err, wire.ErrDoubt)
				require.Equal(t, before, fsys.Snapshot(), step)
			}
		}
	}
}

func TestAPutThatCrashesLeavesWholeFilesAndTheNextClearsUp(t *testing.T) {
	before, after, changes := putOutcomes(t)
	for crash := 1; crash <= changes; crash++ {
		fsys := seeded(t)
		err := files.Put(t.Context(), putFaulty{&faulty{FS: fsys, fails: from(crash)}}, putTree, always)
		left := visible(fsys)
		if err != nil && !assert.ObjectsAreEqual(before, left) {
			require.ErrorIs(t, err, wire.ErrDoubt, crash)
		}
		for name := range before {
			require.Contains(t, []fakeshim.Node{before[name], after[name]}, left[name], crash)
		}
		require.NoError(t, files.Put(t.Context(), fsys, putTree, always))
		require.Equal(t, after, fsys.Snapshot(), crash)
	}
}

func TestAStagedPutChangesNothingAndHoldsUpNoOtherCall(t *testing.T) {
	before, _, _ := putOutcomes(t)
	fsys := seeded(t)
	other := &wire.Tree{Root: root, Nodes: []wire.Node{{Path: "other", Kind: wire.Directory}}}
	require.NoError(t, files.Put(t.Context(), fsys, putTree, confirmed(func() error {
		require.Equal(t, before, visible(fsys))
		return files.Put(t.Context(), fsys, other, always)
	})))
	assert.Equal(t, "xx", fsys.Snapshot()["/work/made/c"].Data)
	assert.Contains(t, fsys.Snapshot(), "/work/other")
}

func TestAPutThatIsNotConfirmedLeavesNothing(t *testing.T) {
	for _, fsys := range []*fakeshim.FS{seeded(t), fakeshim.NewFS()} {
		before := fsys.Snapshot()
		require.ErrorIs(t, files.Put(t.Context(), fsys, putTree, confirmed(func() error { return wire.Abandoned })), wire.Abandoned)
		assert.Equal(t, before, fsys.Snapshot())
		require.NoError(t, files.Put(t.Context(), fsys, putTree, always))
	}
}
