//go:build linux

package history_test

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// This repository has no links, binary files or odd names, so a history with them is made up.
func TestARandomHistoryReplaysToItsTrees(t *testing.T) {
	repo := repository{t, t.TempDir()}
	repo.need()
	repo.git("init")
	author, w := author{t, repo.dir, rand.New(rand.NewPCG(1, 2))}, newWorkspace(t)
	styles := [][]string{{"-M"}, {"-C", "--find-copies-harder"}, {"--no-renames"}, {"-M", "-U0"}, {"-C", "--no-prefix"}, {"-B"}}
	var diffs strings.Builder
	for i := range 150 {
		for range 1 + author.IntN(5) {
			author.change()
		}
		diffs.WriteString(w.advance(repo, repo.tree(), fmt.Sprint("commit ", i), styles[i%len(styles)]...))
	}
	for _, line := range []string{"rename from", "copy from", "new mode", "new file mode 120000", "deleted file mode 120000", "literal", "delta"} {
		assert.True(t, strings.Contains(diffs.String(), "\n"+line), "no diff has %q", line)
	}
}

// An author changes a folder at random. Its few names serve for files and folders alike, so they collide.
type author struct {
	t   *testing.T
	dir string
	*rand.Rand
}

func pick[T any](a author, from ...T) T { return from[a.IntN(len(from))] }

func (a author) change() {
	var files []string
	require.NoError(a.t, filepath.WalkDir(a.dir, func(name string, entry fs.DirEntry, err error) error {
		if entry.Name() == ".git" {
			return fs.SkipDir
		}
		if !entry.IsDir() {
			files = append(files, name)
		}
		return err
	}))
	if len(files) < 8 {
		require.NoError(a.t, os.WriteFile(a.vacancy(), []byte(a.content()), pick[fs.FileMode](a, 0o644, 0o755)))
		return
	}
	file := pick(a, files...)
	target, _ := os.Readlink(file)
	data, _ := os.ReadFile(file)
	var err error
	switch choice := a.IntN(9); {
	case choice == 0:
		err = os.Remove(file)
	case choice == 1:
		err = os.Symlink(pick(a, "a", "b/a", "./é x"), a.vacancy())
	case target != "" && choice < 5: // to another target, or another place
		require.NoError(a.t, os.Remove(file))
		if choice > 2 {
			file = a.vacancy()
		}
		err = os.Symlink(pick(a, target, "b"), file)
	case target != "":
	case choice == 2:
		err = os.Chmod(file, pick[fs.FileMode](a, 0o644, 0o755))
	case choice <= 4:
		require.NoError(a.t, os.Remove(file))
		fallthrough
	case choice == 5:
		err = os.WriteFile(a.vacancy(), pick(a, data, a.edited(data)), pick[fs.FileMode](a, 0o644, 0o644, 0o755))
	default:
		err = os.WriteFile(file, a.edited(data), 0)
	}
	require.NoError(a.t, err)
}

// vacancy returns a path, after removing whatever is in its way.
func (a author) vacancy() string {
	name := a.dir
	for range a.IntN(3) {
		name = path.Join(name, a.name())
		if info, err := os.Lstat(name); err == nil && !info.IsDir() {
			require.NoError(a.t, os.Remove(name))
		}
	}
	require.NoError(a.t, os.MkdirAll(name, 0o755))
	name = path.Join(name, a.name())
	require.NoError(a.t, os.RemoveAll(name))
	return name
}

func (a author) name() string { return pick(a, "a", "b", "a.b", "é x", "two words", `q"t`, "-- ") }

func (a author) line() string {
	return pick(a, "", "", "-- a/x", "++ b/x", "- ", "@@ -1 +1 @@", "\uFEFF", fmt.Sprint(a.Uint64()), fmt.Sprint(a.Uint64())) +
		pick(a, "\n", "\n", "\n", "\n", "\r\n", "")
}

func (a author) content() (text string) {
	for range pick(a, 0, 3, 20, 200) {
		text += a.line()
	}
	return pick(a, "", "", "\x00") + text
}

func (a author) edited(data []byte) []byte {
	lines := slices.Collect(strings.Lines(string(data)))
	for range 2 {
		at := a.IntN(len(lines) + 1)
		lines = slices.Replace(lines, at, min(at+a.IntN(3), len(lines)), a.line())
	}
	return []byte(strings.Join(lines, ""))
}
