package primitives_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

const diskCatalog = `
roots:
  work: {path: /work}
  public: {path: /work, mode: 0644}
  as-app: {path: /work, user: "1000"}
  etc: {path: /etc}
  missing: {path: /work/not/yet, mode: 0600}
  forbidden: {path: /etc/not/yet, user: "1000"}
`

// A disk is a real container of root's, whose /work a test prepares and looks at through the engine.
type disk struct{ *shimRig }

func newDisk(t *testing.T) disk {
	t.Parallel()
	docker := realtest.Local(t)
	kit := primitivestest.New(t, primitivestest.Config{CatalogYAML: diskCatalog, Fleet: func(c *primitives.Config) {
		c.Nodes, c.Shim = map[string]primitives.Node{shimNode: {Host: docker.Host()}}, realtest.Shim(t)
	}})
	rig := shimRig{Client: kit.Client(kit.Token(shimGrant()), shimNode), t: t, kit: kit, docker: docker}
	return disk{rig.existing(`{"User": "0"}`)}
}

func (d disk) seed(file tar.Header, content string) {
	d.t.Helper()
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	file.Size, file.Format = int64(len(content)), tar.FormatGNU
	require.NoError(d.t, w.WriteHeader(&file))
	_, err := io.WriteString(w, content)
	require.NoError(d.t, errors.Join(err, w.Close()))
	d.docker.Must(d.t, "PUT", "/containers/"+d.id+"/archive?path=/work", archive.String(), nil)
}

// files describes all that is in /work: its name, mode, owner, and its content or what it links to.
func (d disk) files() (all []string) {
	d.t.Helper()
	stream, err := d.docker.Open(d.t.Context(), "GET", "/containers/"+d.id+"/archive?path=/work", nil)
	require.NoError(d.t, err)
	defer stream.Close()
	for r := tar.NewReader(stream); ; {
		file, err := r.Next()
		if errors.Is(err, io.EOF) {
			return all[1:]
		}
		require.NoError(d.t, err)
		content, err := io.ReadAll(r)
		require.NoError(d.t, err)
		line := fmt.Sprintf("%s %o %d:%d %s%s", strings.TrimPrefix(file.Name, "work/"), file.Mode&0o7777, file.Uid, file.Gid, content, file.Linkname)
		all = append(all, strings.TrimSpace(line))
	}
}

func (d disk) change(root string, changes ...primitives.Change) error {
	return shimErr(d.ChangeFiles(d.t.Context(), d.name, root, changes))
}

func TestAWriteKeepsTheModeUnlessTheRootDeclaresOne(t *testing.T) {
	d := newDisk(t)
	for _, c := range []struct {
		root          string
		before, after int64
	}{
		{"work", 0o600, 0o600}, {"work", 0o755, 0o755}, {"work", 0o444, 0o444}, {"work", 0o6755, 0o755}, {"work", 0o1640, 0o1640},
		{"public", 0o600, 0o644},
	} {
		d.seed(tar.Header{Name: "f", Mode: c.before}, "old")
		require.NoError(t, d.change(c.root, primitives.Write("f", []byte("new"))))
		assert.Equal(t, []string{fmt.Sprintf("f %o 0:0 new", c.after)}, d.files())
	}
}

func TestAChangeKeepsTheOwnerOrFails(t *testing.T) {
	d := newDisk(t)
	for _, changes := range [][]primitives.Change{
		{primitives.Edit("f", "old", "new")},
		{primitives.Write("f", []byte("new\n"))},
		{primitives.Patch("--- a/f\n+++ b/f\n@@ -1 +1 @@\n-old\n+new\n"), primitives.Write("other", nil)},
	} {
		d.seed(tar.Header{Name: "f", Mode: 0o666, Uid: 1001, Gid: 1002}, "old\n")
		assert.ErrorContains(t, d.change("as-app", changes...), "1001:1002")
		assert.Equal(t, []string{"f 666 1001:1002 old"}, d.files())
		d.seed(tar.Header{Name: "f", Mode: 0o640, Uid: 1000, Gid: 1000}, "old\n")
		require.NoError(t, d.change("work", changes...))
		assert.Equal(t, "f 640 1000:1000 new", d.files()[0])
	}
	same, err := d.WriteFile(t.Context(), d.name, "work", "f", []byte("new\n"))
	require.NoError(t, err)
	assert.Equal(t, primitives.Unchanged, same.Outcome)
}

func TestAFileWithHardLinksOrAMountIsRefusedWithTheReason(t *testing.T) {
	d := newDisk(t)
	d.seed(tar.Header{Name: "f", Mode: 0o644}, "old")
	d.seed(tar.Header{Name: "twin", Mode: 0o644, Typeflag: tar.TypeLink, Linkname: "f"}, "")
	hosts := d.probe("read", "/etc/hosts")
	for _, others := range [][]primitives.Change{nil, {primitives.Write("other", nil)}} {
		assert.ErrorContains(t, d.change("work", append(others, primitives.Edit("f", "old", "new"))...), "2 hard links")
		assert.ErrorContains(t, d.change("work", append(others, primitives.Write("f", nil))...), "2 hard links")
		assert.ErrorContains(t, d.change("etc", append(others, primitives.Write("hosts", nil))...), "is a mount")
		assert.ErrorContains(t, d.change("etc", append(others, primitives.Delete("hosts"))...), "is a mount")
	}
	assert.Equal(t, []string{"f 644 0:0 old", "twin 644 0:0 work/f"}, d.files())
	assert.Equal(t, hosts, d.probe("read", "/etc/hosts"))
	assert.ErrorIs(t, shimErr(d.StatFile(t.Context(), d.name, "etc", "other")), primitives.ErrNoFile)

	require.NoError(t, d.change("work", primitives.Delete("f"), primitives.Write("f", []byte("new"))), "this asks for the split")
	assert.Equal(t, []string{"f 644 0:0 new", "twin 644 0:0 old"}, d.files())
}

func TestAPatchMakesAnExecutableFile(t *testing.T) {
	d := newDisk(t)
	script := primitives.Patch("diff --git a/run b/run\nnew file mode 100755\n--- /dev/null\n+++ b/run\n@@ -0,0 +1 @@\n+true\n" +
		"diff --git a/plain b/plain\nnew file mode 100644\n")
	require.NoError(t, d.change("work", script))
	assert.Equal(t, []string{"plain 644 0:0", "run 755 0:0 true"}, d.files())
	require.NoError(t, d.change("missing", script))
	assert.Subset(t, d.files(), []string{"not/yet/plain 600 0:0", "not/yet/run 700 0:0 true"})
}

func TestAWriteMakesItsRootsFolder(t *testing.T) {
	d := newDisk(t)
	assert.ErrorIs(t, d.change("missing", primitives.Write("f", nil), primitives.Edit("g", "a", "b")), primitives.ErrNoFile)
	assert.Error(t, d.change("missing", primitives.Write("d/f", nil), primitives.Write("d", nil)))
	assert.NoError(t, d.change("missing", primitives.Delete("f")))
	assert.Empty(t, d.files(), "only a write that succeeds makes it")

	require.NoError(t, d.change("missing", primitives.Write("f", []byte("new"))))
	assert.Equal(t, []string{"not/ 755 0:0", "not/yet/ 700 0:0", "not/yet/f 600 0:0 new"}, d.files())
	assert.ErrorContains(t, d.change("forbidden", primitives.Write("f", nil)), "cannot be made")

	d.seed(tar.Header{Name: "not", Typeflag: tar.TypeSymlink, Linkname: "."}, "")
	assert.ErrorIs(t, d.change("missing", primitives.Write("f", nil)), primitives.ErrIsLink)
	assert.Len(t, d.files(), 1)
}

func TestASearchReportsWhatItLeavesOut(t *testing.T) {
	d := newDisk(t)
	for name, content := range map[string]string{
		"text": "hit", "caf\xe9": "hit\nhit", "hit.bin": "hit\x00", "miss.bin": "miss\x00", "wide": "\xff\xfeh\x00i\x00t\x00",
	} {
		d.seed(tar.Header{Name: name, Mode: 0o644}, content)
	}
	listed, err := d.ListFiles(t.Context(), d.name, "work", ".")
	require.NoError(t, err)
	assert.Equal(t, []string{"hit.bin", "miss.bin", "text", "wide"}, shimPaths(listed))
	assert.Equal(t, []string{`caf\xe9`}, listed.Skipped)

	for name, skipped := range map[string][]string{
		".": {`caf\xe9`, "hit.bin", "wide"}, "hit.bin": {"hit.bin"}, "miss.bin": {"miss.bin"}, "text": nil,
	} {
		found, err := d.Grep(t.Context(), d.name, "work", name, primitives.Search{Pattern: "hit"})
		require.NoError(t, err)
		assert.Equal(t, skipped, found.Skipped, name)
		assert.Equal(t, name == "." || name == "text", len(found.Items) == 1, name)
	}
}
