package shim_test

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	fakeshim "github.com/capdock/capdock/internal/fake/shim"
	shim "github.com/capdock/capdock/internal/shim/client"
)

func TestTheShimNeverSearchesARefusedFile(t *testing.T) {
	fsys := fakeshim.NewFS()
	require.NoError(t, fsys.WriteFile("/work/.env", []byte("key=s3cret"), 0o644))
	require.NoError(t, fsys.WriteFile("/work/src/a", []byte("key=public"), 0o644))
	for _, c := range []struct {
		name, glob string
		impartial  bool
		matches    int
	}{
		{name: ".", matches: 1}, {name: "src/a", matches: 1}, {name: ".env"}, {name: ".", glob: ".env"},
		{name: ".env", impartial: true}, // shows that a search of it would be heard
	} {
		var heard strings.Builder
		conn := serve(t, fsys, nil)
		s := open(t, struct {
			io.Reader
			io.WriteCloser
		}{io.TeeReader(conn, &heard), conn})
		got, err := s.Grep(t.Context(), anyRoot, c.name, shim.Search{Pattern: "key", Glob: c.glob},
			shim.Filter{Keep: func(p string) bool { return p != ".env" }, Impartial: c.impartial})
		require.NoError(t, err)
		require.NoError(t, s.Close())
		assert.Len(t, got.Items, c.matches, c)
		assert.Equal(t, c.impartial, strings.Contains(heard.String(), "s3cret"), c)
	}
}
