package files_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/shim/files"
	"github.com/capdock/capdock/internal/shim/wire"
)

// A watched file system notes what is opened, and which directories are flushed.
type watched struct {
	files.FS
	opened, synced []string
	syncErr        error
}

func (w *watched) Top() (files.Dir, error) {
	dir, err := w.FS.Top()
	return watchedDir{dir, w, "/"}, err
}

type watchedDir struct {
	files.Dir
	log  *watched
	name string
}

func (d watchedDir) OpenDir(name string) (files.Dir, error) {
	dir, err := d.Dir.OpenDir(name)
	return watchedDir{dir, d.log, name}, err
}

func (d watchedDir) Open(name string) (files.File, files.Info, error) {
	d.log.opened = append(d.log.opened, name)
	return d.Dir.Open(name)
}

func (d watchedDir) Sync() error {
	d.log.synced = append(d.log.synced, d.name)
	return d.log.syncErr
}

func TestGrepOpensOnlyTheListedFiles(t *testing.T) {
	for _, c := range []struct {
		query wire.Query
		want  []string
	}{
		{wire.Query{Path: "."}, []string{"a", "b", "d"}},
		{wire.Query{Path: ".", Listed: true, Paths: []string{"gone", "sub/d"}}, []string{"d"}},
		{wire.Query{Path: ".", Listed: true}, nil},
		{wire.Query{Path: "a", Listed: true}, nil},
	} {
		fsys, frames := &watched{FS: seeded(t)}, 0
		c.query.Root, c.query.Glob, c.query.Pattern = root, "**", "old"
		require.NoError(t, files.Grep(t.Context(), fsys, &c.query, func(wire.Tag, wire.Message) { frames++ }, nil))
		assert.Equal(t, c.want, fsys.opened)
		assert.Len(t, c.want, frames)
	}
}

func TestGrepStopsWithinAFileWhenItsCallerGoes(t *testing.T) {
	fsys := seeded(t)
	require.NoError(t, fsys.WriteFile("/work/a", []byte(strings.Repeat("hit\n", 100)), 0o600))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	matches := 0
	err := files.Grep(ctx, fsys, &wire.Query{Root: root, Path: "a", Pattern: "hit"}, func(wire.Tag, wire.Message) { matches++; cancel() }, nil)
	assert.ErrorIs(t, err, wire.Abandoned)
	assert.Equal(t, 1, matches)
}

func TestAChangeOfOneFileIsFlushed(t *testing.T) {
	for _, c := range []struct {
		change        wire.Change
		synced        []string
		syncErr, want error
	}{
		{change: wire.Change{Op: wire.Delete, Path: "sub/b"}, synced: []string{"sub"}},
		{change: wire.Change{Op: wire.Write, Path: "made/c"}, synced: []string{"work", "made"}},
		{change: wire.Change{Op: wire.Write, Path: "a"}, synced: []string{"work"}, syncErr: wire.Permission},
		{change: wire.Change{Op: wire.Write, Path: "a"}, synced: []string{"work"}, syncErr: wire.Failed, want: wire.ErrDoubt},
	} {
		fsys := &watched{FS: seeded(t), syncErr: c.syncErr}
		_, _, err := files.Apply(t.Context(), fsys, &wire.Batch{Root: root, Changes: []wire.Change{c.change}})
		assert.ErrorIs(t, err, c.want)
		assert.Equal(t, c.synced, fsys.synced)
	}
}
