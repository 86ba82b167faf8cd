package enforce

import (
	"crypto/ed25519"
	"fmt"
	"maps"
	"slices"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/jws"
)

// trust is what follows from one list of issuers' keys. The verifier's memory of chains goes with
// the list, so a removed key's tokens are forgotten.
type trust struct {
	verifier *capability.Verifier
	issuers  []string // the thumbprints of their keys
}

// SetKeys replaces the trusted issuers, for every call that begins after it returns. Calls in progress
// go on, so that a rotation kills no job; after a leak, revoke their tokens too. If the list is empty
// or a key is bad, nothing changes.
//
// To rotate a key, set the old and the new, have the issuer mint with the new, and set the new one alone
// once the old one's tokens have expired.
func (e *Enforcer) SetKeys(keys []ed25519.PublicKey) error {
	verifier, err := capability.NewVerifier(keys)
	if err != nil {
		return fmt.Errorf("enforce: %w", err)
	}
	issuers, _ := jws.NewKeySet(keys) // the verifier has taken them
	e.trust.Store(&trust{verifier, slices.Sorted(maps.Keys(issuers))})
	return nil
}

// contents checks a token's signatures, and returns what it says or a denial.
func (e *Enforcer) contents(token capability.Token) (capability.Contents, error) {
	trust := e.trust.Load()
	if trust == nil {
		return capability.Contents{}, &Denial{Code: CodeIssuer, Reason: "the enforcer trusts no key; make it with enforce.New"}
	}
	chain, err := trust.verifier.Verify(token)
	if err != nil {
		return capability.Contents{}, tokenDenial(err)
	}
	return chain.Contents(), nil
}
