package capability

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/capdock/capdock/internal/jws"
)

const (
	separator = "~"
	secretLen = 43 // a 32-byte seed in base64url

	byteOrderMark = "\ufeff"
)

// A Token is a capability that nobody has verified yet. It is immutable, and its zero value allows
// nothing.
//
// A token is a secret. Only [Token.Encode] gives it out: fmt, slog and JSON do not.
type Token struct {
	// fmt prints an unexported field without calling its methods, but never follows a *string.
	wire *string
}

// Parse checks the size and outline of an encoded token. It is cheap, and proves nothing: the
// links are read when the token is verified.
func Parse(encoded string) (Token, error) {
	if err := checkOutline(encoded); err != nil {
		return Token{}, err
	}
	wire := encoded
	return Token{&wire}, nil
}

func checkOutline(encoded string) error {
	switch {
	case encoded == "":
		return malformed(errors.New("it is empty"))
	case len(encoded) > MaxTokenLen:
		return malformed(fmt.Errorf("%d bytes long; the limit is %d", len(encoded), MaxTokenLen))
	case strings.TrimSpace(encoded) != encoded || strings.HasPrefix(encoded, byteOrderMark):
		return malformed(errors.New("it begins or ends with white space or a byte order mark; trim it"))
	}
	rest := encoded
	for n := 1; ; n++ {
		link, after, found := strings.Cut(rest, separator)
		switch {
		case !found && n > 1 && (rest == "" || len(rest) == secretLen):
			return nil
		case !found:
			return malformed(errors.New("it must end with ~ and a secret, or ~ alone; it may have been cut short"))
		case n > MaxLinks:
			return malformed(fmt.Errorf("it has more than %d links", MaxLinks))
		}
		if _, err := jws.Split(link); err != nil {
			return &LinkError{n, malformed(err)}
		}
		rest = after
	}
}

// Encode returns the token as a string, secret included.
func (t Token) Encode() string {
	if t.wire == nil {
		return ""
	}
	return *t.wire
}

// split returns the links, each with the ~ that follows it, and the secret.
func (t Token) split() (links, secret string, err error) {
	if t.wire == nil {
		return "", "", malformed(errors.New("there is none"))
	}
	end := len(*t.wire)
	if !strings.HasSuffix(*t.wire, separator) {
		end -= secretLen
	}
	return (*t.wire)[:end], (*t.wire)[end:], nil
}

// ID returns the ID of the last link, or of its parent if the last is a presentation. Revoking it
// revokes this token and all that were made from it. It is empty if the token cannot be read.
func (t Token) ID() ID {
	contents, err := t.Contents()
	if err != nil {
		return ""
	}
	return contents.ID()
}

// String names the token without giving it away.
func (t Token) String() string { return fmt.Sprintf("token(%.12s)", t.ID()) }

// MarshalText gives the same as [Token.String], so that encoders and loggers show no secret.
func (t Token) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// Contents is what a token says, less its secret.
type Contents struct {
	Issuer string `json:"issuer"` // the thumbprint of the key that signed the first link
	Links  []Link `json:"links"`
}

// Contents reads the token and checks no signature: show what it returns, and trust none of it.
func (t Token) Contents() (Contents, error) {
	links, _, err := t.split()
	if err != nil {
		return Contents{}, err
	}
	var c Contents
	for link := range strings.SplitSeq(strings.TrimSuffix(links, separator), separator) {
		if c, err = c.extend(link, nil); err != nil {
			return Contents{}, err
		}
	}
	return c, nil
}

// extend returns c with one more link. If authenticate is given, it passes on the link before any
// claim is read.
func (c Contents) extend(compact string, authenticate func(m jws.Message, issuer string) error) (Contents, error) {
	n := len(c.Links)
	fail := func(err error) (Contents, error) { return Contents{}, &LinkError{n + 1, err} }

	m, err := jws.Split(compact)
	if err != nil {
		return fail(malformed(err))
	}
	keyID, err := m.KeyID(linkType)
	switch {
	case err != nil:
		return fail(malformed(err))
	case (keyID != "") != (n == 0):
		return fail(malformed(errors.New("header: the first link has a kid, and no other does")))
	case n == 0:
		c.Issuer = keyID
	case c.last().next == nil:
		return fail(malformed(errors.New("nothing can follow a presentation")))
	}
	if authenticate != nil {
		if err := authenticate(m, c.Issuer); err != nil {
			return fail(err)
		}
	}
	link, err := readLink(m, c.Links)
	if err != nil {
		return fail(malformed(err))
	}
	// Siblings share a cached parent, so each needs its own copy.
	c.Links = append(append(make([]Link, 0, n+1), c.Links...), link)
	return c, nil
}

func (c Contents) last() *Link { return &c.Links[len(c.Links)-1] }

// ID is the token's [Token.ID].
func (c Contents) ID() (id ID) {
	for i := range c.Links {
		if c.Links[i].Node == "" {
			id = c.Links[i].ID
		}
	}
	return id
}

// Expires returns the earliest expiry of any link.
func (c Contents) Expires() (first time.Time) {
	for i := range c.Links {
		if expires := c.Links[i].Expires; i == 0 || expires.Before(first) {
			first = expires
		}
	}
	return first
}

// Subjects returns each link's subject, by position, less the empty ones at the end. The issuer vouches
// only for the first: a holder wrote each of the others.
func (c Contents) Subjects() (subjects []string) {
	named := len(c.Links)
	for named > 0 && c.Links[named-1].Subject == "" {
		named--
	}
	for i := range named {
		subjects = append(subjects, c.Links[i].Subject)
	}
	return subjects
}
