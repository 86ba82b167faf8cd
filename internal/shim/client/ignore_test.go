package shim_test

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	fakeshim "github.com/capdock/capdock/internal/fake/shim"
	shim "github.com/capdock/capdock/internal/shim/client"
	"github.com/capdock/capdock/internal/shim/wire"
	"github.com/capdock/capdock/internal/testing/seeded"
)

// unignored returns the files that a search below dir finds.
func unignored(t require.TestingT, w *world, dir string) (names []string, omitted shim.Omissions) {
	found, err := w.Find(w.ctx, w.root, dir, "**", shim.Filter{Ignore: true})
	require.NoError(t, err)
	require.Empty(t, found.Skipped)
	return paths(slices.DeleteFunc(found.Items, func(e wire.Entry) bool { return e.Kind == wire.Directory })), found.Omissions
}

// ignoreFiles draws the text of a .gitignore, as editors on any system save it.
func ignoreFiles() *rapid.Generator[string] {
	name := rapid.SampledFrom([]string{
		"a", "b", "d", "e", "a.log", "*", "*", "**", "*.log", "?", "a*", "[a-d]", "[!a]", "[[:alpha:]]", "[", "x y", `x\ y`, `\#c`, "#c", `\!n`, "é", "A", "{a,b}",
	})
	line := rapid.Custom(func(t *rapid.T) string {
		around := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "affix") }
		return around("", "", "", "!", "!", "/", "!/", " ") + strings.Join(rapid.SliceOfN(name, 0, 3).Draw(t, "names"), "/") + around("", "", "", "/", " ", "/ ", "\t", `\ `, `\`)
	})
	return rapid.Custom(func(t *rapid.T) string {
		ending := rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "ending")
		return rapid.SampledFrom([]string{"", "\ufeff"}).Draw(t, "mark") + strings.Join(rapid.SliceOfN(line, 1, 8).Draw(t, "lines"), ending) +
			rapid.SampledFrom([]string{"", ending}).Draw(t, "end")
	})
}

func TestASearchLeavesOutWhatGitDoes(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil && os.Getenv("CI") == "" {
		t.Skip("it needs git")
	}
	top, w := t.TempDir(), memoryWorld(t)
	git := func(t require.TestingT, args ...string) []string {
		cmd := exec.CommandContext(w.ctx, "git", append([]string{"-C", top, "-c", "core.ignoreCase=false"}, args...)...)
		cmd.Env = []string{"GIT_CONFIG_NOSYSTEM=1"} // and with no HOME, no settings of the user's
		out, err := cmd.Output()
		require.NoError(t, err)
		return strings.FieldsFunc(string(out), func(r rune) bool { return r == 0 })
	}
	write := func(t require.TestingT, name, data string) {
		w.write(name, data, 0o644)
		require.NoError(t, os.MkdirAll(filepath.Join(top, path.Dir(name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(top, name), []byte(data), 0o644))
	}
	git(t, "init", "--template=")
	w.write(".git/HEAD", "", 0o644)
	folders, files := []string{".", "d", "e", "d/d", "d/e", "e/d", "d/e/d"}, 0
	for _, folder := range folders {
		for _, name := range []string{"a", "b", "a.log", "x y", "a ", "#c", "!n", "é", "[", "{a,b}"} {
			write(t, path.Join(folder, name), "")
			files++
		}
	}
	partial, nested := 0, 0
	seeded.Check(t, func(t *rapid.T) {
		for _, folder := range folders {
			write(t, path.Join(folder, ".gitignore"), rapid.OneOf(ignoreFiles(), rapid.Just("")).Draw(t, folder))
		}
		want := git(t, "ls-files", "-z", "--others", "--exclude-standard")
		if len(want) > 0 && len(want) < files {
			partial++
		}
		for _, folder := range folders {
			below := slices.DeleteFunc(slices.Clone(want), func(name string) bool { return folder != "." && !strings.HasPrefix(name, folder+"/") })
			if folder != "." && len(below) == 0 {
				continue // git may ignore the folder itself, and a search that names one goes into it
			}
			got, _ := unignored(t, w, folder)
			require.ElementsMatch(t, below, got, "below %s", folder)
			nested++
		}
	})
	assert.Greater(t, partial, 20)
	assert.Greater(t, nested, 300)
}

func TestASearchSaysWhatItIgnoredAndEntersAFolderThatIsNamed(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		w.seed(map[string]string{
			".gitignore": "*.log\nbuild/\n", ".git/a.log": "", "a.log": "", "build/a.log": "", "build/b": "", "build/.gitignore": "b\n",
			"src/.gitignore": "!build/\n!keep.log\n", "src/build/a": "", "src/keep.log": "", "src/b.log": "", "src/.git": "gitdir: elsewhere",
			"linked/a": "", "../rules": "a\n",
		})
		w.symlink("../../rules", "linked/.gitignore")
		w.fifo("pipe/.gitignore")
		for dir, want := range map[string]struct {
			names   string
			ignored int
		}{
			".":     {".gitignore linked/.gitignore linked/a pipe/.gitignore src/.gitignore src/build/a src/keep.log", 5},
			"src":   {"src/.gitignore src/build/a src/keep.log", 2},
			"build": {"build/.gitignore build/a.log", 1},
			".git":  {".git/a.log", 0},
		} {
			names, omitted := unignored(t, w, dir)
			assert.Equal(t, want.names, strings.Join(names, " "))
			assert.Equal(t, shim.Omissions{Ignored: want.ignored}, omitted, dir)
		}
	})
}

func TestTheRulesOfOneFolderStayInIt(t *testing.T) {
	w := memoryWorld(t)
	w.write(".gitignore", "top\n.gitignore\n", 0o644)
	var want []string
	for i := range 200 { // enough for the matcher to be built again several times
		folder := fmt.Sprintf("%03d/", i)
		w.seed(map[string]string{folder + ".gitignore": strings.Repeat(fmt.Sprint(i%2, "\n"), 20), folder + "0": "", folder + "1": "", folder + "top": ""})
		want = append(want, fmt.Sprint(folder, 1-i%2))
	}
	names, _ := unignored(t, w, ".")
	assert.Equal(t, want, names)
}

func TestAHostileIgnoreFileIsNotHeeded(t *testing.T) {
	deep := strings.Repeat(strings.Repeat("a", 15)+"/", 240) + "a"
	for name, c := range map[string]struct {
		rules    string
		unheeded []string
	}{
		"large":      {"a\n#" + strings.Repeat("x", 1<<20), []string{"d/.gitignore"}},
		"many lines": {strings.Repeat("a\n", 100_000), []string{"d/.gitignore"}},
		"classes":    {"a\n*[" + strings.Repeat("[:", 1000) + "x]", []string{"d/.gitignore"}},
		"wildcards":  {strings.Repeat("**/*aaaaaaab/*\n", 15_000) + "a\n", nil},
	} {
		w := memoryWorld(t)
		w.seed(map[string]string{".gitignore": ".gitignore\n", "d/.gitignore": c.rules, "d/" + deep: ""})
		names, omitted := unignored(t, w, "d/"+path.Dir(deep))
		assert.Equal(t, []string{"d/" + deep}, names, name)
		assert.Equal(t, c.unheeded, omitted.Unheeded, name)
	}
}

func TestAnIgnoreFileThatIsRefusedHasNoEffect(t *testing.T) {
	fsys := fakeshim.NewFS()
	for name, data := range map[string]string{
		".gitignore": "*.log\n", "a.log": "hit", "hidden.log": "hit", "d/.gitignore": "a\n", "d/a": "hit", "d/b.log": "hit",
		"hidden/.gitignore": strings.Repeat("\n", 100_000),
	} {
		require.NoError(t, fsys.WriteFile("/work/"+name, []byte(data), 0o644))
	}
	filter := shim.Filter{Ignore: true, Keep: func(p string) bool { return p != "d/.gitignore" && !strings.HasPrefix(p, "hidden") }}
	got, err := open(t, serve(t, fsys, nil)).Grep(t.Context(), anyRoot, ".", shim.Search{Pattern: "hit"}, filter)
	require.NoError(t, err)
	assert.Equal(t, shim.Results[wire.Match]{Items: []wire.Match{{Path: "d/a", Line: 1, Text: "hit"}}, Omissions: shim.Omissions{Ignored: 2}}, got)
}

func FuzzIgnoreFile(f *testing.F) {
	f.Add("\ufeff*.log\r\n!/d/**/[[:alpha:]]\\ \n")
	f.Add("/\n!\n[\n\\\n**/\n//\n[a-\n[[:")
	f.Fuzz(func(t *testing.T, rules string) {
		w := memoryWorld(t)
		w.seed(map[string]string{".gitignore": rules, "a.log": "", "d/e/a": "", "d/[": ""})
		names, omitted := unignored(t, w, ".")
		require.Subset(t, []string{".gitignore", "a.log", "d/e/a", "d/["}, names)
		require.Equal(t, len(names) < 4, omitted.Ignored > 0)
	})
}
