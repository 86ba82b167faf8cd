package files

import (
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash"
	"slices"
	"strings"

	"github.com/capdock/capdock/internal/shim/wire"
)

// isBlob reports whether git gives data a name that starts with prefix, in either kind of repository.
func isBlob(data []byte, prefix string) bool {
	return slices.ContainsFunc([]hash.Hash{sha1.New(), sha256.New()}, func(h hash.Hash) bool {
		fmt.Fprintf(h, "blob %d\x00", len(data))
		h.Write(data)
		return strings.HasPrefix(hex.EncodeToString(h.Sum(nil)), prefix)
	})
}

// patchBinary applies a binary hunk. It has no lines to match, so git's names for the content stand in.
func patchBinary(data []byte, change *wire.Change) (result []byte, err error) {
	if change.OldBlob != "" && !isBlob(data, change.OldBlob) {
		return nil, wire.Refuse(wire.NoMatch, "", "the binary hunk is for other content; make the diff again")
	}
	if result = change.Data; change.Binary == wire.Delta {
		if result, err = applyDelta(data, change.Data); err != nil {
			return nil, err
		}
	}
	if change.NewBlob != "" && !isBlob(result, change.NewBlob) {
		return nil, errDamaged()
	}
	return result, nil
}

func errDamaged() error {
	return wire.Refuse(wire.Invalid, "", "the binary hunk is damaged; make the diff again")
}

// applyDelta reads the format of git's packs: the two sizes, and then instructions that each insert
// some bytes or copy a range of the source.
func applyDelta(source, delta []byte) ([]byte, error) {
	var sizes [2]uint64
	for i := range sizes {
		var n int
		if sizes[i], n = binary.Uvarint(delta); n <= 0 {
			return nil, errDamaged()
		}
		delta = delta[n:]
	}
	switch {
	case sizes[0] != uint64(len(source)):
		return nil, errDamaged()
	case sizes[1] > wire.MaxFileSize:
		return nil, errTooLarge()
	}
	result := make([]byte, 0, sizes[1])
	for len(delta) > 0 {
		var piece []byte
		if piece, delta = nextPiece(source, delta); len(piece) == 0 || len(result)+len(piece) > cap(result) {
			return nil, errDamaged()
		}
		result = append(result, piece...)
	}
	if len(result) != cap(result) {
		return nil, errDamaged()
	}
	return result, nil
}

// nextPiece returns the bytes that a delta's first instruction gives, which are none if it is bad.
func nextPiece(source, delta []byte) (piece, rest []byte) {
	const copies, defaultLength = 0x80, 0x10000
	instruction, rest := delta[0], delta[1:]
	if instruction&copies == 0 {
		if int(instruction) > len(rest) {
			return nil, nil
		}
		return rest[:instruction], rest[instruction:]
	}
	// The low seven bits say which bytes of the offset, and then of the length, follow.
	var operands [8]byte
	for i := range 7 {
		if instruction&(1<<i) != 0 {
			if len(rest) == 0 {
				return nil, nil
			}
			operands[i], rest = rest[0], rest[1:]
		}
	}
	offset, length := uint64(binary.LittleEndian.Uint32(operands[:4])), uint64(binary.LittleEndian.Uint32(operands[4:]))
	if length == 0 {
		length = defaultLength
	}
	if offset+length > uint64(len(source)) {
		return nil, nil
	}
	return source[offset : offset+length], rest
}
