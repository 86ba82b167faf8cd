package files_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	fakeshim "github.com/capdock/capdock/internal/fake/shim"
	"github.com/capdock/capdock/internal/shim/files"
	"github.com/capdock/capdock/internal/shim/wire"
)

// byDelta returns what a delta makes of "old".
func byDelta(t *testing.T, delta string) (string, error) {
	fsys := fakeshim.NewFS()
	require.NoError(t, fsys.WriteFile("/work/f", []byte("old"), 0o644))
	_, _, err := files.Apply(t.Context(), fsys, &wire.Batch{Root: root, Changes: []wire.Change{{Op: wire.Patch, Path: "f", Binary: wire.Delta, Data: []byte(delta)}}})
	return fsys.Snapshot()["/work/f"].Data, err
}

var deltas = map[string]string{
	"\x03\x06\x01g\x90\x03\x02en":              "golden",
	"\x03\x02\x91\x01\x02":                     "ld",
	"\x03\x03\x91\x01\x03":                     "old", // past the end of the source
	"\x03\x01\x02en":                           "old", // longer than it says
	"\x03\x03\x02en":                           "old",
	"\x04\x02\x02en":                           "old", // for another source
	"\x03\x00\x00":                             "old",
	"\x03\x02\x91\x01":                         "old",
	"\x03\xff\xff\xff\xff\x7f":                 "old",
	"\x03":                                     "old", // no second size
	"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x7f": "old", // a size of over 64 bits
	"": "old",
}

func TestADeltaCopiesAndInsertsWithinItsBounds(t *testing.T) {
	for delta, want := range deltas {
		got, err := byDelta(t, delta)
		require.Equal(t, want, got, "%q", delta)
		require.Equal(t, want == "old", err != nil, "%q", delta)
	}
}

func FuzzDelta(f *testing.F) {
	for delta := range deltas {
		f.Add(delta)
	}
	f.Fuzz(func(t *testing.T, delta string) {
		got, err := byDelta(t, delta)
		require.True(t, err == nil && len(got) <= 3*len(delta) || got == "old")
	})
}
