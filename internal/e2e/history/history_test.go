package history_test

import (
	"bytes"
	"crypto/sha1"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/app/calls"
	fakeshim "github.com/capdock/capdock/internal/fake/shim"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/shim/wire"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

var commits = flag.Int("history.commits", 50, "how many of the latest commits to replay; -1 means all")

// emptyTree is git's name for a tree with nothing in it, which every repository knows.
const emptyTree = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"

// The oldest commit is replayed onto nothing, so a shallow or squashed history is as good as a whole one.
func TestThisRepositorysCommitsReplayToTheirTrees(t *testing.T) {
	repo := repository{t, "../../.."}
	repo.need()
	if _, err := os.Stat(repo.dir + "/.git"); err != nil { // as in a module's archive
		repo.dir = t.TempDir()
		require.NoError(t, os.CopyFS(repo.dir, os.DirFS("../../..")))
		repo.git("init")
		repo.tree()
		repo.git("commit", "--message", "All")
	}
	log := repo.git("log", "--first-parent", "--reverse", "--format=%T %h", fmt.Sprint("--max-count=", *commits))
	w := newWorkspace(t)
	for line := range strings.Lines(log) {
		tree, commit, _ := strings.Cut(line, " ")
		w.advance(repo, tree, commit, "-M", "-C")
	}
	t.Logf("replayed %d commits", strings.Count(log, "\n"))
}

type repository struct {
	t   *testing.T
	dir string
}

func (r repository) need() {
	if _, err := exec.LookPath("git"); testing.Short() || err != nil && os.Getenv("CI") != "true" {
		r.t.Skip("it runs git, many times")
	}
}

// git runs with nobody's settings, in a repository that may belong to another user.
func (r repository) git(args ...string) string {
	r.t.Helper()
	settings := r.t.TempDir() + "/config"
	require.NoError(r.t, os.WriteFile(settings, []byte("[safe]\ndirectory = *\n[user]\nname = test\nemail = test@example.com\n"), 0o600))
	var stderr bytes.Buffer
	cmd := exec.CommandContext(r.t.Context(), "git", args...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + settings}
	cmd.Dir, cmd.Stderr = r.dir, &stderr
	out, err := cmd.Output()
	require.NoError(r.t, err, "git %s: %s", args, &stderr)
	return string(out)
}

// tree stages all that is in the folder, and returns its name.
func (r repository) tree() string {
	r.git("add", "--all", "--force")
	return strings.TrimSpace(r.git("write-tree"))
}

// A workspace is a root in a container in memory, which is changed only by `file patch`.
type workspace struct {
	t      *testing.T
	client *primitives.Client
	files  *fakeshim.FS
	at     string // the tree that it holds
}

func newWorkspace(t *testing.T) *workspace {
	kit := primitivestest.New(t, primitivestest.Config{
		CatalogYAML: "roots: {work: {path: /work}}",
		Nodes:       primitivestest.Nodes{"node": {{Name: "box"}}},
	})
	token := kit.Token(capability.Grant{
		Nodes: []string{"node"}, Containers: []string{"box"}, Roots: []string{"work"},
		Verbs: []capability.Verb{capability.FileRead, capability.FileWrite, capability.FileDelete},
	})
	files, err := inner.Of(kit.Node("node")).Files("box")
	require.NoError(t, err)
	return &workspace{t, kit.Client(token, "node"), files, emptyTree}
}

var header = regexp.MustCompile(`(?m)^(diff|new|old|deleted|rename|copy|index|dissimilarity) .*`)

// advance applies git's diff from the present tree to another, and returns that diff.
func (w *workspace) advance(repo repository, tree, what string, options ...string) string {
	w.t.Helper()
	diff := repo.git(slices.Concat([]string{"diff-tree", "-r", "--binary"}, options, []string{w.at, tree})...)
	headers := strings.Join(header.FindAllString(diff, 100), "\n")
	if diff != "" {
		patch, _ := calls.Named("file-patch")
		reply := patch.Run(w.t.Context(), w.client, calls.Input{"container": "box", "root": "work", "diff": diff}, calls.Extras{})
		require.Equal(w.t, calls.Done, reply.Status, "%s: %v\n%s", what, reply.Error, headers)
	}
	w.at = tree
	require.Equal(w.t, tree, fmt.Sprintf("%x", treeHash(w.files.Snapshot())), "%s\n%s", what, headers)
	return diff
}

// treeHash hashes /work as git would, except that an empty folder counts.
func treeHash(all map[string]fakeshim.Node) []byte {
	object := func(kind, content string) []byte {
		hash := sha1.New()
		fmt.Fprintf(hash, "%s %d\x00%s", kind, len(content), content)
		return hash.Sum(nil)
	}
	children := map[string][]string{}
	for name := range all {
		children[path.Dir(name)] = append(children[path.Dir(name)], name)
	}
	var tree func(folder string) []byte
	tree = func(folder string) []byte {
		entries := map[string]string{} // by the name that git sorts on
		for _, name := range children[folder] {
			node, key, mode := all[name], name, "100644"
			hash := object("blob", node.Data)
			switch {
			case node.Kind == wire.Directory:
				key, mode, hash = name+"/", "40000", tree(name)
			case node.Kind == wire.Link:
				mode = "120000"
			case node.Mode&0o100 != 0:
				mode = "100755"
			}
			entries[key] = fmt.Sprintf("%s %s\x00%s", mode, path.Base(name), hash)
		}
		var content strings.Builder
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			content.WriteString(entries[key])
		}
		return object("tree", content.String())
	}
	return tree("/work")
}
