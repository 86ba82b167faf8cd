package service

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/inner"
)

var errNoToken = &enforce.Denial{Code: "no-token", Node: "token", Reason: "send a token in one header, as Authorization: Bearer TOKEN"}

// A Caller has sent a token that is genuine, current and not revoked. Whether the token allows a call is
// checked when the call is made.
type Caller struct {
	Token capability.Token
	capability.Contents
}

// firstLink is what the caller's limits are counted by.
func (c *Caller) firstLink() capability.ID { return c.Links[0].ID }

// Identify refuses a token that no call could be made with. Only a genuine one is recorded as a denial,
// so a stranger can neither fill the audit log nor make the server wait for a disk.
func (s *Service) Identify(ctx context.Context, token capability.Token) (*Caller, error) {
	return s.identify(ctx, s.Current(), token)
}

func (s *Service) identify(ctx context.Context, snapshot *Snapshot, token capability.Token) (*Caller, error) {
	contents, err := inner.Of(snapshot.Enforcer).Identify(ctx, token)
	if err == nil {
		return &Caller{token, contents}, nil
	}
	if denial, ok := errors.AsType[*enforce.Denial](err); ok && s.denials.shouldRecord(contents, denial) {
		// This finds the same fault and records it, even if the client has hung up.
		_ = inner.Of(snapshot.Enforcer).Admit(context.WithoutCancel(ctx), token, "")
	}
	return nil, err
}

// Admit identifies a token and counts one request against its limits, until release is called. It
// compiles no caveat, so a request over the limit costs little.
func (s *Service) Admit(ctx context.Context, token capability.Token) (c *Caller, release func(), err error) {
	return s.admit(ctx, s.Current(), token)
}

func (s *Service) admit(ctx context.Context, snapshot *Snapshot, token capability.Token) (c *Caller, release func(), err error) {
	if c, err = s.identify(ctx, snapshot, token); err != nil {
		return nil, nil, err
	}
	release, err = s.limits.request(c.firstLink(), &snapshot.Config.Serve)
	return c, release, err
}

func (s *Service) admitBearer(snapshot *Snapshot, r *http.Request) (c *Caller, release func(), err error) {
	token, err := bearerOf(r)
	if err != nil {
		return nil, nil, err
	}
	return s.admit(r.Context(), snapshot, token)
}

func bearerOf(r *http.Request) (capability.Token, error) {
	scheme, encoded, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") || len(r.Header.Values("Authorization")) != 1 {
		return capability.Token{}, errNoToken
	}
	token, err := capability.Parse(strings.TrimSpace(encoded))
	if err != nil {
		return token, &enforce.Denial{Code: enforce.CodeMalformed, Node: "token", Reason: err.Error()}
	}
	return token, nil
}

// LockCompiler waits until no other request with the caller's first link is compiling caveats. So tokens
// that keep within their rate still get no more than one processor for that.
func (s *Service) LockCompiler(ctx context.Context, c *Caller) (unlock func(), err error) {
	return s.limits.lockCompiler(ctx, c.firstLink(), s.Settings())
}
