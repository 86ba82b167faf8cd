package wire

import (
	"fmt"
	"slices"

	"github.com/klauspost/compress/s2"
)

// MaxUnpacked is how much one packed frame may hold. Even if it does not shrink, it fits in MaxChunk.
const MaxUnpacked = 240 << 10

// AppendPacked appends data as compressed frames. A tree travels so, because Docker spends several times as
// long on relaying a byte as S2 does on compressing it.
func AppendPacked(buf []byte, tag Tag, data []byte) []byte {
	for block := range slices.Chunk(data, MaxUnpacked) {
		start := len(buf)
		buf = slices.Grow(buf, HeaderSize+s2.MaxEncodedLen(len(block)))[:start+HeaderSize]
		buf = append(buf, s2.Encode(buf[len(buf):cap(buf)], block)...)
		putHeader(buf[start:], tag)
	}
	return buf
}

// An Unpacker reads what [AppendPacked] wrote.
type Unpacker struct{ buf []byte }

// Unpack returns what a frame holds, which is never nothing, and is valid until the next call.
func (u *Unpacker) Unpack(payload []byte) ([]byte, error) {
	size, err := s2.DecodedLen(payload)
	if err == nil && size > 0 && size <= MaxUnpacked {
		if u.buf, err = s2.Decode(u.buf[:cap(u.buf)], payload); err == nil {
			return u.buf, nil
		}
	}
	return nil, fmt.Errorf("%w: a malformed packed frame", ErrProtocol)
}
