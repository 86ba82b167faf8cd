package tree_test

import (
	"archive/tar"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/shim/wire"
	"github.com/capdock/capdock/internal/testing/heaptest"
	"github.com/capdock/capdock/internal/testing/treetest"
	"github.com/capdock/capdock/internal/tree"
)

func TestATarsExtendedHeadersAreNotKept(t *testing.T) {
	var headers []*tar.Header
	padding := map[string]string{"comment": strings.Repeat("x", 512<<10)}
	for i := range 16 {
		headers = append(headers, &tar.Header{Name: fmt.Sprint("é", i), PAXRecords: padding},
			&tar.Header{Typeflag: tar.TypeSymlink, Name: fmt.Sprint("l", i), Linkname: "é0", PAXRecords: padding})
	}
	archive := treetest.Tree{}.Tar(t, headers...)
	before := heaptest.Live()
	source := read(t, archive)
	assert.Less(t, heaptest.Live()-before, 2<<20)
	assert.Len(t, source.Nodes, len(headers))
	runtime.KeepAlive(archive)
	runtime.KeepAlive(headers)
}

func TestShortLinksToALongPathCountAgainstTheLimit(t *testing.T) {
	links := treetest.Tree{"long": "-> " + strings.Repeat("x", 4000)}
	add := func(n int) error {
		for i := range n {
			links[fmt.Sprint(i)] = "-> long/f"
		}
		_, err := tree.ReadTar(t.Context(), links.Tar(t))
		return err
	}
	require.NoError(t, add(100))
	assert.ErrorIs(t, add(3000), wire.TooLarge)
}
