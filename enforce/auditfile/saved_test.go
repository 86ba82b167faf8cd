package auditfile_test

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/enforce/auditfile"
)

func TestWhatAnEditorAddsChangesNothing(t *testing.T) {
	for _, calls := range [][]string{nil, {"one"}, {"one", "two"}} {
		clean := string(appendTo(t, fileOf(t, nil), calls...))
		before, after := verified(t, []byte(clean)), verified(t, appendTo(t, fileOf(t, []byte(clean)), "next"))
		for name, saved := range map[string]string{
			"a blank line":     clean + "\n",
			"many blank lines": strings.ReplaceAll(clean, "\n", "\n\n") + strings.Repeat(" \r\n", 5000),
			"trailing spaces":  clean + "  ",
			"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
			"a BOM":            "\uFEFF" + clean,
			"all of them":      "\uFEFF\r\n" + strings.ReplaceAll(clean, "\n", "\r\n") + "\r\n",
		} {
			t.Run(name, func(t *testing.T) {
				assert.Equal(t, before, verified(t, []byte(saved)))
				grown := appendTo(t, fileOf(t, []byte(saved)), "next")
				assert.True(t, bytes.HasPrefix(grown, []byte(saved)))
				assert.Equal(t, after, verified(t, grown, before.Head))
			})
		}
	}
}

func TestAFailedAppendDoesNotNameThePath(t *testing.T) {
	path := fileOf(t, nil)
	f, err := auditfile.Open(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, []byte("something else\n"), 0o600))
	foreign := f.Append(t.Context(), record("one"))
	require.NoError(t, os.Remove(path))
	require.NoError(t, os.Mkdir(path, 0o700))
	for _, err := range []error{foreign, f.Append(t.Context(), record("two"))} {
		require.Error(t, err)
		assert.NotContains(t, err.Error(), "audit.jsonl")
	}
}

// Every release must read testdata/v1.jsonl, so never change or regenerate it.
func TestAFileOfTheFirstReleaseOpensWhole(t *testing.T) {
	frozen := contents(t, "testdata/v1.jsonl")
	before := verified(t, frozen)
	assert.Equal(t, auditfile.Summary{Records: 3, Torn: []int{3}, Head: "8c0fa1b231f4d574398b7a752b72eaa4a4c6e16f2db1db928f86e85e05861582"}, before)
	assert.Equal(t, 4, verified(t, appendTo(t, fileOf(t, frozen), "next"), before.Head).Records)
}
