package engine

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
)

func frame(kind byte, data string) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{kind, 0, 0, 0}, uint32(len(data))), data...)
}

// split reads frames the plain way, from bytes that are all there.
func split(stream []byte) (out map[byte]string, whole bool) {
	out = map[byte]string{}
	for len(stream) >= frameHeaderLen && (stream[0] == stdoutFrame || stream[0] == stderrFrame) {
		kind, size, rest := stream[0], int64(binary.BigEndian.Uint32(stream[4:])), stream[frameHeaderLen:]
		out[kind] += string(rest[:min(size, int64(len(rest)))])
		if size > int64(len(rest)) {
			return out, false
		}
		stream = rest[size:]
	}
	return out, len(stream) == 0
}

func FuzzFrames(f *testing.F) {
	good := slices.Concat(frame(stdoutFrame, "out"), frame(stderrFrame, "err"), frame(stdoutFrame, ""), frame(stdoutFrame, "more"))
	for end := range len(good) + 1 {
		f.Add(good[:end])
	}
	f.Add(append(frame(errorFrame, "broken"), good...))
	f.Add(frame(9, "unknown"))
	f.Add([]byte{stderrFrame, 0, 0, 0, 0xff, 0xff, 0xff, 0xff, 'x'})
	f.Fuzz(func(t *testing.T, stream []byte) {
		want, whole := split(stream)
		for _, deliver := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.DataErrReader, iotest.HalfReader} {
			var stderr bytes.Buffer
			stdout, err := io.ReadAll(&frames{source: deliver(bytes.NewReader(stream)), stderr: &stderr})
			require.Equal(t, whole, err == nil, "%v", err)
			require.Equal(t, []string{want[stdoutFrame], want[stderrFrame]}, []string{string(stdout), stderr.String()})
		}
	})
}
