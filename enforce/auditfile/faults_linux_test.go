package auditfile_test

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/enforce/auditfile"
)

func TestANewFileIsPrivate(t *testing.T) {
	path := filepath.Join(t.TempDir(), "audit.jsonl")
	appendTo(t, path)
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
}

func TestAPipeIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pipe")
	require.NoError(t, syscall.Mkfifo(path, 0o600))
	_, err := auditfile.Open(path)
	assert.ErrorContains(t, err, "not a regular file")
}

func TestOpeningReadsOnlyTheEnd(t *testing.T) {
	// A hole of a terabyte takes no room, and could not be read in the life of a test.
	path := fileOf(t, nil)
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	require.NoError(t, err)
	defer file.Close()
	_, err = file.WriteAt(appendTo(t, fileOf(t, nil), "one", "two"), 1<<40)
	require.NoError(t, err)

	f, err := auditfile.Open(path)
	require.NoError(t, err)
	assert.NoError(t, f.Append(t.Context(), record("three")))
}

func TestOnAFullDiskExactlyTheAcknowledgedRecordsAreKept(t *testing.T) {
	if childPath() == "" {
		// The limit is the whole process's.
		output, err := child(t, fileOf(t, nil)).CombinedOutput()
		require.NoError(t, err, "%s", output)
		return
	}
	var roomy syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &roomy))
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 2003, Max: roomy.Max}))
	f, err := auditfile.Open(childPath())
	require.NoError(t, err)
	var acknowledged atomic.Int64
	var wg sync.WaitGroup
	for i := range 64 {
		wg.Go(func() {
			if err := f.Append(t.Context(), record(fmt.Sprintf("%02d", i))); err == nil {
				acknowledged.Add(1)
			} else {
				assert.ErrorIs(t, err, syscall.EFBIG)
			}
		})
	}
	wg.Wait()
	require.ErrorIs(t, f.Check(t.Context()), syscall.EFBIG)
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &roomy))

	kept := int(acknowledged.Load())
	require.Positive(t, kept)
	for range 2 {
		require.NoError(t, f.Check(t.Context()))
	}
	assert.Contains(t, string(contents(t, childPath())), `"event":"resumed"`)
	summary := verified(t, contents(t, childPath()))
	assert.Equal(t, kept+1, summary.Records)
	assert.Equal(t, []int{kept + 1}, summary.Torn)
}

func TestAFullDiskFailsTheCheckBeforeAnyRecordIsLost(t *testing.T) {
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=16k"); err != nil {
		t.Skip("a small disk needs the right to mount: ", err)
	}
	defer func() { assert.NoError(t, syscall.Unmount(dir, 0)) }()
	f, err := auditfile.Open(filepath.Join(dir, "audit.jsonl"))
	require.NoError(t, err)
	require.NoError(t, f.Check(t.Context()))
	filler := filepath.Join(dir, "filler")
	require.NoError(t, os.WriteFile(filler, make([]byte, 16<<10), 0o600))
	require.ErrorIs(t, f.Check(t.Context()), syscall.ENOSPC)
	require.NoError(t, os.Remove(filler))
	assert.NoError(t, f.Check(t.Context()))
}

func TestALockThatIsNeverReleasedGivesAnError(t *testing.T) {
	path := fileOf(t, nil)
	holder, err := os.Open(path)
	require.NoError(t, err)
	synctest.Test(t, func(t *testing.T) {
		f, err := auditfile.Open(path)
		require.NoError(t, err)
		require.NoError(t, syscall.Flock(int(holder.Fd()), syscall.LOCK_EX))
		require.ErrorContains(t, f.Append(t.Context(), record("one")), "locked")
		assert.Empty(t, contents(t, path))

		require.NoError(t, holder.Close())
		assert.NoError(t, f.Append(t.Context(), record("two")))
	})
}
