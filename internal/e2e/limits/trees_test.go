//go:build linux && !race

package limits_test

import (
	"archive/tar"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/treetest"
	"github.com/capdock/capdock/primitives"
)

// putAndGot puts a tree, which must then come back whole.
func putAndGot(build func(n int) treetest.Tree) attempt {
	return func(t *testing.T, n int) error {
		b, tree := plainBox(t), build(n)
		_, err := b.PutTree(t.Context(), "box", "work", ".", tree.Tar(t))
		if err == nil {
			require.Equal(t, len(tree), must(b.GetTree(t.Context(), "box", "work", ".", io.Discard)).Files)
		}
		return b.changed(err)
	}
}

func emptyFiles(names ...string) treetest.Tree {
	tree := treetest.Tree{}
	for _, name := range names {
		tree[name] = ""
	}
	return tree
}

func TestTrees(t *testing.T) {
	check(t, []limit{
		{name: "nodes", at: 200_000, refusal: "200000 files", mib: 1024, cpu: 15 * time.Second, try: putAndGot(func(n int) treetest.Tree {
			return emptyFiles(each(n, "%d")...)
		})},
		{name: "paths", at: 10 * MiB, refusal: "10 MiB of paths", mib: 512, try: putAndGot(func(n int) treetest.Tree {
			return emptyFiles(append(each(n/(2*KiB)-1, "%04d"+x(2*KiB-4)), x(2*KiB+n%(2*KiB)))...)
		})},
		{name: "depth", at: 128, far: 2000, refusal: "128 folders", try: putAndGot(func(n int) treetest.Tree {
			return emptyFiles(strings.Repeat("d/", n) + "f")
		})},
		// Hard links make a large tree of a small tar, and a dry run stops before it is sent.
		{name: "content", at: 16 << 30, far: 64 << 30, refusal: "16 GiB", try: func(t *testing.T, n int) error {
			const size = 8 * MiB
			var copies []*tar.Header
			for i := range n/size - 1 {
				copies = append(copies, &tar.Header{Typeflag: tar.TypeLink, Name: fmt.Sprint(i), Linkname: "f"})
			}
			archive := treetest.Tree{"f": x(size), "rest": x(n % size)}.Tar(t, copies...)
			_, err := plainBox(t).PutTree(t.Context(), "box", "work", ".", archive, primitives.DryRun())
			return err
		}},
	})
}
