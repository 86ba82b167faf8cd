package enforce

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/inner"
)

// enforcerInternals has the methods of an enforcer that only capdock's own packages call. They get it with
// inner.Of(enforcer).
type enforcerInternals struct{ e *Enforcer }

type enforcerPart = inner.Part[enforcerInternals]

// Identify is for a server, which must know who is asking before it does any costly work. It checks a
// token's signatures, time and revocation, compiles no caveat, records nothing and allows no call. If
// the signatures are good it returns the contents, even beside a denial. Do not change them.
func (in enforcerInternals) Identify(ctx context.Context, token capability.Token) (capability.Contents, error) {
	d := decision{e: in.e, request: &Request{Node: "token"}} // there is no node, so a denial reads "token: ..."
	err := d.verify(ctx, token)
	return d.token, d.nameCall(err)
}

// Contents returns what a token says, if its signatures are good. It allows no call.
func (in enforcerInternals) Contents(token capability.Token) (capability.Contents, error) {
	return in.e.contents(token)
}

// Now reads the clock by which tokens expire.
func (in enforcerInternals) Now() time.Time { return in.e.now() }

// Unsupplied denies a call whose source has failed to give a token, and records the denial. last is the
// token that has stopped working, if there was one.
func (in enforcerInternals) Unsupplied(ctx context.Context, last capability.Token, node string, failure error) error {
	d := decision{e: in.e, request: &Request{Node: node}}
	denial := retryableDenial(CodeSource, "there is no token that works", failure)
	if lapsed, ok := errors.AsType[*Denial](d.verify(ctx, last)); ok && last.Encode() != "" {
		denial.Reason = lapsed.Reason + "; " + failure.Error()
	}
	return d.auditDecision(ctx, denial)
}

// Admit checks a token's signatures, time and revocation, and that it is good for something on the
// node. It allows no call.
func (in enforcerInternals) Admit(ctx context.Context, token capability.Token, node string) error {
	d := decision{e: in.e, request: &Request{Node: node}}
	err := d.verify(ctx, token)
	if err == nil {
		err = d.checkNode()
	}
	if err != nil {
		return d.auditDecision(ctx, err)
	}
	return nil
}

// Refuse denies a call in which a primitive has found a mistake, such as a bad argument, and records the
// denial. If the token is bad too, or could allow no such call, Refuse returns that denial instead, so
// that cause tells a stranger nothing about the catalog.
func (in enforcerInternals) Refuse(ctx context.Context, token capability.Token, request Request, code Code, cause error) error {
	d := decision{e: in.e, request: &request}
	err := d.verify(ctx, token)
	if err == nil && request.Verb == "" {
		err = d.checkNode()
	} else if err == nil {
		err = d.judge(anyCall)
	}
	if err == nil {
		if cause == nil {
			cause = errors.New("the primitive refused the call")
		}
		err = &Denial{Code: cmp.Or(code, CodeRequest), Reason: cause.Error(), Cause: cause}
	}
	return d.auditDecision(ctx, err)
}

// DryRun is [enforcerInternals.Begin], as if the operation ID were new. It spends nothing and records nothing. A
// call that would be allowed has no outcome.
func (in enforcerInternals) DryRun(ctx context.Context, token capability.Token, request Request, resolve Resolver) (Outcome, error) {
	d := in.e.newDecision(&request)
	err := d.dryRun(ctx, token, resolve)
	if err == nil {
		return "", nil
	}
	return request.outcomeOf(err), err
}
