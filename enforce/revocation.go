package enforce

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/capdock/capdock/capability"
)

// revocationMargin covers machines whose monotonic clocks run at slightly different rates.
const revocationMargin = 10 * time.Millisecond

// Revoke ends a link and all of its descendants, and cancels what they are running. It takes a
// second: once it returns nil, no enforcer on the same store authorizes them.
//
// An error that matches [ErrUnrecorded] says that they are revoked, and that the audit log does not
// say so. After any other they may or may not be, so call it again.
func (e *Enforcer) Revoke(ctx context.Context, id capability.ID) error {
	if !id.Valid() {
		// The text is not repeated: it may be a token, pasted in place of its ID.
		return errors.New("revoke: a link ID is 64 lower-case hex digits")
	}
	return e.revoke(ctx, capability.Contents{Links: []capability.Link{{ID: id}}})
}

// RevokeToken is [Enforcer.Revoke] of the token's ID. An ID does not say when its link ends, so its
// revocation is kept for good. That of a token which verifies is dropped some days after it expires.
func (e *Enforcer) RevokeToken(ctx context.Context, token capability.Token) error {
	contents, err := e.contents(token)
	if err != nil {
		return e.Revoke(ctx, token.ID())
	}
	if last := len(contents.Links) - 1; contents.Links[last].Node != "" {
		contents.Links = contents.Links[:last] // revoke the token itself, and not just this presentation of it
	}
	return e.revoke(ctx, contents)
}

// revoke ends the last link of a chain that is verified, or of which only that link's ID is known.
func (e *Enforcer) revoke(ctx context.Context, chain capability.Contents) error {
	if e.store == nil {
		return fmt.Errorf("revoke: %w", ErrNoStore)
	}
	limited, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if err := e.store.Revoke(limited, chain.ID(), chain.Expires()); err != nil {
		return fmt.Errorf("revoke: the store is unavailable: %w", err)
	}
	known := time.After(revocationLease + revocationMargin)

	// The record comes second, since a full disk must not keep a stolen token alive.
	d := decision{e: e, request: &Request{}, token: chain}
	unwritten := d.write(ctx, d.record(EventRevoked))
	select {
	case <-known:
	case <-ctx.Done():
		return fmt.Errorf("revoke: stored, but enforcers may not know for another second: %w", context.Cause(ctx))
	}
	return unrecorded(unwritten)
}
