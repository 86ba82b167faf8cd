package capability

import (
	"cmp"
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/capdock/capdock/internal/caveat"
	"github.com/capdock/capdock/internal/jws"
)

// A Spec describes one link.
type Spec struct {
	// Subject says who or what the link is for. It appears in audit records, and operation IDs are
	// scoped to a chain's subjects.
	Subject string

	// TTL is how long the link lasts. Mint needs it. A child never outlasts its parent, and with no
	// TTL it lasts as long.
	TTL time.Duration

	// NotBefore is when the TTL starts. Zero means now.
	NotBefore time.Time

	// Grants say what the link allows. Mint needs at least one. A child with none keeps its
	// parent's scope.
	Grants []Grant

	// Caveats are CEL expressions that must all be true of a call.
	Caveats []string

	// Holder binds the link to a key. Without one the token is a bearer token.
	Holder ed25519.PublicKey

	// Uses limits the calls that the link and all of its descendants make together. Zero means no
	// limit. It needs an enforcer with a store.
	Uses int

	// Approve makes some calls wait for an approval.
	Approve *ApprovalRule
}

// Mint signs a new token with an issuer's Ed25519 key, which may live in a KMS or HSM.
func Mint(issuer crypto.Signer, spec Spec) (Token, error) {
	_, keyID, err := jws.Identify(issuer)
	if err != nil {
		return Token{}, fmt.Errorf("mint: %w", err)
	}
	if spec.TTL == 0 {
		return Token{}, errors.New("mint: a TTL is required; no token lasts for ever")
	}
	return draft{action: "mint", signer: issuer, keyID: keyID}.sign(spec)
}

// Attenuate returns a narrower copy of a bearer token. It needs no key and no network, and whoever
// gets the copy cannot recover t from it. Whatever spec grants beyond t is not gained.
func (t Token) Attenuate(spec Spec) (Token, error) {
	d, secret, err := t.child("attenuate")
	if err != nil {
		return Token{}, err
	}
	if d.parent.last().Holder != "" {
		return Token{}, fmt.Errorf("attenuate: %w", ErrHolderBound)
	}
	seed, err := d.parent.seed(secret)
	if err != nil {
		return Token{}, fmt.Errorf("attenuate: %w", err)
	}
	d.signer = ed25519.NewKeyFromSeed(seed[:])
	return d.sign(spec)
}

// Delegate is [Token.Attenuate] for a holder-bound token, signed with the holder's key. The result
// is a bearer token unless spec names a new Holder.
func (t Token) Delegate(holder crypto.Signer, spec Spec) (Token, error) {
	d, err := t.holderChild("delegate", holder)
	if err != nil {
		return Token{}, err
	}
	return d.sign(spec)
}

// Present proves possession of a holder-bound token. The result is good for one node and at most
// [MaxPresentationTTL], which is also the default, and cannot be attenuated. Set spec.Uses to 1 to
// make it single-use.
func (t Token) Present(holder crypto.Signer, node string, spec Spec) (Token, error) {
	d, err := t.holderChild("present", holder)
	if err != nil {
		return Token{}, err
	}
	d.node = &node
	spec.TTL = cmp.Or(spec.TTL, MaxPresentationTTL)
	return d.sign(spec)
}

// A draft is a link about to be signed.
type draft struct {
	action string
	signer crypto.Signer
	keyID  string   // of the issuer, in a first link
	links  string   // the encoded parents
	parent Contents // the decoded parents
	node   *string  // in a presentation
}

func (t Token) child(action string) (d draft, secret string, err error) {
	d.action = action
	if d.parent, err = t.Contents(); err != nil {
		return d, "", fmt.Errorf("%s: %w", action, err)
	}
	if d.parent.last().Node != "" {
		return d, "", fmt.Errorf("%s: nothing can follow a presentation; start from the token that was presented", action)
	}
	d.links, secret, err = t.split()
	return d, secret, err
}

func (t Token) holderChild(action string, holder crypto.Signer) (draft, error) {
	d, _, err := t.child(action)
	if err != nil {
		return d, err
	}
	d.signer = holder
	_, keyID, err := jws.Identify(holder)
	switch bound := d.parent.last().Holder; {
	case err != nil:
		return d, fmt.Errorf("%s: %w", action, err)
	case bound == "":
		return d, fmt.Errorf("%s: this is a bearer token; use it as it is, or attenuate it", action)
	case bound != keyID:
		return d, fmt.Errorf("%s: the token is bound to key %s, not %s", action, bound, keyID)
	}
	return d, nil
}

func (d draft) sign(spec Spec) (Token, error) {
	c, secret, err := d.claims(spec)
	if err != nil {
		return Token{}, fmt.Errorf("%s: %w", d.action, err)
	}
	link, err := jws.Sign(d.signer, linkType, d.keyID, c)
	if err != nil {
		return Token{}, fmt.Errorf("%s: %w", d.action, err)
	}
	token, err := Parse(d.links + link + separator + secret)
	if err != nil {
		return Token{}, fmt.Errorf("%s would give a %w", d.action, err)
	}
	return token, nil
}

// mintedCaveats spares a service that mints the same caveats all day from compiling them each time.
var mintedCaveats = sync.OnceValue(caveat.NewCache)

func (d draft) claims(spec Spec) (c *claims, secret string, err error) {
	c = &claims{Subject: spec.Subject, Node: d.node, Grants: spec.Grants, Caveats: spec.Caveats, Approve: spec.Approve}
	if c.Validity, err = d.validity(spec); err != nil {
		return nil, "", err
	}
	if spec.Uses != 0 {
		c.Uses = &spec.Uses
	}
	if d.links != "" {
		c.Parent = &d.parent.last().ID
	}
	switch {
	case spec.Holder != nil:
		c.Next = confirm(spec.Holder)
	case d.node == nil:
		var seed [ed25519.SeedSize]byte
		rand.Read(seed[:])
		hash := bearerHash(&seed)
		c.Next = confirm(ed25519.NewKeyFromSeed(seed[:]).Public().(ed25519.PublicKey))
		c.Bearer, secret = new(jws.Encode(hash[:])), jws.Encode(seed[:])
	}
	if _, err := c.link(d.parent.Links); err != nil {
		return nil, "", err
	}
	for i, text := range spec.Caveats {
		if _, err := mintedCaveats().Compile(text); err != nil {
			return nil, "", fmt.Errorf("caveat %d: %w", i+1, err)
		}
	}
	return c, secret, nil
}

func (d draft) validity(spec Spec) (jws.Validity, error) {
	if spec.TTL != 0 && spec.TTL < time.Millisecond {
		return jws.Validity{}, fmt.Errorf("a TTL of %v is too short; it is a time.Duration, such as 10*time.Minute", spec.TTL)
	}
	start := spec.NotBefore
	if start.IsZero() {
		start = time.Now()
	}
	end := start.Add(spec.TTL)
	if last := d.parent.Expires(); d.links != "" && (spec.TTL == 0 || last.Before(end)) {
		if end = last; !start.Before(end) {
			return jws.Validity{}, fmt.Errorf("the token has expired by then, at %s", end.Format(time.RFC3339))
		}
	}
	return jws.NewValidity(start, end), nil
}
