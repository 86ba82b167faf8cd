package primitives_test

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/primitives"
)

func TestShimFileCallsWorkOnTmpfs(t *testing.T) {
	r := shimSandbox(t)
	ctx := t.Context()
	written, err := r.WriteFile(ctx, r.name, "private", "./a/b.txt", []byte("one\ntwo\n"), primitives.IfVersion(primitives.Absent))
	require.NoError(t, err)
	assert.Equal(t, "one\ntwo\n", r.holds("a/b.txt"))

	info, err := r.StatFile(ctx, r.name, "work", "a/b.txt")
	require.NoError(t, err)
	assert.Equal(t, primitives.FileInfo{Path: "a/b.txt", Size: 8, Mode: 0o600, Modified: info.Modified, Version: written.Versions["a/b.txt"]}, info)

	part, err := r.ReadFile(ctx, r.name, "work", "a/b.txt", primitives.Range(4, 3))
	require.NoError(t, err)
	assert.Equal(t, primitives.File{FileInfo: info, Data: []byte("two"), Truncated: true}, part)

	listed, err := r.ListFiles(ctx, r.name, "work", ".")
	require.NoError(t, err)
	require.Len(t, listed.Items, 1)
	assert.Equal(t, fs.ModeDir|0o700, listed.Items[0].Mode)

	for _, want := range []primitives.Outcome{primitives.Done, primitives.Unchanged} {
		deleted, err := r.DeleteFile(ctx, r.name, "work", "a/b.txt")
		require.NoError(t, err)
		assert.Equal(t, want, deleted.Outcome)
	}
	_, err = r.ReadFile(ctx, r.name, "work", "a/b.txt")
	assert.ErrorIs(t, err, primitives.ErrNoFile)
}

func TestShimLetsOneOfSixteenWritersWin(t *testing.T) {
	r := shimSandbox(t)
	clients := []*primitives.Client{r.Client, newShimRig(t, r.docker).Client} // each has a shim of its own
	for round := range 5 {
		version := r.put("file", fmt.Sprint("round ", round))
		errs := make([]error, 16)
		var writers sync.WaitGroup
		for i := range errs {
			writers.Go(func() {
				_, errs[i] = clients[i%2].WriteFile(t.Context(), r.name, "work", "file", fmt.Append(nil, i), primitives.IfVersion(version))
			})
		}
		writers.Wait()
		assert.Equal(t, fmt.Sprint(slices.Index(errs, nil)), r.holds("file"))
		assert.Equal(t, []error{nil}, slices.DeleteFunc(errs, func(err error) bool { return errors.Is(err, primitives.ErrStale) }))
	}
}

func TestShimBatchWithOneStaleFileChangesNothing(t *testing.T) {
	r := shimSandbox(t)
	r.put("a", "a")
	r.put("b", "b")
	stale, current := r.put("c", "earlier"), r.put("c", "c")
	change := func(version primitives.Version) (primitives.FileResult, error) {
		return r.ChangeFiles(t.Context(), r.name, "work", []primitives.Change{
			primitives.Edit("a", "a", "A"), primitives.Delete("b"), primitives.Write("new/d", []byte("D")),
			primitives.Write("c", []byte("C")).IfVersion(version),
		})
	}
	everything := func() (all string) {
		found, err := r.FindFiles(t.Context(), r.name, "work", ".", "**")
		require.NoError(t, err)
		for _, file := range found.Items {
			if all += " " + file.Path; file.Mode.IsRegular() {
				all += "=" + r.holds(file.Path)
			}
		}
		return all
	}
	res, err := change(stale)
	assert.ErrorIs(t, err, primitives.ErrStale)
	assert.Equal(t, primitives.Failed, res.Outcome)
	assert.Equal(t, " a=a b=b c=c", everything())

	_, err = change(current)
	require.NoError(t, err)
	assert.Equal(t, " a=A c=C new new/d=D", everything())
}

func TestShimReachesNothingOutsideWhileAParentIsSwappedForALink(t *testing.T) {
	r := shimSandbox(t)
	ctx := t.Context()
	r.put("dir/file", "inside")
	require.Empty(t, r.probe("write", "/tmp/file", "outside", "--then", "symlink", "/tmp", "/work/link"))
	r.put("dir/sub/file", "inside")
	require.Empty(t, r.probe("write", "/tmp/.gitignore", "*", "--then", "symlink", "outside", "/tmp/alias", "--then", "symlink", "inside", "/work/dir/alias"))
	r.meddle("swap", "/work/dir", "/work/link")

	var allowed, refused int
	for deadline := time.Now().Add(shimPatience); allowed < 300 || refused < 300; {
		require.True(t, time.Now().Before(deadline), "%d allowed, %d refused", allowed, refused)
		file, readErr := r.ReadFile(ctx, r.name, "work", "dir/file")
		require.NotContains(t, string(file.Data), "outside")
		found, _ := r.Grep(ctx, r.name, "work", ".", primitives.Search{Pattern: "outside"})
		require.Empty(t, found.Items)
		lines, linesErr := r.ReadFile(ctx, r.name, "work", "dir/file", primitives.Lines(1, 1))
		near, _ := r.Grep(ctx, r.name, "work", "dir", primitives.Search{Pattern: "side", Context: 2}, primitives.IncludeIgnored())
		link, linkErr := r.StatFile(ctx, r.name, "work", "dir/alias")
		listed, _ := r.ListFiles(ctx, r.name, "work", "dir")
		require.NotContains(t, spelled(string(lines.Data), near, link, listed), "outside")
		// Only the .gitignore outside names anything.
		for _, folder := range []string{".", "dir", "dir/sub"} {
			all, _ := r.FindFiles(ctx, r.name, "work", folder, "**")
			require.Zero(t, all.Ignored, folder)
		}
		_, writeErr := r.WriteFile(ctx, r.name, "work", "dir/file", fmt.Append(nil, "inside ", allowed, refused))
		for _, err := range []error{readErr, linesErr, linkErr, writeErr} {
			if err == nil {
				allowed++
			} else {
				refused++
			}
		}
	}
	assert.Equal(t, "outside", r.probe("read", "/tmp/file"))
}

func TestShimEditAndPatchLeaveAllElseAsItWas(t *testing.T) {
	r := shimSandbox(t)
	for _, c := range []struct{ name, content, hunk string }{
		{"crlf.txt", "\ufeffone\r\ntwo\r\nthree\r\n", "@@ -2,2 +2,2 @@\n-two\r\n+2\r\n three\r\n"},
		{"unended.txt", "one\ntwo\nthree", "@@ -2,2 +2,2 @@\n-two\n+2\n three\n\\ No newline at end of file\n"},
		{"données/日本語.txt", "é\xff\ntwo\n", "@@ -2 +2 @@\n-two\n+2\n"},
	} {
		want := strings.Replace(c.content, "two", "2", 1)
		r.put(c.name, c.content)
		_, err := r.EditFile(t.Context(), r.name, "work", c.name, "two", "2")
		require.NoError(t, err)
		assert.Equal(t, want, r.holds(c.name))

		r.put(c.name, c.content)
		_, err = r.PatchFiles(t.Context(), r.name, "work", fmt.Sprintf("--- a/%[1]s\n+++ b/%[1]s\n%[2]s", c.name, c.hunk))
		require.NoError(t, err)
		assert.Equal(t, want, r.holds(c.name))
	}
}

func TestShimGrepFindsOneLineInTenThousandFiles(t *testing.T) {
	shimSlow(t)
	r := shimSandbox(t)
	files := make([]primitives.Change, 10_000)
	for i := range files {
		files[i] = primitives.Write(fmt.Sprintf("%d/%d", i/100, i), fmt.Appendf(nil, "hay\r\nneedle %d\r\n", i))
	}
	for batch := range slices.Chunk(files, 2500) {
		_, err := r.ChangeFiles(t.Context(), r.name, "work", batch)
		require.NoError(t, err)
	}
	found, err := r.Grep(t.Context(), r.name, "work", ".", primitives.Search{Pattern: "needle 9876$"})
	require.NoError(t, err)
	assert.Equal(t, primitives.Found[primitives.Match]{Items: []primitives.Match{{Path: "98/9876", Line: 2, Text: "needle 9876"}}}, found)

	found, err = r.Grep(t.Context(), r.name, "work", ".", primitives.Search{Pattern: "hay"})
	require.NoError(t, err)
	assert.Len(t, found.Items, 1000)
	assert.True(t, found.Truncated)
}
