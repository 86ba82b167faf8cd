//go:build linux && !race

package limits_test

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/bluekeyes/go-gitdiff/gitdiff"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/primitives"
)

// removed puts files in a folder, and removes that.
func removed(names func(n int) []string) attempt {
	return func(t *testing.T, n int) error {
		b := plainBox(t).put("", names(n)...)
		_, err := b.DeleteTree(t.Context(), "box", "work", "d")
		_, missing := b.StatFile(t.Context(), "box", "work", "d")
		require.Equal(t, err == nil, missing != nil)
		return err
	}
}

func TestRearranging(t *testing.T) {
	check(t, []limit{
		{name: "entries of a removal", at: 500_000, refusal: "500000 entries", mib: 1536, cpu: 30 * time.Second,
			try: removed(func(n int) []string { return each(n-1, "d/%d") })},
		{name: "paths of a removal", at: 63 * MiB, past: 65 * MiB, refusal: "64 MiB of paths", mib: 1024, cpu: 20 * time.Second,
			try: removed(func(n int) []string { return each(n/(2*KiB), "d/"+strings.Repeat(x(254)+"/", 8)+"%08d") })},
		{name: "depth of a removal", at: 256, far: 2000, refusal: "256 folders deep",
			try: removed(func(n int) []string { return []string{strings.Repeat("d/", n) + "f"} })},
		{name: "binary hunks", at: 32 * MiB, refusal: "unpack to 32 MiB", mib: 768, cpu: 5 * time.Second,
			try: batch(func(_ box, n int) (string, []primitives.Change) {
				content := x(n)
				var packed bytes.Buffer
				w := zlib.NewWriter(&packed)
				must(w.Write([]byte(content)))
				_ = w.Close()
				file := gitdiff.File{
					NewName: "f", IsNew: true, NewMode: 0o100644, IsBinary: true, OldOIDPrefix: strings.Repeat("0", 40),
					NewOIDPrefix:   fmt.Sprintf("%x", sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", n, content))),
					BinaryFragment: &gitdiff.BinaryFragment{Method: gitdiff.BinaryPatchLiteral, Size: int64(n), RawData: packed.Bytes()},
				}
				return content, []primitives.Change{primitives.Patch(file.String())}
			})},
	})
}
