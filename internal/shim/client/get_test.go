package shim_test

import (
	"io"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/shim/wire"
)

func answering(frames ...[]byte) func(io.Writer) {
	return func(w io.Writer) { _, _ = w.Write(slices.Concat(frames...)) }
}

func TestAListingMayNameNothingOutsideItsTree(t *testing.T) {
	for _, name := range []string{"d/f", "../f", "/etc/f", "d/../../f", "other/f", "dd/f", "d/.capdock~journal", "d/\x00", ""} {
		var found []string
		s := liar(t, answering(frame(wire.Found, &wire.Node{Path: name, Kind: wire.File}), frame(wire.Done, nil)))
		err := s.ListTree(t.Context(), anyRoot, "d", func(string) bool { return true },
			func(node wire.Node) error { found = append(found, node.Path); return nil }, nil)
		if assertOneCase(t, err); name == "d/f" {
			assert.NoError(t, err)
			assert.Equal(t, []string{name}, found)
		} else {
			assert.ErrorIs(t, err, wire.ErrProtocol, name)
			assert.Empty(t, found)
		}
	}
}

func packed(frames ...[]byte) []byte {
	return wire.AppendPacked(nil, wire.Data, slices.Concat(frames...))
}

func fetchOne(t *testing.T, answer func(io.Writer)) (content []byte, size int64, err error) {
	files, err := liar(t, answer).Fetch(t.Context(), anyRoot, []string{"f"})
	if err != nil {
		return nil, 0, err
	}
	defer files.Close()
	header, err := files.Next()
	if header == nil {
		return nil, 0, err
	}
	content, err = io.ReadAll(files)
	return content, header.Size, err
}

func header(name string, kind wire.Kind) []byte {
	return frame(wire.Found, &wire.Header{Node: wire.Node{Path: name, Kind: kind, Size: 2}})
}

func TestAFetchTakesOnlyTheFileThatWasAskedFor(t *testing.T) {
	data := func(text string) []byte { return frame(wire.Data, wire.Raw(text)) }
	content, _, err := fetchOne(t, answering(packed(header("f", wire.File), data("a"), data("b"))))
	require.NoError(t, err)
	assert.Equal(t, "ab", string(content))

	for what, answer := range map[string]func(io.Writer){
		"another file":  answering(packed(header("../f", wire.File), data("ab"))),
		"a link":        answering(packed(header("f", wire.Link), data("ab"))),
		"too much":      answering(packed(header("f", wire.File), data("abc"))),
		"too little":    answering(packed(header("f", wire.File), data("a"), frame(wire.Done, nil))),
		"a silent end":  answering(packed(header("f", wire.File), data("a"))),
		"no progress":   flood(packed(header("f", wire.File)), packed(data(""))),
		"no packing":    answering(header("f", wire.File), data("ab")),
		"an empty pack": flood(nil, data("\x00")),
		"a huge pack":   answering(data("\xff\xff\xff\xff\x07")),
		"a huge frame":  answering(packed([]byte{byte(wire.Found), 0x7f, 0, 0, 0})),
	} {
		_, _, err := fetchOne(t, answer)
		assert.Error(t, err, what)
		assertOneCase(t, err)
	}
}

func FuzzFetch(f *testing.F) {
	f.Add(append(header("f", wire.File), frame(wire.Data, wire.Raw("ab"))...))
	f.Fuzz(func(t *testing.T, answer []byte) {
		content, size, err := fetchOne(t, answering(packed(answer)))
		if assertOneCase(t, err); err == nil {
			assert.Len(t, content, int(size))
		}
	})
}
