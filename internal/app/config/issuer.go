package config

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/capdock/capdock/capability"
)

// standingLife is longer than any process runs. A link ends sooner with its entry, or with the key.
const standingLife = 100 * 365 * 24 * time.Hour

// An Issuer mints the tokens of a config's allow entries, with a key that lives only in memory.
//
// Each entry has one first link, which stands for as long as the entry stays as it is. That link is bound to the key, so
// only its presentations work, and each lasts a minute at most. Approvals and revocations name the first link, and so
// outlast a renewal.
type Issuer struct {
	key     func() ed25519.PrivateKey // a function, so that printing an issuer does not show it
	entries atomic.Pointer[map[string]*standing]
}

// A standing is an entry's first link, with its latest presentation.
type standing struct {
	spec  capability.Spec
	node  string
	token capability.Token
	link  capability.Link

	mu        sync.Mutex
	presented capability.Token
	at        time.Time // by the wall clock, which expiry goes by
}

// NewIssuer returns an issuer with a new key and no entries.
func NewIssuer() *Issuer {
	_, key, _ := ed25519.GenerateKey(nil) // the system's random source does not fail
	i := &Issuer{key: func() ed25519.PrivateKey { return key }}
	i.entries.Store(&map[string]*standing{})
	return i
}

func (i *Issuer) public() ed25519.PublicKey { return i.key().Public().(ed25519.PublicKey) }

// trusted returns the keys whose tokens count under a config.
func (i *Issuer) trusted(c *Config) []ed25519.PublicKey {
	if len(c.Gateways) == 0 {
		return c.Keys
	}
	return append(slices.Clip(c.Keys), i.public())
}

// mint returns the entry's standing, which is a new one only if the entry has changed.
func (i *Issuer) mint(name string, g Gateway) (*standing, error) {
	spec := capability.Spec{Subject: name, Grants: g.Allow, Caveats: g.Caveats, Holder: i.public(), TTL: standingLife}
	if old := (*i.entries.Load())[name]; old != nil && old.node == g.Node && reflect.DeepEqual(old.spec, spec) {
		return old, nil
	}
	s := &standing{spec: spec, node: g.Node}
	spec.NotBefore = time.Now().Add(-24 * time.Hour) // the clock may be set back while it stands
	var err error
	if s.token, err = capability.Mint(i.key(), spec); err != nil {
		return nil, err
	}
	contents, err := s.token.Contents()
	if err == nil {
		_, err = s.token.Present(i.key(), s.node, capability.Spec{}) // which makes it longer
	}
	if err != nil {
		return nil, err
	}
	s.link = contents.Links[0]
	return s, nil
}

// Prepare mints for a config's allow entries. commit puts them in force, and ends the links of all others.
func (i *Issuer) Prepare(c *Config) (commit func(), err error) {
	entries := map[string]*standing{}
	for name, g := range c.Gateways {
		if g.Allow != nil {
			if entries[name], err = i.mint(name, g); err != nil {
				return nil, fmt.Errorf("gateway %s: %w", name, err)
			}
		}
	}
	return func() { i.entries.Store(&entries) }, nil
}

// InForce returns the first link of an entry's tokens.
func (i *Issuer) InForce(name string) (capability.Link, bool) {
	if s := (*i.entries.Load())[name]; s != nil {
		return s.link, true
	}
	return capability.Link{}, false
}

// Source returns the tokens of an entry, as it is at each moment. It is cheap to ask, and a token has at least half of its
// life left. None lasts longer than maxLifetime, unless that is zero.
func (i *Issuer) Source(name string, maxLifetime time.Duration) capability.Source {
	life := min(cmp.Or(maxLifetime, capability.MaxPresentationTTL), capability.MaxPresentationTTL)
	return func(context.Context) (capability.Token, error) {
		s := (*i.entries.Load())[name]
		if s == nil {
			return capability.Token{}, errors.New("the config no longer has this entry")
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		now := time.Now().Round(0)
		if age := now.Sub(s.at); age < 0 || age >= life/2 {
			token, err := s.token.Present(i.key(), s.node, capability.Spec{NotBefore: now, TTL: life})
			if err != nil {
				return token, err
			}
			s.presented, s.at = token, now
		}
		return s.presented, nil
	}
}
