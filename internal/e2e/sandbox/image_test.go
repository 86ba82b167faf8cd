//go:build linux

package sandbox_test

import (
	"archive/tar"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/realengine"
	"github.com/capdock/capdock/internal/testing/realengine/realtest"
)

const sandboxUser = 1000

// An image is made of this machine's own files, since no test pulls one.
type image struct {
	*testing.T
	*tar.Writer
	written map[string]bool
	path    []string
	env     []string
}

// buildImage returns the tag of an image with git, busybox and whatever fill adds.
func buildImage(t *testing.T, docker *realtest.Engine, fill func(*image)) string {
	t.Helper()
	layer, err := os.CreateTemp(t.TempDir(), "layer")
	require.NoError(t, err)
	defer layer.Close()
	m := &image{T: t, Writer: tar.NewWriter(layer), written: map[string]bool{"/": true}, path: []string{"/bin"}}
	m.program("git", "git")
	m.program("busybox", "busybox")
	for _, applet := range []string{"/bin/sh", "/bin/sleep", "/bin/false", "/usr/bin/env"} {
		m.link(applet, "/bin/busybox")
	}
	fill(m)
	require.NoError(t, m.Close())
	_, err = layer.Seek(0, io.SeekStart)
	require.NoError(t, err)

	tag := realengine.UniqueName("sandbox-image") + ":1"
	query := url.Values{"fromSrc": {"-"}, "repo": {tag}}
	for _, variable := range append(m.env, "PATH="+strings.Join(m.path, ":")) {
		query.Add("changes", "ENV "+variable)
	}
	reply, err := docker.Open(t.Context(), http.MethodPost, "/images/create?"+query.Encode(), layer)
	require.NoError(t, err)
	defer reply.Close()
	said, err := io.ReadAll(reply)
	require.NoError(t, err)
	require.NotContains(t, string(said), `"error"`)
	t.Cleanup(func() { docker.Must(t, http.MethodDelete, "/images/"+tag, "", nil) })
	return tag
}

// header writes an entry after its folders, and reports whether it is new.
func (m *image) header(h tar.Header) bool {
	if m.written[h.Name] {
		return false
	}
	m.header(tar.Header{Name: path.Dir(h.Name), Typeflag: tar.TypeDir, Mode: 0o755})
	if m.written[h.Name] = true; strings.HasPrefix(h.Name, "/home/") {
		h.Uid, h.Gid = sandboxUser, sandboxUser
	}
	h.Name = h.Name[1:]
	require.NoError(m, m.WriteHeader(&h))
	return true
}

func (m *image) link(name, target string) {
	m.header(tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: target})
}

func (m *image) file(from, to string) {
	file, err := os.Open(from)
	require.NoError(m, err)
	defer file.Close()
	info, err := file.Stat()
	require.NoError(m, err)
	if m.header(tar.Header{Name: to, Mode: int64(info.Mode().Perm() | 0o644), Size: info.Size(), ModTime: info.ModTime()}) {
		_, err = io.Copy(m, file)
		require.NoError(m, err)
	}
}

// tree adds a folder or file, less all that has one of the names to skip.
func (m *image) tree(from, to string, skip ...string) {
	require.NoError(m, filepath.WalkDir(from, func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		target := to + strings.TrimPrefix(name, from)
		skipped := slices.ContainsFunc(skip, func(pattern string) bool { matches, _ := path.Match(pattern, entry.Name()); return matches })
		switch {
		case skipped && entry.IsDir():
			return filepath.SkipDir
		case skipped:
		case entry.Type().IsRegular():
			m.file(name, target)
		case entry.Type() == fs.ModeSymlink:
			points, err := os.Readlink(name)
			m.link(target, points)
			return err
		}
		return nil
	}))
}

// program adds a program as /bin/name, with its libraries.
func (m *image) program(name, from string) {
	found, err := exec.LookPath(from)
	if err != nil {
		realtest.Unavailable(m, err)
	}
	m.file(found, "/bin/"+name)
	m.libraries(found)
}

func (m *image) libraries(binaries ...string) {
	needed, _ := exec.CommandContext(m.Context(), "ldd", binaries...).Output() // it fails for a static program
	for _, match := range regexp.MustCompile(`(/\S+) \(0x`).FindAllStringSubmatch(string(needed), -1) {
		m.file(match[1], match[1])
	}
}

func addGo(m *image) {
	root := strings.TrimSpace(run(m.T, exec.CommandContext(m.Context(), "go", "env", "GOROOT")))
	for _, part := range []string{"VERSION", "go.env", "bin/go", "pkg/include", "pkg/tool", "src"} {
		m.tree(filepath.Join(root, part), path.Join(root, part), "cmd", "testdata", "*_test.go", "cgo", "cover", "fix", "preprofile")
	}
	m.tree(filepath.Join(root, "src/runtime/cgo"), path.Join(root, "src/runtime/cgo"))
	m.tree(warmGoCache(m.T), "/home/sandbox/.cache/go-build")
	m.path = append(m.path, path.Join(root, "bin"))
	m.env = append(m.env, "GONOSUMDB="+mockDomain)
}

// warmGoCache returns a build cache that has package testing compiled, which takes a minute. It is kept
// between runs, as Go's own is.
func warmGoCache(t *testing.T) string {
	caches, err := os.UserCacheDir()
	require.NoError(t, err)
	cache, module := filepath.Join(caches, "capdock-tests", "go-build"), t.TempDir()
	writeFiles(t, module, map[string]string{"go.mod": "module warm\n\ngo 1.26\n", "a_test.go": "package warm\n\nimport \"testing\"\n\nfunc TestA(*testing.T) {}\n"})
	cmd := exec.CommandContext(t.Context(), "go", "test", ".")
	cmd.Dir, cmd.Env = module, append(os.Environ(), "GOCACHE="+cache, "CGO_ENABLED=0", "GOFLAGS=", "GOENV=off")
	run(t, cmd)
	return cache
}

// addPython adds Debian's Python, pip and pytest.
func addPython(m *image) {
	const packages = "/usr/lib/python3/dist-packages/"
	binary, err := filepath.EvalSymlinks("/usr/bin/python3")
	if _, missing := os.Stat(packages + "pytest"); err != nil || missing != nil {
		realtest.Unavailable(m, fmt.Errorf("install python3-pytest and python3-pip: %w", missing))
	}
	m.file(binary, "/usr/bin/python3")
	m.path = append(m.path, "/usr/bin")
	library := "/usr/lib/" + filepath.Base(binary)
	m.tree(library, library, "config-*", "test", "sitecustomize*")
	extensions, err := filepath.Glob(library + "/lib-dynload/*.so")
	require.NoError(m, err)
	m.libraries(append(extensions, binary)...)
	for _, name := range []string{"pip", "pytest", "_pytest", "pluggy", "iniconfig", "attr", "packaging", "pygments", "py", "py.py"} {
		if _, err := os.Stat(packages + name); err == nil { // which pytest needs differs by version
			m.tree(packages+name, packages+name)
		}
	}
}

func addNode(m *image) {
	m.program("node", "node")
	npm, err := exec.LookPath("npm")
	if err != nil {
		realtest.Unavailable(m, err)
	}
	npm, err = filepath.EvalSymlinks(npm)
	require.NoError(m, err)
	modules := filepath.Dir(filepath.Dir(npm))
	if strings.HasPrefix(modules, "/usr/share/nodejs/") {
		modules = "/usr/share/nodejs" // Debian keeps npm's dependencies beside it
		m.link("/usr/bin/node", "/bin/node")
	}
	m.tree(modules, modules, "docs", "man")
	m.link("/bin/npm", npm)
}
