package capability

import (
	"crypto/ed25519"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/capdock/capdock/internal/jws"
	"github.com/capdock/capdock/internal/names"
)

// The limits of a token. They bound the work that a stranger can cause.
const (
	MaxTokenLen = 32 << 10 // bytes
	MaxLinks    = 16
	MaxGrants   = 64 // in one link
	MaxCaveats  = 32 // in the whole token

	// MaxPresentationTTL keeps a presentation from being of use to whoever overhears it later.
	MaxPresentationTTL = time.Minute

	maxSubjectLen = 256
)

const (
	linkType     = "capdock-link+jwt"
	bearerDomain = "capdock-bearer-v1\x00"
)

// An ID names one link: it is the SHA-256 of the link's signed bytes, in hex. It is no secret.
type ID string

// Valid reports whether id is spelled as an ID.
func (id ID) Valid() bool { return names.IsID(string(id)) }

// A Link is one signed step of a token. It allows a call if one of its grants does and all of its
// caveats hold. A link with no grants leaves the scope as it was.
type Link struct {
	ID        ID            `json:"id"`
	Subject   string        `json:"subject,omitzero"`
	NotBefore time.Time     `json:"not_before"`
	Expires   time.Time     `json:"expires"`
	Grants    []Grant       `json:"grants,omitempty"`
	Caveats   []string      `json:"caveats,omitempty"`
	Uses      int           `json:"uses,omitzero"`
	Approve   *ApprovalRule `json:"approve,omitzero"`

	// Holder is the thumbprint of the key that a holder-bound link is bound to.
	Holder string `json:"holder,omitzero"`

	// Node is the one node that a presentation is good for. Other links have none.
	Node string `json:"node,omitzero"`

	next   ed25519.PublicKey // signs the child; nil in a presentation
	bearer *[sha256.Size]byte
}

// claims is the payload of a link. A pointer tells an absent claim from an empty one.
type claims struct {
	jws.Validity
	Subject string        `json:"sub,omitzero"`
	Parent  *ID           `json:"parent,omitzero"`
	Next    *confirmation `json:"cnf,omitzero"`
	Bearer  *string       `json:"bearer,omitzero"`
	Node    *string       `json:"aud,omitzero"`
	Grants  []Grant       `json:"grants,omitzero"`
	Caveats []string      `json:"caveats,omitzero"`
	Uses    *int          `json:"uses,omitzero"`
	Approve *ApprovalRule `json:"approve,omitzero"`
}

type confirmation struct {
	JWK jwk `json:"jwk"`
}

type jwk struct {
	Type  string `json:"kty"`
	Curve string `json:"crv"`
	X     string `json:"x"`
}

func confirm(key ed25519.PublicKey) *confirmation {
	return &confirmation{jwk{Type: "OKP", Curve: "Ed25519", X: jws.Encode(key)}}
}

func bearerHash(seed *[ed25519.SeedSize]byte) [sha256.Size]byte {
	var input [len(bearerDomain) + ed25519.SeedSize]byte
	copy(input[copy(input[:], bearerDomain):], seed[:])
	return sha256.Sum256(input[:])
}

// readLink decodes and checks the link that follows parents. It does not check the signature.
func readLink(m jws.Message, parents []Link) (Link, error) {
	var c claims
	if err := m.Claims(&c); err != nil {
		return Link{}, err
	}
	link, err := c.link(parents)
	link.ID = ID(m.ID())
	return link, err
}

// link holds the rules of a link, for minting and verifying alike.
func (c *claims) link(parents []Link) (Link, error) {
	link := Link{
		Subject: c.Subject, NotBefore: c.NotBefore.Time(), Expires: c.Expires.Time(),
		Grants: c.Grants, Caveats: c.Caveats, Approve: c.Approve,
	}
	if err := c.Check(); err != nil {
		return Link{}, err
	}
	if len(c.Subject) > maxSubjectLen || strings.ContainsFunc(c.Subject, unicode.IsControl) {
		return Link{}, fmt.Errorf("the subject must be at most %d bytes, with no control characters", maxSubjectLen)
	}
	if c.Uses != nil {
		if link.Uses = *c.Uses; link.Uses < 1 {
			return Link{}, errors.New("uses must be 1 or more, or left out")
		}
	}
	if err := c.checkPlace(parents); err != nil {
		return Link{}, err
	}
	if err := c.checkRules(parents); err != nil {
		return Link{}, err
	}
	return link, c.readBinding(&link)
}

func (c *claims) checkPlace(parents []Link) error {
	switch {
	case len(parents) > 0 && (c.Parent == nil || *c.Parent != parents[len(parents)-1].ID):
		return errors.New("parent does not name the link before it")
	case len(parents) > 0:
		return nil
	case c.Parent != nil:
		return errors.New("the first link cannot have a parent")
	case c.Node != nil:
		return errors.New("the first link cannot be a presentation")
	case len(c.Grants) == 0:
		return errors.New("the first link needs at least one grant")
	}
	return nil
}

func (c *claims) checkRules(parents []Link) error {
	caveats := len(c.Caveats)
	for i := range parents {
		caveats += len(parents[i].Caveats)
	}
	switch {
	case c.Grants != nil && len(c.Grants) == 0:
		return errPresentButEmpty("grants")
	case c.Caveats != nil && len(c.Caveats) == 0:
		return errPresentButEmpty("caveats")
	case len(c.Grants) > MaxGrants:
		return fmt.Errorf("%d grants; a link holds at most %d", len(c.Grants), MaxGrants)
	case caveats > MaxCaveats:
		return fmt.Errorf("%d caveats; a token holds at most %d", caveats, MaxCaveats)
	}
	for i := range c.Grants {
		if err := c.Grants[i].check(); err != nil {
			return fmt.Errorf("grant %d: %w", i+1, err)
		}
	}
	if c.Approve != nil {
		if err := c.Approve.check(); err != nil {
			return fmt.Errorf("approve: %w", err)
		}
	}
	return nil
}

// readBinding settles which of the three kinds the link is: presentation, holder-bound or bearer.
func (c *claims) readBinding(link *Link) error {
	if c.Node != nil {
		link.Node = *c.Node
		switch {
		case c.Next != nil || c.Bearer != nil:
			return errors.New("a presentation names no next key")
		case !names.Valid(link.Node):
			return fmt.Errorf("a presentation needs the name of one node: %s", names.Rule)
		case link.Expires.Sub(link.NotBefore) > MaxPresentationTTL:
			return fmt.Errorf("a presentation lasts at most %v", MaxPresentationTTL)
		case link.Uses > 1:
			return errors.New("a presentation has one use, or no limit of its own")
		}
		return nil
	}

	link.next = make(ed25519.PublicKey, ed25519.PublicKeySize)
	if c.Next == nil || c.Next.JWK.Type != "OKP" || c.Next.JWK.Curve != "Ed25519" || !jws.DecodeExactly(link.next, c.Next.JWK.X) {
		return errors.New("the next key (cnf.jwk) must be an Ed25519 public key")
	}
	holder, err := jws.KeyID(link.next)
	if err != nil {
		return fmt.Errorf("the next key (cnf.jwk) is %w", err)
	}
	if c.Bearer == nil {
		link.Holder = holder
		return nil
	}
	link.bearer = new([sha256.Size]byte)
	if !jws.DecodeExactly(link.bearer[:], *c.Bearer) {
		return errors.New("bearer must be a SHA-256 in base64url")
	}
	return nil
}
