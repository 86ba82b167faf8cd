package primitives_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/capdock/capdock/internal/testing/treetest"
	"github.com/capdock/capdock/primitives"
)

// raceBothWays repeats a call until it has often succeeded, and often been refused.
func raceBothWays(t *testing.T, call func() error) {
	t.Helper()
	const often = 25
	var allowed, refused int
	for deadline := time.Now().Add(5 * shimPatience); allowed < often || refused < often; {
		require.True(t, time.Now().Before(deadline), "%d allowed, %d refused", allowed, refused)
		if call() == nil {
			allowed++
		} else {
			refused++
		}
	}
}

// keepSwapping exchanges two names of the host, whenever both exist, until stop is called.
func keepSwapping(t *testing.T, a, b string) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var swapper sync.WaitGroup
	swapper.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(time.Microsecond) {
			_ = unix.Renameat2(unix.AT_FDCWD, a, unix.AT_FDCWD, b, unix.RENAME_EXCHANGE)
		}
	})
	return func() { cancel(); swapper.Wait() }
}

func TestTreesReachNothingOutsideWhileAParentIsSwappedForALink(t *testing.T) {
	r := shimSandbox(t)
	r.put("dir/file", "inside")
	require.Empty(t, r.probe("write", "/tmp/file", "outside", "--then", "symlink", "/tmp", "/work/link"))
	r.meddle("swap", "/work/dir", "/work/link")

	raceBothWays(t, func() error {
		return shimErr(r.PutTree(t.Context(), r.name, "work", "dir", treetest.Tree{"file": "inside", "new/file": "inside"}.Tar(t)))
	})
	for _, dir := range []string{".", "dir"} {
		raceBothWays(t, func() error {
			var archive bytes.Buffer
			_, err := r.GetTree(t.Context(), r.name, "work", dir, &archive)
			require.NotContains(t, archive.String(), "outside")
			return err
		})
	}
	assert.Equal(t, "outside", r.probe("read", "/tmp/file"))
	assert.NotContains(t, r.probe("read", "/tmp/new/file"), "inside")
}

func TestTreesWriteNothingOutsideWhileAHostFolderIsSwappedForALink(t *testing.T) {
	r := newTreeRig(t)
	require.NoError(t, shimErr(r.put("t", treetest.Tree{"beside/": "", "dir/file": "inside", "dir/sub/file": "inside", "dir/link": "-> file"})))
	top, outside, round := t.TempDir(), t.TempDir(), 0
	for _, target := range []string{outside, "beside"} { // an os.Root would follow the second
		raceBothWays(t, func() error {
			round++
			to, link := filepath.Join(top, fmt.Sprint(round)), filepath.Join(top, fmt.Sprint("link", round))
			require.NoError(t, os.Symlink(target, link))
			stop := keepSwapping(t, filepath.Join(to, "dir"), link)
			_, err := r.client.GetFolder(t.Context(), shimBox, "work", "t", primitives.HostFolder(to))
			stop()
			require.Empty(t, treetest.OfFolder(t, outside))
			require.Empty(t, treetest.OfFolder(t, filepath.Join(to, "beside")))
			return err
		})
	}
}

func TestTreesReadNothingOutsideWhileAHostFolderIsSwappedForALink(t *testing.T) {
	r := newTreeRig(t)
	outside := treetest.Tree{"file": "SECRET"}.Write(t, t.TempDir())
	from := treetest.Tree{"dir/file": "inside", "link": "-> " + outside}.Write(t, t.TempDir())
	defer keepSwapping(t, filepath.Join(from, "dir"), filepath.Join(from, "link"))()
	raceBothWays(t, func() error {
		return shimErr(r.client.PutFolder(t.Context(), shimBox, "work", "t", primitives.HostFolder(from)))
	})
	assert.NotContains(t, fmt.Sprint(r.holds("t")), "SECRET")
}
