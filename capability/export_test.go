package capability

import (
	"crypto/ed25519"

	"github.com/capdock/capdock/internal/jws"
)

// WeighChain is the cache's estimate of an entry.
var WeighChain = weighChain

// CountSignatures returns a count of the signatures that v checks from now on.
func (v *Verifier) CountSignatures() *int {
	count, check := 0, v.checkSignature
	v.checkSignature = func(m jws.Message, key ed25519.PublicKey) error {
		count++
		return check(m, key)
	}
	return &count
}
