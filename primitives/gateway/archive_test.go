package gateway_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/testing/treetest"
	"github.com/capdock/capdock/primitives/gateway"
	"github.com/capdock/capdock/primitives/primitivestest"
)

func rootSite(t *testing.T, verbs ...capability.Verb) *site {
	t.Helper()
	files := map[string]string{"/work/a.txt": "one", "/workshop/b": "", "/etc/passwd": "root", "/sites/crm/conf": "crm", "/sites/shop/conf": "shop"}
	return newSite(t, primitivestest.Config{Nodes: primitivestest.Nodes{node: {{Name: "web-1", Files: files}, {Name: "db", Files: files}}}, CatalogYAML: `
roots:
  work: {path: /work}
  site: {path: "/sites/{site}", params: {site: {type: choice, choices: [crm]}}}
`}, allowing(verbs...), gateway.Options{})
}

func (s *site) copyIn(container, to string, tree treetest.Tree) error {
	_, err := s.docker.CopyToContainer(s.t.Context(), container, client.CopyToContainerOptions{DestinationPath: to, Content: tree.Tar(s.t)})
	return err
}

func (s *site) copyOut(from string) treetest.Tree {
	s.t.Helper()
	got, err := s.docker.CopyFromContainer(s.t.Context(), "web-1", client.CopyFromContainerOptions{SourcePath: from})
	require.NoError(s.t, err)
	defer got.Content.Close()
	return treetest.OfTar(s.t, got.Content)
}

func TestCopiesGoInAndOutUnderRoots(t *testing.T) {
	t.Parallel()
	s, big := rootSite(t, capability.FileRead, capability.FileWrite), strings.Repeat("0123456789", 900_000)
	require.NoError(t, s.copyIn("web-1", "/work", treetest.Tree{"src/b": "two", "src/link": "-> b", "big": big, "empty": ""}))
	assert.Equal(t, treetest.Tree{"src/b": "two", "src/link": "-> b"}, s.copyOut("/work/src"))
	assert.Equal(t, treetest.Tree{"./b": "two", "./link": "-> b"}, s.copyOut("work/src/."))
	assert.Equal(t, treetest.Tree{"link": "-> b"}, s.copyOut("/work/src/link"))
	assert.Equal(t, treetest.Tree{"empty": ""}, s.copyOut("/work/empty"))
	assert.Equal(t, treetest.Tree{"crm/conf": "crm"}, s.copyOut("/sites/crm"))
	assert.True(t, s.copyOut("/work/big")["big"] == big)

	found, err := s.docker.ContainerStatPath(t.Context(), "web-1", client.ContainerStatPathOptions{Path: "/work/src/link"})
	require.NoError(t, err)
	assert.Equal(t, "/work/src/b", found.Stat.LinkTarget)
	_, err = s.docker.ContainerStatPath(t.Context(), "web-1", client.ContainerStatPathOptions{Path: "/work/absent"})
	assert.True(t, cerrdefs.IsNotFound(err), err)
}

func TestCopiesOutsideARootOrAGrantAreDenied(t *testing.T) {
	t.Parallel()
	s, file := rootSite(t, capability.FileRead, capability.FileWrite), treetest.Tree{"x": "x"}
	for _, at := range []string{"web-1:/", "web-1:/etc", "web-1:/work/../etc", "web-1:/workshop", "web-1:/sites/shop", "db:/work"} {
		container, path, _ := strings.Cut(at, ":")
		status, _ := s.send("GET", "/containers/"+container+"/archive?path="+path, "")
		assert.Equal(t, http.StatusForbidden, status, at)
		assert.True(t, cerrdefs.IsPermissionDenied(s.copyIn(container, path, file)), at)
	}
	assert.Empty(t, s.Changes())

	reader := rootSite(t, capability.FileRead)
	assert.True(t, cerrdefs.IsPermissionDenied(reader.copyIn("web-1", "/work", file)))
	assert.Equal(t, treetest.Tree{"work/a.txt": "one"}, reader.copyOut("/work"))
}

func TestACopyThatCannotBeMadeAsAskedIsRefused(t *testing.T) {
	t.Parallel()
	s := rootSite(t, capability.FileRead, capability.FileWrite)
	for query, says := range map[string]string{"": "path is missing", "path=/work/a.txt/": "names a file", "path=/work/a.txt/.": "names a file"} {
		status, text := s.send("GET", "/containers/web-1/archive?"+query, "")
		assert.Equal(t, http.StatusBadRequest, status, query)
		assert.Contains(t, text, says, query)
	}
	file := treetest.Tree{"x": "x"}
	_, err := s.docker.CopyToContainer(t.Context(), "web-1", client.CopyToContainerOptions{DestinationPath: "/work", Content: file.Tar(t), CopyUIDGID: true})
	assert.ErrorContains(t, err, "leave out -a")
	assert.Equal(t, treetest.Tree{"work/a.txt": "one"}, s.copyOut("/work/"))
	assert.NoError(t, s.copyIn("web-1", "/work", file))
}

func TestACopyThatLacksSomethingFails(t *testing.T) {
	t.Parallel()
	s := rootSite(t, capability.FileRead, capability.FileWrite)
	require.ErrorContains(t, s.copyIn("web-1", "/work", treetest.Tree{"out": "-> /etc/passwd"}), `"out" cannot be copied`)

	require.NoError(t, s.engine.Files("web-1").Symlink("/etc/passwd", "/work/out"))
	_, err := s.docker.CopyFromContainer(t.Context(), "web-1", client.CopyFromContainerOptions{SourcePath: "/work"})
	require.ErrorContains(t, err, `"out" cannot be copied`)

	require.NoError(t, s.copyIn("web-1", "/work", treetest.Tree{"big": strings.Repeat("x", 2<<20)}))
	got, err := s.docker.CopyFromContainer(t.Context(), "web-1", client.CopyFromContainerOptions{SourcePath: "/work"})
	require.NoError(t, err)
	defer got.Content.Close()
	_, err = io.Copy(io.Discard, got.Content)
	assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
}
