//go:build unix

package realtest

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/realengine"
)

// share cleans up what no single test owns: the test images and the shim's volumes. Other tests may be
// about to use them, in any process. So each test holds a shared lock on one file, and notes there
// what appeared while it ran. Whoever can then lock the file alone removes all that is noted.
func share(t testing.TB, e *realengine.Engine) {
	t.Helper()
	notes, err := openNotes(e.Socket)
	require.NoError(t, err)
	t.Cleanup(func() { notes.Close() })
	lock := func(how int) error { return syscall.Flock(int(notes.Fd()), how) }
	require.NoError(t, lock(syscall.LOCK_SH))
	before, err := sharedThings(t.Context(), e)
	require.NoError(t, err)

	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), patience)
		defer cancel()
		after, err := sharedThings(ctx, e)
		require.NoError(t, err)
		require.NoError(t, note(notes, slices.DeleteFunc(after, func(path string) bool { return slices.Contains(before, path) })))
		require.NoError(t, lock(syscall.LOCK_UN))
		if lock(syscall.LOCK_EX|syscall.LOCK_NB) == nil {
			require.NoError(t, removeNoted(ctx, e, notes))
		}
	})
}

// openNotes keeps to /tmp, since runs with different values of TMPDIR must meet. It never follows a link there.
func openNotes(socket string) (*os.File, error) {
	socket, err := filepath.EvalSymlinks(socket)
	if err != nil {
		return nil, err
	}
	path := fmt.Sprintf("/tmp/capdock-tests-%.6x", sha256.Sum256([]byte(socket)))
	const mode, forAllUsers = os.O_RDWR | os.O_APPEND | syscall.O_NOFOLLOW, 0o666
	notes, err := os.OpenFile(path, mode|os.O_CREATE|os.O_EXCL, forAllUsers)
	switch {
	case errors.Is(err, fs.ErrExist):
		return os.OpenFile(path, mode, 0)
	case err != nil:
		return nil, err
	}
	return notes, notes.Chmod(forAllUsers)
}

func note(notes io.Writer, paths []string) error {
	for _, path := range paths {
		if _, err := fmt.Fprintln(notes, path); err != nil {
			return err
		}
	}
	return nil
}

// removeNoted keeps the note of whatever a container still uses, for the next try.
func removeNoted(ctx context.Context, e *realengine.Engine, notes *os.File) error {
	text, err := os.ReadFile(notes.Name())
	if err != nil {
		return err
	}
	present, err := sharedThings(ctx, e)
	if err != nil {
		return err
	}
	noted := strings.Fields(string(text))
	left := slices.DeleteFunc(present, func(path string) bool {
		return !slices.Contains(noted, path) || e.Call(ctx, "DELETE", path, "", nil) == nil
	})
	return errors.Join(notes.Truncate(0), note(notes, left))
}

// sharedThings returns the API paths of the shim's volumes and of the images of tests and examples.
func sharedThings(ctx context.Context, e *realengine.Engine) (paths []string, err error) {
	var volumes struct{ Volumes []struct{ Name string } }
	var images []struct{ RepoTags []string }
	if err := errors.Join(e.Call(ctx, "GET", "/volumes", "", &volumes), e.Call(ctx, "GET", "/images/json", "", &images)); err != nil {
		return nil, err
	}
	for _, v := range volumes.Volumes {
		if strings.HasPrefix(v.Name, "capdock-shim-") {
			paths = append(paths, "/volumes/"+v.Name)
		}
	}
	for _, image := range images {
		for _, tag := range image.RepoTags {
			if strings.HasPrefix(filepath.Base(tag), "capdock-") {
				paths = append(paths, "/images/"+tag)
			}
		}
	}
	return paths, nil
}
