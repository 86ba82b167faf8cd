package capability

import (
	"crypto/ed25519"
	"crypto/subtle"
	"errors"
	"fmt"
	"strings"

	"github.com/capdock/capdock/internal/cache"
	"github.com/capdock/capdock/internal/jws"
)

// chainCacheSize holds some thousands of ordinary tokens.
const chainCacheSize = 64 << 20

// A Chain is a token whose signatures and secret have been verified. That says nothing yet of its
// expiry or scope.
type Chain struct{ contents Contents }

// Contents returns what the chain says. Its slices and maps are shared, and must not be changed.
func (c *Chain) Contents() Contents { return c.contents }

// A Verifier is the part of an enforcer that checks signatures. To guard a call, use package enforce.
//
// It remembers verified links, so that a known token costs no signature and a new link on a known
// parent costs one. It keeps no secret. It is safe for concurrent use.
type Verifier struct {
	issuers jws.KeySet
	chains  cache.Cache[*Chain] // by their encoded links

	checkSignature func(jws.Message, ed25519.PublicKey) error // a field, so that tests can count
}

// NewVerifier returns a verifier that trusts each of the issuers' keys.
func NewVerifier(issuers []ed25519.PublicKey) (*Verifier, error) {
	if len(issuers) == 0 {
		return nil, errors.New("no trusted keys; give at least one issuer's public key")
	}
	keys, err := jws.NewKeySet(issuers)
	if err != nil {
		return nil, fmt.Errorf("trusted %w", err)
	}
	return &Verifier{issuers: keys, chains: cache.New(chainCacheSize, weighChain), checkSignature: jws.Message.Verify}, nil
}

// weighChain bounds the heap that a cache entry holds. Decoded, a small map or a list of short
// strings takes many times the room.
func weighChain(links string, _ *Chain) int {
	const base, perByte = 512, 12
	return base + perByte*len(links)
}

// Verify checks that a trusted issuer signed the first link, that each other link was signed by the
// key its parent names, and that the token ends as its last link demands.
func (v *Verifier) Verify(t Token) (*Chain, error) {
	links, secret, err := t.split()
	if err != nil {
		return nil, err
	}
	chain, err := v.chain(links)
	if err != nil {
		return nil, err
	}
	switch last := chain.contents.last(); {
	case last.Holder != "":
		err = ErrHolderBound
	case last.bearer != nil:
		_, err = chain.contents.seed(secret)
	case secret != "":
		err = malformed(errors.New("a presentation has no secret"))
	}
	if err != nil {
		return nil, &LinkError{len(chain.contents.Links), err}
	}
	return chain, nil
}

// chain verifies those of the links that it has not seen before.
func (v *Verifier) chain(links string) (*Chain, error) {
	if known, ok := v.chains.Get(links); ok {
		return known, nil
	}
	end := len(links) - len(separator)
	start := strings.LastIndex(links[:end], separator) + 1
	var parent Contents
	if start > 0 {
		known, err := v.chain(links[:start])
		if err != nil {
			return nil, err
		}
		parent = known.contents
	}
	contents, err := parent.extend(links[start:end], func(m jws.Message, issuer string) error {
		if start > 0 {
			return v.checkSignature(m, parent.last().next)
		}
		key, trusted := v.issuers[issuer]
		if !trusted {
			return fmt.Errorf("%w: its key is %s", ErrUntrusted, issuer)
		}
		return v.checkSignature(m, key)
	})
	if err != nil {
		return nil, err
	}
	chain := &Chain{contents}
	v.chains.Put(links, chain)
	return chain, nil
}

// seed decodes the secret of a bearer token, if it is the one that the last link names. This is
// what keeps a link from being stripped off.
func (c Contents) seed(secret string) (seed [ed25519.SeedSize]byte, err error) {
	if jws.DecodeExactly(seed[:], secret) {
		if hash := bearerHash(&seed); subtle.ConstantTimeCompare(hash[:], c.last().bearer[:]) == 1 {
			return seed, nil
		}
	}
	return seed, fmt.Errorf("%w: the secret does not belong to the last link", ErrSignature)
}
