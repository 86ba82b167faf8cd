package forge

import (
	"crypto/ed25519"
	"encoding/hex"
	"slices"
	"strings"
)

// BadKeys returns keys of the wrong length, and every encoding of a point of small order.
func BadKeys() []ed25519.PublicKey {
	good := Public(Key("good"))
	keys := []ed25519.PublicKey{{}, good[:31], append(slices.Clone(good), 0)}
	for _, y := range []string{
		strings.Repeat("00", 32),
		"01" + strings.Repeat("00", 31),
		"26e8958fc2b227b045c3f489f2ef98f0d5dfac05d3c63339b13802886d53fc05",
		"c7176a703d4dd84fba3c0b760d10670f2a2053fa2c39ccc64ec7fd7792ac037a",
		"ec" + strings.Repeat("ff", 30) + "7f",
		"ed" + strings.Repeat("ff", 30) + "7f",
		"ee" + strings.Repeat("ff", 30) + "7f",
	} {
		key := must(hex.DecodeString(y))
		negated := slices.Clone(key)
		negated[31] |= 0x80
		keys = append(keys, key, negated)
	}
	return keys
}
