package auditfile_test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/enforce/auditfile"
)

func TestTheFormatCanBeCheckedWithoutThisPackage(t *testing.T) {
	const rest = `","time":"2030-01-02T03:04:05Z","event":"allowed","call":"one","node":"node-a"}`
	first := `{"prev":"` + strings.Repeat("0", 64) + rest
	second := fmt.Sprintf(`{"prev":"%x%s`, sha256.Sum256([]byte(first)), rest)

	content := appendTo(t, fileOf(t, nil), "one", "one")
	assert.Equal(t, first+"\n"+second+"\n", string(content))
	assert.EqualValues(t, fmt.Sprintf("%x", sha256.Sum256([]byte(second))), verified(t, content).Head)
}

func TestVerifyNamesTheFirstBadLineAndItsCause(t *testing.T) {
	l := slices.Collect(strings.Lines(string(appendTo(t, fileOf(t, nil), "one", "two", "three", "four"))))
	for name, c := range map[string]struct {
		lines  []string
		line   int
		reason string
	}{
		"changed":        {[]string{l[0], strings.Replace(l[1], "two", "TWO", 1), l[2]}, 3, "does not follow line 2"},
		"removed":        {[]string{l[0], l[2], l[3]}, 2, "does not follow line 1"},
		"moved":          {[]string{l[0], l[1], l[3], l[2]}, 3, "does not follow"},
		"repeated":       {[]string{l[0], l[1], l[1]}, 3, "does not follow"},
		"start removed":  {l[1:], 1, "does not start a chain"},
		"cut in two":     {[]string{l[0], l[1][:90] + "\n", l[2]}, 2, "not an audit record"},
		"posing as torn": {[]string{l[0], l[1][:75] + `"torn":true}` + "\n", l[2]}, 3, "does not follow"},
		"another file":   {[]string{"hello"}, 1, "not an audit record"},
		"endless line":   {[]string{l[0], strings.Repeat("x", 18<<20)}, 2, "longer than any record"},
	} {
		t.Run(name, func(t *testing.T) {
			summary, err := auditfile.Verify(strings.NewReader(strings.Join(c.lines, "")))
			var bad *auditfile.LineError
			require.ErrorAs(t, err, &bad)
			assert.Equal(t, c.line, bad.Line)
			assert.ErrorContains(t, err, c.reason)
			assert.Equal(t, c.line-1, summary.Records+len(summary.Torn))
		})
	}
}

func TestOnlyAKeptHeadShowsAFileCutShortOrRewritten(t *testing.T) {
	path := fileOf(t, nil)
	short := appendTo(t, path, "one")
	head := verified(t, appendTo(t, path, "two")).Head
	assert.Equal(t, 3, verified(t, appendTo(t, path, "three"), head).Records)

	for _, content := range [][]byte{nil, short, appendTo(t, fileOf(t, short), "forged", "three")} {
		verified(t, content)
		_, err := auditfile.Verify(bytes.NewReader(content), head)
		assert.ErrorIs(t, err, auditfile.ErrHeadMissing)
	}
}

func TestWithAKeptHeadNoByteCanChange(t *testing.T) {
	path := fileOf(t, append(appendTo(t, fileOf(t, nil), "one"), `{"prev":"torn`...))
	content := appendTo(t, path, "two")
	head := verified(t, content).Head
	for i := range content {
		changed := bytes.Clone(content)
		changed[i] ^= 1
		_, err := auditfile.Verify(bytes.NewReader(changed), head)
		require.Error(t, err, "byte %d", i)
	}
}

func TestAFailedReadIsNoTornLine(t *testing.T) {
	content := appendTo(t, fileOf(t, nil), "one")
	broken := errors.New("bad sector")
	summary, err := auditfile.Verify(io.MultiReader(bytes.NewReader(content[:20]), iotest.ErrReader(broken)))
	require.ErrorIs(t, err, broken)
	assert.Empty(t, summary.Torn)
}

// Whatever verifies can be appended to, and then verifies with one more record.
func FuzzVerify(f *testing.F) {
	content := appendTo(f, fileOf(f, nil), "one", "two")
	f.Add(content)
	f.Add(content[:200])
	f.Add(appendTo(f, fileOf(f, content[:200]), "three"))
	f.Add([]byte("\x00\x00\r\n"))
	f.Add([]byte("\uFEFF\r\n" + string(content) + " \n\t"))
	path := fileOf(f, nil)
	f.Fuzz(func(t *testing.T, content []byte) {
		before, err := auditfile.Verify(bytes.NewReader(content))
		if err != nil {
			var bad *auditfile.LineError
			require.ErrorAs(t, err, &bad)
			require.Less(t, before.Records+len(before.Torn), bad.Line)
			return
		}
		require.NoError(t, os.WriteFile(path, content, 0o600))
		after := verified(t, appendTo(t, path, "next"), before.Head)
		require.Equal(t, before.Records+1, after.Records)
		require.Equal(t, before.Torn, after.Torn)
	})
}
